// The fusions against cpu-portable, on shapes that change between runs.
#include <opdock/functions.h>

#include <random>

#include "cuda/backend.h"

namespace opdock::testing {
namespace {

using Builder = std::function<Outputs(const Scope&, const Outputs& inputs)>;

// Returns how many steps the last run had on the GPU.
int64_t Compare(const Builder& build, const std::vector<std::vector<Shape>>& runs,
                DType dtype = DType::kFloat32, double tolerance = 2e-5) {
  std::vector<std::vector<Tensor>> results;
  std::vector<Span> trace;
  for (const Runtime* runtime : {&Portable(), &Gpu()}) {
    const Scope scope(*runtime);
    Outputs inputs;
    for (const Shape& shape : runs[0])
      inputs.push_back(ops::Placeholder(scope, dtype, {.shape = shape}));
    const Outputs outputs = build(scope, inputs);
    Session session(scope.graph());
    for (size_t run = 0; run < runs.size(); ++run) {
      std::vector<Feed> feeds;
      feeds.reserve(inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i)
        feeds.push_back({inputs[i], Random(dtype, runs[run][i], i + 1)});
      trace.clear();
      results.push_back(session.Run(feeds, outputs, {}, {.trace = &trace}));
      for (size_t i = 0; runtime == &Gpu() && i < outputs.size(); ++i)
        EXPECT_TRUE(Near(results.back()[i], results[run][i], tolerance))
            << "run " << run << ", output " << i;
    }
  }
  EXPECT_EQ(std::ranges::count(trace, "cuda", &Span::plugin), std::ssize(trace));
  return std::ssize(trace);
}

TEST(Fusions, AChainIsOneKernelWithSeveralOutputs) {
  const Builder chain = [](const Scope& s, const Outputs& x) {
    const Output biased = ops::BiasAdd(s, x[0], x[1]);
    const Output mask =
        ops::LogicalOr(s, ops::Less(s, biased, 0.0F), ops::LogicalNot(s, ops::IsNan(s, x[2])));
    const Output chosen = ops::SelectV2(s, ops::Greater(s, x[2], biased), 1.0F, 2.0F);
    const Output kept = ops::Mul(s, ops::Cast(s, mask, DType::kFloat32), chosen);
    return Outputs{biased, ops::LeakyRelu(s, ops::AddN(s, {biased, kept, x[2]})), mask};
  };
  EXPECT_EQ(
      Compare(chain, {{{3, 7}, {7}, {3, 7}}, {{0, 4}, {4}, {0, 4}}, {{300, 8}, {8}, {300, 8}}}), 1);
}

TEST(Fusions, ShapesThatAChainDidNotExpectRunNodeByNode) {
  const Builder chain = [](const Scope& s, const Outputs& x) {
    const Output small = ops::Exp(s, x[0]);
    return Outputs{small, ops::Mul(s, small, x[1])};
  };
  Compare(chain, {{{2, 4}, {2, 4}}, {{1, 4}, {5, 4}}, {{5, 4}, {1, 4}}});
}

TEST(Fusions, SeededGraphsOfAnySizeAgree) {
  const std::vector<std::string> unary = {"Tanh", "Neg", "Sigmoid", "Relu", "Abs"};
  const std::vector<std::string> binary = {"AddV2", "Sub", "Maximum", "Minimum"};
  for (unsigned seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    const Builder graph = [&](const Scope& s, Outputs values) {
      std::mt19937 random(seed);
      const auto any = [&] {
        return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 2 + seed)];
      };
      for (unsigned i = 0; i < 4 * seed + 3; ++i) {
        const Output a = any();
        const Output b = any();
        values.push_back(random() % 2 == 0
                             ? s.graph().Add(unary[random() % unary.size()], {a})
                             : s.graph().Add(binary[random() % binary.size()], {a, b}));
      }
      return Outputs{values.back(), any(), any()};
    };
    const std::vector<Shape> shapes = {{3, 8}, {8},    {3, 1}, {3, 8}, {},
                                       {3, 8}, {3, 8}, {1, 8}, {3, 8}, {3, 8}};
    Compare(graph, {shapes}, seed % 3 == 0 ? DType::kFloat16 : DType::kFloat32,
            seed % 3 == 0 ? 4e-3 : 2e-5);
  }
}

