// What the host does to keep TensorFlow's numbers, whichever plugin computes them.

#include <cfenv>
#include <cmath>

#include "building.h"

namespace opdock::testing {
namespace {

std::vector<Runtime> Runtimes() {
  return {Portable(), Tuned(), Runtime({.optimize = {false, false, false, false}})};
}

TEST(Numerics, TheLogOfASoftmaxIsFinite) {
  for (const Runtime& runtime : Runtimes()) {
    Graph graph(runtime);
    const Output softmax = graph.Add("Softmax", {graph.Constant(Floats({0, -200}))});
    const Output log = graph.Add("Log", {graph.Add("Identity", {softmax})});
    const std::vector<Tensor> both = Session(graph).Run({}, {log, softmax});
    EXPECT_TRUE(Near(both[0], Floats({0, -200})));
    EXPECT_TRUE(Near(both[1], Floats({1, 0})));
    EXPECT_TRUE(Near(Evaluate(graph, log, {{softmax, Floats({1, 1})}}), Floats({0, 0})));
  }
}

TEST(Numerics, EveryThreadFlushesDenormals) {
  const Tensor tiny = Floats(std::vector(1 << 20, 1e-20F));
  for (const Runtime& runtime : Runtimes()) {
    EXPECT_TRUE(Same(RunOp("Mul", {tiny, tiny}, {}, runtime)[0],
                     Tensor::Zeros(DType::kFloat32, tiny.shape())));
    EXPECT_TRUE(
        Same(RunOp("DivNoNan", {Floats({1}), Floats({1e-40F})}, {}, runtime)[0], Floats({0})));
  }
}

TEST(Numerics, TheCallerKeepsItsOwnMode) {
  std::fesetround(FE_UPWARD);
  const Tensor sum = RunOp("AddV2", {Floats({1}), Floats({1e-10F})})[0];
  EXPECT_THROW(RunOp("AddV2", {Floats({1, 2}), Floats({1, 2, 3})}), Error);
  const volatile float one = 1;
  const volatile float rounded_up = one + 1e-10F;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(Same(sum, Floats({1})));
  EXPECT_GT(rounded_up, 1);
  const volatile float tiny = 1e-20F;
  EXPECT_EQ(std::fpclassify(tiny * tiny), FP_SUBNORMAL);
}

TEST(Numerics, AFedConstantCounts) {
  for (const Runtime& runtime : Runtimes()) {
    Graph graph(runtime);
    const Output x = Input(graph);
    const Output exponent = Scalar(graph, 2.0F);
    const Output y = graph.Add("Neg", {graph.Add("Pow", {x, exponent})});
    Session session(graph);
    const Feed input = {x, Floats({2, 3})};
    EXPECT_TRUE(Near(session.Run({input}, {y})[0], Floats({-4, -9})));
    EXPECT_TRUE(
        Near(session.Run({input, {exponent, Tensor::Scalar(4.0F)}}, {y})[0], Floats({-16, -81})));
  }
}

}  // namespace
}  // namespace opdock::testing
