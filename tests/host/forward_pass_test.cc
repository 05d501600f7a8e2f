// The gradient of a call, an If or a Case takes its values from one forward pass.

#include "building.h"

namespace opdock::testing {
namespace {

using Outputs = std::vector<Output>;

const std::vector kOneFloat = {DType::kFloat32};
constexpr int kSize = 64;

// The parameter is how the function is reached, from the outside in.
class ForwardPass : public ::testing::TestWithParam<std::vector<std::string>> {
 protected:
  using Body = std::function<Output(Output x, Output v)>;

  FunctionRef Define(const Body& body) {
    const Output x = Input(graph_);
    const Output v = Input(graph_, DType::kResource);
    const std::string name = "F" + std::to_string(++functions_);
    graph_.AddFunction(graph_, {name, {x, v}, {body(x, v)}});
    return {name, {}};
  }

  Output Call(const std::string& op, const FunctionRef& f, Output x, Output v) {
    if (op == "name") return graph_.Add(f.name, {x, v});
    if (op == "StatefulPartitionedCall")
      return graph_.Add(op, {x, v}, {{"f", f}, {"Tout", kOneFloat}});
    // If this branch ran, the tests would see it in the variable.
    const FunctionRef other = Define([&](Output input, Output handle) {
      return After(graph_, graph_.Add("AssignAddVariableOp", {handle, Scalar(graph_, 100.0F)}),
                   "Exp", {input});
    });
    if (op == "If") {
      return graph_.Add(op, {Scalar(graph_, true), x, v},
                        {{"then_branch", f}, {"else_branch", other}, {"Tout", kOneFloat}});
    }
    return graph_.Add(op, {Scalar(graph_, 1), x, v},
                      {{"branches", std::vector{other, f, other}}, {"Tout", kOneFloat}});
  }

  Output Reach(const Body& body) {
    FunctionRef f = Define(body);
    for (size_t i = GetParam().size() - 1; i > 0; --i) {
      f = Define([&](Output x, Output v) { return Call(GetParam()[i], f, x, v); });
    }
    return Call(GetParam()[0], f, x_, v_);
  }

  Output Derivative(Output y) { return graph_.AddGradients({y}, {x_})[0]; }
  std::vector<Tensor> Run(const Outputs& fetches) {
    return session_.Run({{x_, Floats(std::vector(kSize, 1.0F))}}, fetches);
  }
  float Count() { return session_.Run({}, {Read(graph_, v_)})[0].scalar<float>(); }

  Graph graph_{Tuned()};
  Session session_{graph_};
  Output x_ = Input(graph_, DType::kFloat32, {kSize}, "x");
  Output v_ = Variable(graph_, session_, Tensor::Scalar(0.0F));
  int functions_ = 0;
};

TEST_P(ForwardPass, DrawsOnceForGradientsOfAnyOrder) {
  // At x = 1, noise * exp(x - 1) equals each of its derivatives.
  const Output y = Reach([&](Output x, Output /*v*/) {
    const Output noise =
        graph_.Add("RandomUniform", {graph_.Add("Shape", {x})}, {{"dtype", DType::kFloat32}});
    return graph_.Add("Mul",
                      {noise, graph_.Add("Exp", {graph_.Add("Sub", {x, Scalar(graph_, 1.0F)})})});
  });
  const Output first = Derivative(y);
  const Outputs all = {y, first, Derivative(y), Derivative(first)};
  const std::vector<Tensor> got = Run(all);
  for (const Tensor& derivative : got) EXPECT_TRUE(Same(derivative, got[0]));
  EXPECT_FALSE(Same(Run(all)[0], got[0]));

  Graph copy(Portable());
  copy.Import(graph_.Export(), {.prefix = "p"});
  const std::vector<Tensor> copied =
      Session(copy).Run({{copy.GetOutput("p/x"), Floats(std::vector(kSize, 1.0F))}},
                        {copy.GetOutput("p/" + y.name()), copy.GetOutput("p/" + first.name())});
  EXPECT_TRUE(Same(copied[0], copied[1]));
}

TEST_P(ForwardPass, UpdatesOnceAndKeepsWhatItRead) {
  const Output y = Reach([&](Output x, Output v) {
    const auto bump = [&](Operation before) {
      return After(graph_, before, "AssignAddVariableOp", {v, Scalar(graph_, 1.0F)});
    };
    const Operation read = After(graph_, bump(graph_.Add("NoOp")), "ReadVariableOp", {v},
                                 {{"dtype", DType::kFloat32}});
    return After(graph_, bump(read), "Mul", {x, read});
  });
  const Output slope = Derivative(y);
  for (const Tensor& result : Run({y, slope})) EXPECT_EQ(result.values<float>()[0], 1);
  EXPECT_EQ(Count(), 2);
  EXPECT_EQ(Run({slope})[0].values<float>()[0], 3);
  EXPECT_EQ(Count(), 4);
}

INSTANTIATE_TEST_SUITE_P(Through, ForwardPass,
                         ::testing::ValuesIn(std::vector<std::vector<std::string>>{
                             {"name"},
                             {"StatefulPartitionedCall"},
                             {"If"},
                             {"Case"},
                             {"name", "If"},
                             {"If", "Case", "name"}}));

// Power(x, n) is x^n by recursion, with `factor(x)` in the place of x.
Output Power(Graph& graph, Output x, int n, const std::function<Output(Output)>& factor) {
  const auto call = [&](Output base, Output exponent) {
    return graph.Add("If", {exponent, base, exponent},
                     {{"then_branch", FunctionRef{"Step"}},
                      {"else_branch", FunctionRef{"One"}},
                      {"Tout", kOneFloat}});
  };
  const Output base = Input(graph);
  const Output exponent = Input(graph, DType::kInt32);
  graph.AddFunction(graph, {"One", {base, exponent}, {graph.Add("OnesLike", {base})}});
  const Output rest = call(base, graph.Add("Sub", {exponent, Scalar(graph, 1)}));
  graph.AddFunction(graph, {"Step", {base, exponent}, {graph.Add("Mul", {factor(base), rest})}});
  return call(x, Scalar(graph, n));
}

TEST(RecursiveGradient, IsRightOrRefused) {
  Graph pure(Portable());
  const Output x = Scalar(pure, 2.0F);
  const Output y = Power(pure, x, 5, std::identity());
  EXPECT_EQ(Evaluate(pure, pure.AddGradients({y}, {x})[0]).scalar<float>(), 80);

  Graph random(Portable());
  const Output z = Scalar(random, 2.0F);
  const Output noisy = Power(random, z, 5, [&](Output base) {
    const Output noise = random.Add("RandomUniform", {random.Add("Shape", {base})},
                                    {{"dtype", DType::kFloat32}}, "noise");
    return random.Add("Mul", {base, noise});
  });
  EXPECT_TRUE(Fails(Code::kUnimplemented, {"calls itself", "'noise'"},
                    [&] { Evaluate(random, random.AddGradients({noisy}, {z})[0]); }));
}

}  // namespace
}  // namespace opdock::testing