TEST(Fusions, EachStepOfAChainRoundsToSixteenBits) {
  const Builder chain = [](const Scope& s, const Outputs& x) {
    const Output large =
        ops::Cast(s, ops::Mul(s, ops::Cast(s, x[1], DType::kFloat32), 999.0F), x[0].dtype());
    return Outputs{ops::Sub(s, ops::AddV2(s, x[0], large), large)};
  };
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16})
    EXPECT_EQ(Compare(chain, {{{64}, {64}}}, dtype, 0), 1);
}

TEST(Fusions, LayerNormIsOneKernelForRowsOfAnyLength) {
  const Builder norm = [](const Scope& s, const Outputs& x) {
    const Output mean = ops::Mean(s, x[0], {-1}, {.keep_dims = true});
    const Output variance =
        ops::Mean(s, ops::SquaredDifference(s, x[0], mean), {-1}, {.keep_dims = true});
    const Output factor = ops::Mul(s, ops::Rsqrt(s, ops::AddV2(s, variance, 1e-3F)), x[1]);
    return Outputs{
        ops::AddV2(s, ops::Mul(s, x[0], factor), ops::Sub(s, x[2], ops::Mul(s, mean, factor)))};
  };
  EXPECT_EQ(
      Compare(norm, {{{70, 3}, {3}, {3}}, {{3, 5001}, {5001}, {5001}}, {{19, 384}, {384}, {384}}}),
      1);
}

TEST(Fusions, ReductionsComputeTheirTermsAndTakeMasks) {
  for (const std::vector<int32_t>& axes : {std::vector{0, 1}, {2}, {0, 2}}) {
    const Builder sums = [&](const Scope& s, const Outputs& x) {
      const Output mean = ops::Mean(s, x[0], Ints(axes), {.keep_dims = true});
      const Output is_high = ops::Greater(s, x[1], 0.99F);
      return Outputs{ops::Mean(s, ops::SquaredDifference(s, x[0], mean), Ints(axes)),
                     ops::Sum(s, ops::Mul(s, x[0], x[1]), Ints(axes)),
                     ops::Any(s, is_high, Ints(axes)),
                     ops::All(s, ops::Less(s, x[1], 0.99F), Ints(axes))};
    };
    EXPECT_EQ(Compare(sums, {{{5, 3, 7}, {5, 3, 7}}, {{9, 70, 8}, {9, 70, 8}}}), 7);
  }
}

TEST(Fusions, AnOptimizerOfElementwiseNodesIsOnePassInPlace) {
  std::vector<std::vector<Tensor>> states;
  for (const Runtime* runtime : {&Portable(), &Gpu()}) {
    const Scope s(*runtime);
    train::Variables variables;
    const train::Variable weights = variables.Add(s, "weights", Random(DType::kFloat32, {1001}, 1));
    const train::Variable velocity = variables.Add(s, "velocity", train::Zeros(s, {1001}));
    const Output gradient = ops::Placeholder(s, DType::kFloat32);
    const Output step = ops::Sub(s, ops::Mul(s, velocity, 0.9F), gradient);
    const Operation keep = ops::AssignVariableOp(s, velocity.handle, step);
    const Output kept = s.graph()
                            .NewOperation("ReadVariableOp")
                            .Input(velocity.handle)
                            .Attr("dtype", DType::kFloat32)
                            .ControlInput(keep)
                            .Finish();
    const Operation move = ops::AssignAddVariableOp(s, weights.handle, kept);
    Session session(s.graph());
    session.Run({}, {}, variables.initializers());
    std::vector<Span> trace;
    for (unsigned seed = 0; seed < 3; ++seed) {
      trace.clear();
      session.Run({{gradient, Random(DType::kFloat32, {1001}, seed)}}, {}, {move},
                  {.trace = &trace});
    }
    if (runtime == &Gpu()) {
      EXPECT_EQ(std::ranges::count(trace, "cuda", &Span::plugin), 1);
    }
    states.push_back(session.Run({}, {weights, velocity}));
  }
  for (const int i : {0, 1}) EXPECT_TRUE(Near(states[1][i], states[0][i]));
}

}  // namespace
}  // namespace opdock::testing
