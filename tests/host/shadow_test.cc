// Holding a candidate build against the active one, live and offline.

#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

PluginConfig Tagger(const std::string& build) {
  return {.name = "tagger", .path = TestPlugin("tagger-" + build).path};
}

// Each step does v += (v * noise)^2 / 100, and saves v.
struct Trainer {
  Trainer(const Config& config, const std::filesystem::path& checkpoint) : runtime(config) {
    const Output noise = graph.Add("RandomUniform", {graph.Constant(Tensor::Of<int32_t>({1}, {3}))},
                                   {{"dtype", DType::kFloat32}, {"seed", 7}});
    const Output square =
        graph.Add("Square", {graph.Add("Mul", {Read(graph, v), noise})}, {}, "first");
    const Output small =
        graph.Add("Mul", {graph.Add("Square", {square}, {}, "second"), Scalar(graph, 0.001F)});
    const auto text = [&](const std::string& word) {
      return graph.Constant(Tensor::Strings({1}, {word}));
    };
    targets = {graph.Add("AssignAddVariableOp", {v, small}),
               graph.Add("SaveV2", {Scalar(graph, std::string_view(checkpoint.native())), text("v"),
                                    text(""), small})};
  }

  Runtime runtime;
  Graph graph{runtime};
  Session session{graph};
  Output v = Variable(graph, session, Floats({1, 2, 3}));
  std::vector<Operation> targets;
};

TEST(Shadow, NamesTheFirstWrongNodeAndTouchesNoState) {
  const TempFolder folder;
  Trainer plain({.plugins = {Tagger("ONE")}}, folder.path() / "plain");
  Trainer shadowed(
      {.plugins = {Tagger("ONE")}, .shadow = ShadowConfig{"tagger", Tagger("WRONG").path, 1}},
      folder.path() / "shadowed");
  ::testing::internal::CaptureStderr();
  for (int step = 0; step < 3 || (!shadowed.runtime.ShadowReport().divergence && step < 5000);
       ++step) {
    plain.session.Run({}, {}, plain.targets);
    shadowed.session.Run({}, {}, shadowed.targets);
  }
  EXPECT_TRUE(Same(shadowed.session.Run({}, {Read(shadowed.graph, shadowed.v)})[0],
                   plain.session.Run({}, {Read(plain.graph, plain.v)})[0]));
  shadowed.session.Close();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              HasSubstr("shadow of 'tagger': node 'first' (Square)"));
  EXPECT_EQ(ReadFile(folder.path() / "shadowed.data-00000-of-00001"),
            ReadFile(folder.path() / "plain.data-00000-of-00001"));

  const Comparison report = shadowed.runtime.ShadowReport();
  ASSERT_EQ(report.ops.size(), 1) << report.ToString();
  EXPECT_EQ(report.ops[0].op, "Square");
  EXPECT_GT(report.ops[0].candidate_time.count(), 0);
  EXPECT_THAT(report.divergence.value().detail, HasSubstr("flat index 2"));
  EXPECT_THAT(shadowed.runtime.Status(), HasSubstr(R"("node": "first")"));
}

TEST(Shadow, TrialRepeatsTheRunThatDiverged) {
  const Runtime runtime(
      {.plugins = {Tagger("ONE")}, .shadow = ShadowConfig{"tagger", Tagger("WRONG").path, 1}});
  Graph graph(runtime);
  const Output x = Input(graph);
  const Output y = graph.Add("Square", {x}, {}, "y");
  Session session(graph);
  session.Run({{x, Floats({0, 0, 0})}}, {y});  // the plan's first run, which hides the fault
  for (int i = 0; i < 6000 && !runtime.ShadowReport().divergence; ++i) {
    session.Run({{x, Floats({1, 2, 3})}}, {y});
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  runtime.Apply({.plugins = {Tagger("ONE")}});
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"failed its trial", "node 'y'"},
                    [&] { runtime.Swap("tagger", Tagger("WRONG").path, {.trial = true}); }));
  runtime.Swap("tagger", Tagger("TWO").path, {.trial = true});
}

TEST(Shadow, CompareWritesACaseThatRepeatsTheFault) {
  const TempFolder folder;
  Trainer trainer({.plugins = {Tagger("ONE")}}, folder.path() / "never");
  const Comparison right =
      trainer.session.Compare({.plugins = {Tagger("TWO")}}, {}, {}, trainer.targets);
  EXPECT_FALSE(right.divergence);
  EXPECT_EQ(right.ops.at(0).largest_difference, 0);
  EXPECT_EQ(right.ops.at(0).calls, 2 * right.runs);

  const Divergence wrong =
      trainer.session.Compare({.plugins = {Tagger("WRONG")}}, {}, {}, trainer.targets)
          .divergence.value();
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  EXPECT_THAT(ToDoubles(trainer.session.Run({}, {Read(trainer.graph, trainer.v)})[0]),
              ElementsAre(1, 2, 3));
  const auto repeat = [&](const std::string& build) {
    Graph graph{Runtime({.plugins = {Tagger(build)}})};
    graph.Import(wrong.graph_def);
    return Evaluate(graph, graph.Operations().back(),
                    {{graph.GetOutput("input_0"), wrong.inputs.at(0)}});
  };
  EXPECT_EQ(ToDoubles(repeat("WRONG"))[2], 2 * ToDoubles(repeat("ONE"))[2]);
}

TEST(Shadow, FusedNodesShareARowAndFailureIsADivergence) {
  Graph graph{Runtime({.plugins = {TestPlugin("vendor")}})};
  const Output x = Input(graph);
  const Output y = graph.Add("AddV2", {graph.Add("Mul", {x, x}), x}, {}, "y");
  Session session(graph);
  const Comparison fused = session.Compare({.plugins = {TestPlugin("vendor", {{"fuse", true}})}},
                                           {{x, Floats({1, 2})}}, {y});
  EXPECT_THAT(fused.ToString(), AllOf(HasSubstr("Mul+AddV2"), HasSubstr("no node diverges")));
  const Config strict{.fallback = Fallback::kError,
                      .plugins = {TestPlugin("vendor")},
                      .rules = {{.ops = {"Mul"}, .plugin = "vendor"}}};
  EXPECT_THAT(session.Compare(strict, {{x, Floats({1})}}, {y}).ToString(),
              HasSubstr("the candidate fails"));
}

TEST(Shadow, ConfigFileTurnsItOnAndItsBuildIsWatched) {
  const TempFolder folder;
  folder.Write("next.so", ReadFile(Tagger("TWO").path));
  const std::string plain =
      "watch = true\n[[plugin]]\nname = 'tagger'\npath = '" + Tagger("ONE").path.string() + "'\n";
  Trainer trainer(Config::FromFile(folder.Write("c.toml", plain)), folder.path() / "c");
  EXPECT_TRUE(
      Fails(Code::kFailedPrecondition, {"[shadow]"}, [&] { trainer.runtime.ShadowReport(); }));
  const auto train_until = [&](const std::string& words) {
    for (int i = 0; i < 6000 && trainer.runtime.Status().find(words) == std::string::npos; ++i) {
      trainer.session.Run({}, {trainer.graph.GetOutput("first")});
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    EXPECT_THAT(trainer.runtime.Status(), HasSubstr(words));
  };
  folder.Write("c.toml",
               plain + "[shadow]\nplugin = 'tagger'\npath = 'next.so'\nevery = 2\nwatch = true\n");
  train_until(R"("largest_difference": 0.0)");
  folder.Write("next.so", ReadFile(Tagger("WRONG").path));
  train_until(R"("node": "first")");
}

}  // namespace
}  // namespace opdock::testing
