#include "fixture.h"
#include "passes/print.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, LowerFreesEachSlotAtItsLastReaderButKeepsConstantsAndFetches) {
  const Edge x = Input("x");
  const Edge scaled = Add("Mul", {x, Constant("two", 2)});
  const Edge y = Add("AddV2", {Add("Exp", {scaled}), x});
  WorkGraph graph = Run({{x}, {y, scaled}}, {Place, Order});
  EXPECT_EQ("\n" + Print(Lower(planner_, graph).plan), R"(
$2 = Mul($0, $1)  # Mul
$3 = Exp($2)  # Exp
$4 = AddV2($3, $0)  # AddV2, frees $0, $3
fetch $4, $2
)");
}

}  // namespace
}  // namespace opdock::internal
