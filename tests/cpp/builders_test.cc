#include <opdock/functions.h>
#include <opdock/train.h>

#include <thread>

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
constexpr Code kInvalid = Code::kInvalidArgument;

class Builders : public ::testing::Test {
 protected:
  Tensor Evaluate(Output output) { return session.Run({}, {output})[0]; }
  std::vector<double> Numbers(Output output) { return ToDoubles(Evaluate(output)); }

  Scope scope{Portable()};
  Session session{scope.graph()};
};

TEST_F(Builders, TakeRequiredAndOptionalAttributes) {
  const Tensor x = Tensor::Of<float>({1, 1, 2, 2}, {1, 2, 3, 6});
  const Output pool =
      ops::AvgPool(scope, x, {1, 1, 2, 2}, {1, 1, 2, 2}, "VALID", {.data_format = "NCHW"});
  EXPECT_THAT(Numbers(pool), ElementsAre(3));
  EXPECT_EQ(ops::LeakyRelu(scope, x).operation().attrs().at("alpha").floats()[0], 0.2F);
  EXPECT_FALSE(ops::Placeholder(scope, DType::kFloat32).shape().has_rank());
  EXPECT_EQ(ops::Placeholder(scope, DType::kFloat32, {.shape = {}}).shape(), Shape());
}

TEST_F(Builders, NameSeveralOutputsAndSplitLists) {
  const auto unique = ops::Unique(scope, {7, 8, 7});
  EXPECT_THAT(Numbers(unique.y), ElementsAre(7, 8));
  EXPECT_THAT(Numbers(unique.idx), ElementsAre(0, 1, 0));
  const std::vector<Output> halves = ops::Split(scope, 0, {1, 2, 3, 4}, 2);
  ASSERT_EQ(halves.size(), 2);
  EXPECT_THAT(Numbers(ops::ConcatV2(scope, {halves[1], {9}, halves[0]}, 0)),
              ElementsAre(3, 4, 9, 1, 2));
  const std::vector<Output> mixed = ops::IdentityN(scope, {1, 2.5, "text", true});
  EXPECT_EQ(mixed[1].dtype(), DType::kFloat32);
  EXPECT_EQ(Evaluate(mixed[2]).scalar<String>().view(), "text");
  EXPECT_TRUE(Evaluate(mixed[3]).scalar<bool>());
}

TEST_F(Builders, GiveLiteralsTheDTypeOfTiedInputs) {
  EXPECT_EQ(Evaluate(ops::Mul(scope, 0.1, Tensor::Scalar(1.0))).scalar<double>(), 0.1);
  EXPECT_EQ(ops::AddV2(scope, scope.Value(1, DType::kFloat16), 2).dtype(), DType::kFloat16);
  EXPECT_EQ(ops::AddV2(scope, 1, 2).dtype(), DType::kInt32);
  EXPECT_THAT(Numbers(ops::AddV2(scope, 1, 0.5)), ElementsAre(1.5));
  const int64_t odd = (int64_t{1} << 60) + 1;
  EXPECT_EQ(Evaluate(ops::AddV2(scope, 0, odd)).scalar<int64_t>(), odd);
}

TEST_F(Builders, GiveLiteralsTheDTypeOfAVariable) {
  const Output handle = ops::VarHandleOp(scope, DType::kFloat64, {2});
  session.Run({}, {}, {ops::AssignVariableOp(scope, handle, {1, 2})});
  session.Run({}, {}, {ops::ResourceApplyGradientDescent(scope, handle, 0.5, {1, 1})});
  EXPECT_TRUE(
      Same(Evaluate(ops::ReadVariableOp(scope, handle)), Tensor::Of<double>({2}, {0.5, 1.5})));
}

TEST_F(Builders, StackNestedLists) {
  EXPECT_TRUE(
      Same(Evaluate(scope.Value({{1, 2}, {3, 4.5}})), Tensor::Of<float>({2, 2}, {1, 2, 3, 4.5})));
  EXPECT_TRUE(Same(Evaluate(scope.Value({{"a"}, {"b"}})), Tensor::Strings({2, 1}, {"a", "b"})));
  EXPECT_EQ(Evaluate(ops::Reshape(scope, {5}, {})).shape(), Shape());
  const Output two = ops::Size(scope, {0, 0}, {.out_type = DType::kInt64});
  EXPECT_EQ(Evaluate(ops::Reshape(scope, std::vector<float>(6), {two, -1})).shape(), Shape({2, 3}));
}

