#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, PlaceGivesEachKernelItemAPluginAndNotesAFallback) {
  const Edge x = Input("x");
  const Edge y{&graph_->nodes.Add({.op = "Exp", .inputs = {x}, .device = "/GPU:0"}), 0};
  EXPECT_EQ(After({{x}, {y}}, {Place}), R"(
%0 = feed()  # x
%1 = Exp(%0)  # Exp, on cpu-portable
fetch %1
)");
  const std::vector<FallbackNote> notes = {{"Exp", "cpu-portable", "device '/GPU:0' is not there"}};
  EXPECT_EQ(Run({{x}, {y}}, {Place}).fallbacks, notes);
}

TEST_F(MinimalHost, PlaceRefusesAnUnfedPlaceholder) {
  EXPECT_THROW(Run({{}, {Input("x")}}, {Place}), Error);
}

}  // namespace
}  // namespace opdock::internal
