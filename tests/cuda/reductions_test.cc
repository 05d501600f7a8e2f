// Reductions whose result fits a float, although a part of it does not.
#include "cuda/backend.h"

namespace opdock::testing {
namespace {

float Reduced(const char* op, const std::vector<float>& values) {
  Graph graph(Gpu());
  const Output x = graph.NewOperation("Placeholder").Attr("dtype", DType::kFloat32).Finish();
  auto node = graph.NewOperation(op, "tested");
  node.Input(x);
  if (op != std::string_view("L2Loss")) node.Input(graph.Constant(Ints({0})));
  const Output result = node.Finish();
  Session session(graph);
  const Tensor input = Tensor::Of<float>({std::ssize(values)}, values);
  return session.Run({{x, input}}, {result})[0].values<float>()[0];
}

TEST(Reductions, NoPartOverflows) {
  EXPECT_FLOAT_EQ(Reduced("Prod", {1e30F, 1e30F, 1e-30F}), 1e30F);
  EXPECT_EQ(Reduced("Prod", {1e30F, 1e30F, 0}), 0);
  EXPECT_FLOAT_EQ(Reduced("Sum", {3e38F, 3e38F, -3e38F}), 3e38F);
  EXPECT_FLOAT_EQ(Reduced("Mean", {3e38F, 3e38F}), 3e38F);
  EXPECT_FLOAT_EQ(Reduced("Mean", std::vector(100'000, 3e38F)), 3e38F);
  EXPECT_FLOAT_EQ(Reduced("L2Loss", {2e19F}), 2e38F);
}

}  // namespace
}  // namespace opdock::testing
