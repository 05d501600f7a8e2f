// Element-wise nodes, alone and fused.

#include <cmath>
#include <random>

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

TEST(Formulas, FunctionsKeepTheirRelativeAccuracyOverTheirRange) {
  const std::vector<std::tuple<std::string, double (*)(double), double, double>> cases = {
      {"Exp", std::exp, -87, 88.7},  {"Erf", std::erf, -5, 5},
      {"Erfc", std::erfc, -5, 9.1},  {"Elu", std::expm1, -40, 0},
      {"Elu", std::expm1, -1e-3, 0}, {"Rsqrt", [](double x) { return 1 / std::sqrt(x); }, 0, 100}};
  for (const auto& [op, exact, low, high] : cases) {
    const Tensor x = Random(DType::kFloat32, {20'001}, 1, low, high);
    for (const Mode& mode : Modes()) {
      const std::vector<double> y = ToDoubles(RunOp(op, {x}, {}, mode.runtime)[0]);
      double worst = 0;
      for (size_t i = 0; i < y.size(); ++i)
        worst = std::max(worst, std::abs(y[i] / exact(x.values<float>()[i]) - 1));
      EXPECT_LT(worst, 1e-6) << op << " " << mode.name;
    }
    ExpectAgreement(op, {Tensor::Of<float>({7}, {0, -0.F, 200, -200, INFINITY, -INFINITY, NAN})});
  }
}

// A seeded expression over operands that broadcast against each other in every way.
std::vector<Tensor> RunRandomFormula(const Runtime& runtime, unsigned seed) {
  std::mt19937 random(seed);
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  const std::array<int64_t, 3> full = {pick(std::array{1, 3, 40}),
                                       pick(std::array{0, 1, 2, 17, 17}),
                                       pick(std::array{1, 5, 24, 130, 1100})};
  Graph graph(runtime);
  std::vector<Feed> feeds;
  std::vector<Output> values;
  for (int i = 0; i < 5; ++i) {
    std::vector<int64_t> dims(full.begin() + (i == 0 ? 0 : static_cast<int>(random() % 4)),
                              full.end());
    for (int64_t& size : dims) size = i > 0 && random() % 3 == 0 ? 1 : size;
    feeds.push_back(
        {graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}}), Floats(dims, seed + i)});
    // A kernel may write over the copy that the casts make.
    values.push_back(
        graph.Add("Cast", {graph.Add("Cast", {feeds.back().output}, {{"DstT", DType::kFloat64}})},
                  {{"DstT", DType::kFloat32}}));
  }
  for (int count = pick(std::array{2, 6, 20, 300}); count > 0; --count) {
    const Output a = pick(values);
    const Output b = pick(values);
    if (const unsigned kind = random() % 8; kind < 2) {
      values.push_back(
          graph.Add(pick(std::array{"Tanh", "Neg", "Sigmoid", "Abs", "Relu", "LeakyRelu"}), {a}));
    } else if (kind == 2) {
      values.push_back(graph.Add(
          "SelectV2", {graph.Add(pick(std::array{"Greater", "LessEqual"}), {a, b}), a, b}));
    } else {
      const Output result =
          graph.Add(pick(std::array{"AddV2", "Sub", "Mul", "Maximum", "Minimum"}), {a, b});
      values.push_back(count > 6 ? graph.Add("Tanh", {result}) : result);
    }
  }
  return Session(graph).Run(feeds, {values.back(), pick(values), pick(values)});
}

TEST(Formulas, RandomOnesAgreeWithThePortableKernels) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const std::vector<Tensor> wanted = RunRandomFormula(Portable(), seed);
    const std::vector<Tensor> got = RunRandomFormula(Modes()[seed % Modes().size()].runtime, seed);
    for (size_t i = 0; i < got.size(); ++i)
      ASSERT_TRUE(Near(got[i], wanted[i], 1e-5)) << "seed " << seed;
  }
}

TEST(Formulas, NodesOfDifferentBranchesStayApart) {
  Graph graph(Tuned());
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const Output predicate = graph.Add("Placeholder", {}, {{"dtype", DType::kBool}});
  const Output always = graph.Add("Neg", {x});
  const Operation branches = graph.Add("Switch", {x, predicate});
  const Output if_true = graph.Add("Square", {graph.Add("Mul", {branches.output(1), always})});
  const Output merged =
      graph.Add("Merge", {if_true, graph.Add("Neg", {graph.Add("Abs", {branches.output(0)})})});
  Session session(graph);
  for (const bool taken : {true, false}) {
    std::vector<Span> spans;
    const std::vector<Tensor> results =
        session.Run({{x, Tensor::Scalar(3.F)}, {predicate, Tensor::Scalar(taken)}},
                    {always, merged}, {}, {.trace = &spans});
    EXPECT_EQ(results[0].scalar<float>(), -3);
    EXPECT_EQ(results[1].scalar<float>(), taken ? 81 : -3);
    EXPECT_EQ(spans.back().op, taken ? "Mul+Square" : "Abs+Neg");
  }
}

TEST(Formulas, AnEpilogueThatIsNotPerChannelStillBroadcasts) {
  const auto run = [](const Runtime& runtime) {
    Graph graph(runtime);
    const Output a = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
    const Output shift =
        graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{4}}});
    const Output y = graph.Add("Relu", {graph.Add("AddV2", {graph.Add("MatMul", {a, a}), shift})});
    return Session(graph).Run({{a, Floats({4, 4})}, {shift, Floats({2, 4, 1})}}, {y})[0];
  };
  EXPECT_TRUE(Near(run(Tuned()), run(Portable())));
}

}  // namespace
}  // namespace opdock::testing
