// One plugin adds to the ops of another.

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;

// The standard signature of Neg, with one more attribute.
std::string NegWith(const std::string& attr) {
  const std::vector<OpInfo> ops = Portable().Ops();
  std::string text = std::ranges::find_if(ops, [](const OpInfo& op) {
                       return op.signature.name == "Neg";
                     })->signature.ToString();
  return text.insert(text.size() - 1, "; " + attr);
}

double SlopeOf(const std::string& op, const std::vector<PluginConfig>& plugins,
               const Attrs& attrs = {}) {
  Graph graph{Runtime({.plugins = plugins})};
  const Output x = Input(graph);
  const Output slope =
      graph.AddGradients({graph.Add(op, {x}, attrs)}, {x}, {Scalar(graph, 1.0F)})[0];
  return ToDoubles(Evaluate(graph, slope, {{x, Floats({3})}}))[0];
}

TEST(Extending, ANewAttributeReachesOnlyThePluginThatKnowsIt) {
  const PluginConfig extender = TestPlugin("extender", {{"defines", NegWith("shift: float = 0")}});
  Graph graph{Runtime({.plugins = {{"cpu-portable"}, extender}})};
  const Output x = Input(graph);
  const Output plain = graph.Add("Neg", {x});
  const Output shifted = graph.Add("Neg", {x}, {{"shift", 10.0F}});
  EXPECT_EQ(PlacementOf(graph, plain, {x}).plugin, "cpu-portable");
  EXPECT_THAT(ToDoubles(Evaluate(graph, shifted, {{x, Floats({3})}})), ElementsAre(7));
  const Output wide = graph.Add("Neg", {Scalar(graph, 1.0)}, {{"shift", 10.0F}});
  EXPECT_TRUE(Fails(Code::kNotFound, {"cpu-portable knows a definition", "'shift'"},
                    [&] { Evaluate(graph, wide); }));

  EXPECT_EQ(SlopeOf("Neg", {extender}), -1);
  EXPECT_TRUE(Fails(Code::kNotFound, {"no gradient"},
                    [&] { SlopeOf("Neg", {extender}, {{"shift", 1.0F}}); }));
}

TEST(Extending, ADefinitionThatBreaksOldNodesIsRefused) {
  for (const std::string& signature :
       {NegWith("shift: float"),
        std::string("Neg(x: T) -> (y: T) {T: type in [float]; shift: float = 0}")}) {
    EXPECT_TRUE(Fails(Code::kAlreadyExists, {"Neg", "attributes with defaults"}, [&] {
      const Runtime runtime({.plugins = {TestPlugin("extender", {{"defines", signature}})}});
    }));
  }
}

TEST(Extending, AGivenGradientServesIfThereIsNoneOrItsPluginIsPreferred) {
  const PluginConfig square = TestPlugin("extender", {{"straight_through", "Square"}});
  EXPECT_EQ(SlopeOf("Square", {square}), 6);
  EXPECT_EQ(SlopeOf("Square", {square, {"std-ops"}}), 1);

  PluginConfig definer = TestPlugin("extender", {{"defines", "Plain(x: float) -> (y: float)"}});
  definer.name = "definer";
  EXPECT_TRUE(Fails(Code::kNotFound, {"no gradient"}, [&] { SlopeOf("Plain", {definer}); }));
  EXPECT_EQ(SlopeOf("Plain", {definer, TestPlugin("extender", {{"straight_through", "Plain"}})}),
            1);
}

}  // namespace
}  // namespace opdock::testing
