#include <opdock/train.h>

#include <cmath>

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

// Pulls rows of a table towards 1.
struct Problem {
  explicit Problem(DType dtype = DType::kFloat32, const Runtime& runtime = Portable())
      : scope(runtime), table(variables.Add(scope, "table", Random(dtype, {4, 3}, 1))) {}

  Output LossOf(Output rows) const { return ops::L2Loss(scope, ops::Sub(scope, rows, 1)); }
  Output DenseLoss() const { return LossOf(ops::Gather(scope, table, {0, 2, 0, 0, 3, 2})); }
  // The same rows, by indices of several shapes and dtypes.
  Output SparseLoss() const {
    return ops::AddV2(scope, LossOf(ops::ResourceGather(scope, table.handle, {{0, 2}, {0, 0}})),
                      LossOf(ops::ResourceGather(scope, table.handle, {int64_t{3}, 2})));
  }

  void Train(Output loss, const train::Optimizer& optimizer, int steps) {
    training = train::Minimize(scope, loss, variables, optimizer);
    session.Run({}, {}, variables.initializers());
    first_loss = ToDoubles(Evaluate(loss))[0];
    for (int i = 0; i < steps; ++i) session.Run({}, {}, {training.update});
    last_loss = ToDoubles(Evaluate(loss))[0];
  }
  Tensor Evaluate(Output output) { return session.Run({}, {output})[0]; }
  bool Uses(std::string_view op) const {
    return std::ranges::count(scope.graph().Operations(), op, &Operation::op) > 0;
  }

  Scope scope;
  Session session{scope.graph()};
  train::Variables variables;
  train::Variable table;
  train::Training training;
  double first_loss = 0;
  double last_loss = 0;
};

class EachRule : public ::testing::TestWithParam<std::string> {
 protected:
  static train::Optimizer Brisk() {
    return {GetParam(),
            {{"lr", GetParam() == "Adadelta"    ? 30
                    : GetParam() == "AdagradDA" ? 0.5
                                                : 0.1}}};
  }
};

TEST_P(EachRule, LowersTheLoss) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Problem problem(dtype, Tuned());
    problem.Train(problem.DenseLoss(), Brisk(), 100);
    EXPECT_LT(problem.last_loss, problem.first_loss / 10);
    EXPECT_EQ(problem.Evaluate(problem.training.step).scalar<int64_t>(), 100);
  }
}

TEST_P(EachRule, UpdatesRepeatedRowsAsTheDenseFormDoes) {
  Problem dense;
  dense.Train(dense.DenseLoss(), Brisk(), 5);
  Problem sparse;
  sparse.Train(sparse.SparseLoss(), Brisk(), 5);
  EXPECT_TRUE(Near(sparse.Evaluate(ops::Gather(sparse.scope, sparse.table, {0, 2, 3})),
                   dense.Evaluate(ops::Gather(dense.scope, dense.table, {0, 2, 3})), 1e-5));
  const auto unused_row = [&](const Input& table) {
    return sparse.Evaluate(ops::Gather(sparse.scope, table, 1));
  };
  const bool decays = GetParam() == "AdamW";
  EXPECT_NE(bool{Same(unused_row(sparse.table), unused_row(Random(DType::kFloat32, {4, 3}, 1)))},
            decays);

  const std::string op =
      GetParam() == "GradientDescent" ? "ResourceScatterSub" : "ResourceSparseApply" + GetParam();
  const bool op_exists = std::ranges::any_of(
      Portable().Ops(), [&](const OpInfo& info) { return info.signature.name == op; });
  EXPECT_EQ(sparse.Uses(op), op_exists);
}

INSTANTIATE_TEST_SUITE_P(Minimize, EachRule, ::testing::ValuesIn(train::OptimizerRules()),
                         [](const auto& info) { return info.param; });

TEST(Minimize, HasARuleForEachUpdateOp) {
  constexpr std::string_view kPrefix = "ResourceApply";
  std::vector<std::string> rules = {"AdamW", "LazyAdam"};  // which have none of their own
  for (const OpInfo& op : Portable().Ops()) {
    const std::string& name = op.signature.name;
    if (name.starts_with(kPrefix)) rules.push_back(name.substr(kPrefix.size()));
  }
  std::ranges::sort(rules);
  EXPECT_EQ(train::OptimizerRules(), rules);
}

// Each setting and slot must reach the op's input of its name.
TEST_P(EachRule, PassesItsInputsInTheOpsOrder) {
  Problem problem;
  problem.Train(problem.LossOf(problem.table), Brisk(), 0);
  const Operation update = problem.training.update.control_inputs()[0];
  const std::vector<Output> inputs = update.inputs();
  const bool calls_lr_alpha = GetParam().ends_with("GradientDescent");
  for (size_t i = 1; i < inputs.size(); ++i) {
    std::string name = update.signature().inputs[i].name;
    if (name == "grad" || name == "delta" || name == "global_step") continue;
    if (name.starts_with("beta") && name.ends_with("_power")) name.replace(5, 6, "/Pow");
    if (calls_lr_alpha && name == "alpha") name = "lr";
    EXPECT_THAT(inputs[i].name(), ::testing::ContainsRegex("/" + name + "(/Const)?:0$"));
  }
}

