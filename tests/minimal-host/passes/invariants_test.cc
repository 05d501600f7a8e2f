#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, InvariantsDeriveFromShapesAndFromVariablesThatAreOnlyRead) {
  const Edge x = Input("x");
  const Edge scale = Add("Exp", {Read(Variable("frozen"))});
  const Edge trained = Variable("trained");
  const Edge y = Add("Mul", {scale, Read(trained)});
  const Edge update = Add("AssignVariableOp", {trained, x});
  const Request request{{x}, {y, Add("Shape", {x})}, {update.node}};
  std::vector<std::string> marked;
  for (const Item& item : Run(request, {Place, Order, MarkInvariants}).items) {
    if (item.is_invariant) marked.push_back(item.name);
  }
  EXPECT_EQ(marked, (std::vector<std::string>{"ReadVariableOp", "Exp", "Shape"}));
}

}  // namespace
}  // namespace opdock::internal