TEST_F(Builders, RefuseLiteralsThatDoNotFit) {
  const Output byte = scope.Value(1, DType::kUInt8);
  EXPECT_TRUE(Fails(kInvalid, {"Mul", "0.5", "uint8"}, [&] { ops::Mul(scope, byte, 0.5); }));
  EXPECT_TRUE(Fails(kInvalid, {"256"}, [&] { ops::Mul(scope, byte, 256); }));
  EXPECT_TRUE(Fails(kInvalid, {"-1"}, [&] { ops::Mul(scope, byte, -1); }));
  EXPECT_TRUE(Fails(kInvalid, {"1e+30"}, [&] { scope.Value(1e30, DType::kInt64); }));
  EXPECT_TRUE(Fails(kInvalid, {"string"}, [&] { ops::SdcaFprint(scope, {1}); }));
  EXPECT_TRUE(Fails(kInvalid, {"alike"}, [&] { scope.Value({{1, 2}, {3}}); }));
  EXPECT_TRUE(Fails(kInvalid, {"Cast"}, [&] { ops::Mul(scope, byte, Tensor::Scalar(1)); }));
  EXPECT_TRUE(Fails(kInvalid, {"nothing"}, [&] { ops::Neg(scope, Output()); }));
}

TEST_F(Builders, ScopesPrefixNamesAndKeepThemUnique) {
  const Scope inner = scope.With("a").With("b");
  EXPECT_EQ(ops::NoOp(inner).name(), "a/b/NoOp");
  EXPECT_EQ(ops::NoOp(inner).name(), "a/b/NoOp_1");
  EXPECT_EQ(ops::NoOp(Scope(scope.graph()).With("a/b")).name(), "a/b/NoOp_2");
  EXPECT_EQ(ops::AddV2(inner.Named("sum"), 1, 2).name(), "a/b/sum:0");
  EXPECT_THROW(ops::NoOp(inner.Named("sum")), Error);
}

TEST_F(Builders, ScopesServeManyThreads) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 200; ++i) ops::NoOp(scope);
    });
  }
  threads.clear();
  EXPECT_EQ(scope.graph().Operations().size(), 800);
}

TEST_F(Builders, ScopesAddControlDependencies) {
  const Output handle = ops::VarHandleOp(scope, DType::kInt32, {});
  const Operation set = ops::AssignVariableOp(scope, handle, 3);
  const Operation add = ops::AssignAddVariableOp(scope.After({set}).With("later"), handle, 4);
  EXPECT_THAT(Numbers(ops::ReadVariableOp(scope.After({add}), handle)), ElementsAre(7));
  EXPECT_TRUE(ops::NoOp(scope).control_inputs().empty());
}

Outputs Squared(const Scope& scope, const Outputs& x) { return {ops::Square(scope, x[0])}; }
Outputs Negated(const Scope& scope, const Outputs& x) { return {ops::Neg(scope, x[0])}; }

TEST_F(Builders, FunctionsAndConditionalsRunAndHaveGradients) {
  const Output x = scope.Value(3.0);
  const Function square = DefineFunction(scope, "square", {DType::kFloat32}, Squared);
  const auto call = [&](const Scope& inner, const Outputs& y) { return Call(inner, square, y); };
  for (const bool condition : {true, false}) {
    const Output y = IfThenElse(scope, condition, {x}, call, Negated)[0];
    EXPECT_THAT(Numbers(y), ElementsAre(condition ? 9 : -3));
    EXPECT_THAT(Numbers(scope.graph().AddGradients({y}, {x})[0]), ElementsAre(condition ? 6 : -1));
  }
  const auto size = [](const Scope& inner, const Outputs& y) {
    return Outputs{ops::Size(inner, y[0])};
  };
  EXPECT_TRUE(Fails(kInvalid, {"branches"}, [&] { IfThenElse(scope, true, {x}, size, Negated); }));
}

TEST_F(Builders, LoopsRun) {
  const auto is_small = [](const Scope& inner, const Outputs& x) {
    return ops::Less(inner, x[0], 100);
  };
  EXPECT_THAT(Numbers(WhileLoop(scope, {2}, is_small, Squared)[0]), ElementsAre(256));
}

TEST(OpReference, IsUpToDate) {
  const char* const path = OPDOCK_BUILD_DIR "/frontends/cpp/generated/ops.md";
  if (!std::filesystem::exists(path)) GTEST_SKIP() << "a default plugin is not built";
  const std::string generated = ReadFile(path);
  ASSERT_THAT(generated, ::testing::HasSubstr("## AvgPool\n"));
  EXPECT_TRUE(ReadFile(OPDOCK_SOURCE_DIR "/docs/ops.md") == generated)
      << "docs/ops.md is stale. Run: cmake --build " OPDOCK_BUILD_DIR
         " --target refresh-op-reference";
}

}  // namespace
}  // namespace opdock::testing