TEST(Minimize, CorrectsAdamsBias) {
  Problem problem(DType::kFloat64);
  double x = problem.Evaluate(problem.table.initializer.inputs()[1]).values<double>()[0];
  problem.Train(problem.LossOf(problem.table), {"Adam", {{"lr", 0.1}, {"epsilon", 0}}}, 3);
  double m = 0;
  double v = 0;
  for (int t = 1; t <= 3; ++t) {
    m = 0.9 * m + 0.1 * (x - 1);
    v = 0.999 * v + 0.001 * (x - 1) * (x - 1);
    x -= 0.1 * m / (1 - std::pow(0.9, t)) / std::sqrt(v / (1 - std::pow(0.999, t)));
  }
  EXPECT_NEAR(problem.Evaluate(problem.table).values<double>()[0], x, 1e-12);
}

TEST(Minimize, TakesGraphValuesSlotStartsAndAttributes) {
  Problem problem;
  const Scope& scope = problem.scope;
  const train::Variable x = problem.variables.Add(scope, "x", 3.0);
  const Output rate = scope.Value(0.1, DType::kFloat64);
  problem.Train(
      problem.LossOf(x),
      {"Momentum", {{"lr", rate}, {"momentum", 0.5}, {"accum", 4}}, {{"use_nesterov", true}}}, 1);
  EXPECT_THAT(ToDoubles(problem.Evaluate(x)),
              ElementsAre(DoubleNear(3 - 0.1 * (2 + 0.5 * 4), 1e-6)));
}

TEST(Minimize, MakesTheGradientDenseIfAVariableIsAlsoReadWhole) {
  Problem problem;
  problem.Train(ops::AddV2(problem.scope, problem.SparseLoss(), problem.LossOf(problem.table)),
                {"GradientDescent", {{"lr", 0.3}}}, 50);
  EXPECT_LT(problem.last_loss, 1e-6);
  EXPECT_TRUE(problem.Uses("ResourceApplyGradientDescent"));
}

TEST(Minimize, LeavesFrozenAndUnusedVariablesAlone) {
  Problem problem;
  const Scope& scope = problem.scope;
  const auto frozen = problem.variables.Add(scope, "frozen", 5.0, {.trainable = false});
  const auto stopped = problem.variables.Add(scope, "stopped", 5.0);
  const auto x = problem.variables.Add(scope, "x", 5.0);
  problem.Train(ops::AddN(scope, {frozen, ops::StopGradient(scope, stopped), x}), {"Momentum"}, 1);
  std::vector<std::string> names;
  for (const train::Variable& variable : problem.variables.all()) names.push_back(variable.name());
  EXPECT_THAT(names,
              ElementsAre("table", "frozen", "stopped", "x", "Momentum/step", "Momentum/x/accum"));
  EXPECT_NEAR(problem.last_loss, 14.99, 1e-5);
}

TEST(Minimize, ExplainsMistakes) {
  Problem problem;
  const Output loss = problem.DenseLoss();
  const auto minimize = [&](Output y, const train::Optimizer& optimizer) {
    return [=, &problem] { train::Minimize(problem.scope, y, problem.variables, optimizer); };
  };
  EXPECT_TRUE(Fails(Code::kNotFound, {"'adam'", "Adam"}, minimize(loss, {"adam"})));
  EXPECT_TRUE(
      Fails(Code::kInvalidArgument, {"'rate'", "lr"}, minimize(loss, {"Adam", {{"rate", 1}}})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"trainable"}, minimize(problem.scope.Value(1.0), {})));
  EXPECT_EQ(problem.variables.all().size(), 1);
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'v'", "known shape"}, [&] {
    problem.variables.Add(problem.scope, "v", ops::Placeholder(problem.scope, DType::kFloat32));
  }));
}

TEST(Initializers, HaveTheStatedVariance) {
  Problem problem;
  const Scope& scope = problem.scope;
  const Shape filter = {3, 3, 40, 60};
  const auto variance = [&](Output x) {
    return problem.Evaluate(ops::Mean(scope, ops::Square(scope, x), {0, 1, 2, 3})).scalar<float>();
  };
  EXPECT_NEAR(variance(train::HeNormal(scope, filter, 0)) * 9 * 40, 2, 0.1);
  EXPECT_NEAR(variance(train::GlorotUniform(scope, filter, 0)) * 9 * 100, 2, 0.1);
  EXPECT_TRUE(Same(problem.Evaluate(train::HeNormal(scope, filter, 0)),
                   problem.Evaluate(train::HeNormal(scope, filter, 0))));
}

}  // namespace
}  // namespace opdock::testing
