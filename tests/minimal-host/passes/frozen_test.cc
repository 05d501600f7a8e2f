#include "fixture.h"

namespace opdock::internal {

TEST_F(MinimalHost, WhatDerivesFromUnwrittenVariablesIsFrozen) {
  const Edge x = Input("x");
  const Edge trained = Variable("trained");
  const Edge weights = Add("Mul", {Read(Variable("fixed")), Constant("two", 2)});
  const Edge sum = Add("AddN", {weights, Read(trained), x, Add("Neg", {x})}, {}, "sum");
  const WorkGraph graph =
      Run({{x}, {sum}, {Add("AssignVariableOp", {trained, x}).node}}, {MarkFrozen});
  std::vector<bool> is_frozen;
  for (const auto& input : std::ranges::find(graph.items, "sum", &Item::name)->inputs)
    is_frozen.push_back(input.is_frozen);
  EXPECT_EQ(is_frozen, std::vector({true, false, false, false}));
}

}  // namespace opdock::internal
