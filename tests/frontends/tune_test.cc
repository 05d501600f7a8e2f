// `opdock tune`, as a real process. A slow kernel of tests/plugins/tunable.cc takes a hundred times
// as long as a quick one, so no outcome here rests on a fine measurement.

#include "../../frontends/cli/tune/speedup.h"
#include "support/support.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kLibrary = OPDOCK_BUILD_DIR "/tests/plugins/tunable.so";
// Without cpu-onednn and further threads, the only choices are those that a test brings.
constexpr const char* kPlain = "threads = 1\n[[plugin]]\nname = 'cpu-portable'\n";

std::string Entry(const std::string& name, const std::string& options = "") {
  return "[[plugin]]\nname = '" + name + "'\npath = 'tunable.so'\noptions = {" + options + "}\n";
}

class Tune : public ::testing::Test {
 protected:
  Tune() {
    fs::copy_file(kLibrary, Path("tunable.so"));
    Graph graph(Runtime({.plugins = {{"tunable", kLibrary}}}));
    const Attrs four_floats = {{"dtype", DType::kFloat32}, {"shape", Shape{4}}};
    const Output x = graph.Add("Placeholder", {}, four_floats, "x");
    const Output flip = graph.Add("Flip", {x}, {}, "flip");
    graph.Add("Flop", {flip}, {}, "flop");
    const Output noise = graph.Add("RandomUniform", {graph.Add("Shape", {x})},
                                   {{"dtype", DType::kFloat32}}, "noise");
    graph.Add("Flip", {noise}, {}, "random");
    const Output variable = graph.Add("VariableV2", {}, four_floats, "variable");
    graph.Add("Assign", {variable, x}, {}, "init");
    graph.Add("AssignAdd", {variable, flip}, {}, "step");
    folder_.Write("model.pb", graph.Export());

    Graph standard(Portable());
    standard.Add("Neg", {standard.Add("Placeholder", {}, four_floats, "x")}, {}, "neg");
    folder_.Write("neg.pb", standard.Export());
  }

  fs::path Path(const std::string& name) const { return folder_.path() / name; }

  ProcessResult Opdock(const std::string& arguments, const std::string& before = "") const {
    return Shell("cd " + folder_.path().string() + " && " + before +
                 " '" OPDOCK_BUILD_DIR "/bin/opdock' " + arguments);
  }

  // Returns what it prints.
  std::string Run(const std::string& config, const std::string& arguments,
                  const std::string& limits = "--seconds 8 --timeout 8") const {
    folder_.Write("candidates.toml", config);
    const std::string out = arguments.find("--out") == std::string::npos ? " --out best.toml" : "";
    const ProcessResult result =
        Opdock("tune --config candidates.toml " + limits + " " + arguments + out);
    EXPECT_EQ(result.status, 0) << result.output;
    return result.output;
  }

  std::string Best() const { return ReadFile(Path("best.toml")); }

  TempFolder folder_;
};

TEST(Speedup, IsStudentsIntervalOnTheLogarithms) {
  cli::Speedup speedup;
  speedup.Add(2);
  EXPECT_FALSE(speedup.is_gain());
  for (const double ratio : {4, 8}) speedup.Add(ratio);
  EXPECT_NEAR(speedup.estimate(), 4, 1e-9);
  EXPECT_NEAR(speedup.high(), 4 * std::pow(2, 4.30 / std::sqrt(3)), 1e-9);
  EXPECT_FALSE(speedup.is_gain());
  for (const double ratio : {4, 4}) speedup.Add(ratio);
  EXPECT_TRUE(speedup.is_gain());

  cli::Speedup slight;
  for (int i = 0; i < 20; ++i) slight.Add(1.01);
  EXPECT_FALSE(slight.is_gain());
}

TEST_F(Tune, KeepsTheOptionThatIsFastAndRight) {
  const std::string output = Run(kPlain + Entry("acme"), "model.pb --fetch flip");
  EXPECT_THAT(output, AllOf(HasSubstr("\"refuse\": dropped: "), HasSubstr("no such mode"),
                            HasSubstr("\"crash\": dropped: it crashes: Killed"),
                            HasSubstr("\"late crash\": dropped: it crashes"),
                            HasSubstr("\"wrong\": dropped: 'flip' has"),
                            HasSubstr("\"wrong when warm\": dropped: 'flip' has"),
                            HasSubstr("Faster than the default: "), Not(HasSubstr("coarse"))));
  EXPECT_THAT(Best(), AllOf(HasSubstr("# Faster than the default: "), HasSubstr("95% interval"),
                            HasSubstr("\npath = \"tunable.so\"\noptions = { mode = \"quick\" }")));
  EXPECT_EQ(Opdock("bench model.pb --fetch flip --seconds 0.01 --config best.toml").status, 0);
}

TEST_F(Tune, PlacesEachOpOnThePluginThatIsFastAtIt) {
  Run(kPlain + Entry("one", "slow = 'Flip', mode = 'plain'") +
          Entry("two", "slow = 'Flop', mode = 'plain'"),
      "model.pb --fetch flop --for throughput --callers 2");
  EXPECT_THAT(Best(), AllOf(HasSubstr("throughput of model.pb, with 2 callers"),
                            HasSubstr(" runs/s"), HasSubstr("[[place]]")));
  const std::string places = Opdock("explain model.pb --fetch flop --config best.toml").output;
  EXPECT_THAT(places,
              AllOf(::testing::ContainsRegex("Flip +two"), ::testing::ContainsRegex("Flop +one")));
}

TEST_F(Tune, TriesNarrowOptionsOnlyWhenAskedAndWithinTheTolerance) {
  const std::string config = kPlain + Entry("acme", "mode = 'plain'");
  EXPECT_THAT(Run(config, "model.pb --fetch flip --narrow --tolerance 0.001"),
              HasSubstr("coarse = true: dropped: 'flip' has"));
  EXPECT_THAT(Run(config, "model.pb --fetch flip --narrow"), HasSubstr("fewer bits"));
  EXPECT_THAT(Best(), HasSubstr("options = { coarse = true, mode = \"plain\" }"));
}

TEST_F(Tune, LeavesOutContendersThatAreSlowWrongOrMissing) {
  const std::string output =
      Run(Entry("wrong", "mode = 'wrong'") + Entry("slow", "mode = 'plain'") +
              "[[plugin]]\nname = 'absent'\n[[plugin]]\nname = 'shy'\noptional = true\n" +
              "[[plugin]]\nname = 'cpu-portable'\n",
          "neg.pb");
  EXPECT_THAT(output, AllOf(HasSubstr("wrong first: dropped: 'neg:0' has"),
                            HasSubstr("slow first: 0.0"), HasSubstr("absent first: dropped"),
                            HasSubstr("shy first: dropped: shy is optional, and does not load")));
  const Config best = Config::FromFile(Path("best.toml"));
  ASSERT_EQ(best.plugins.size(), 1);
  EXPECT_EQ(best.plugins[0].name, "cpu-portable");
}

TEST_F(Tune, StopsAHungCandidateWhenTheTimeIsUp) {
  const std::string config = kPlain + Entry("hung", "mode = 'hang'");
  EXPECT_THAT(Run(config, "neg.pb", "--seconds 2 --timeout 100"),
              AllOf(HasSubstr("Nothing beats the default beyond noise"),
                    HasSubstr("The time ran out before every choice was tried")));
  EXPECT_THAT(Best(), HasSubstr("# Nothing beats the default"));
  EXPECT_THAT(Run(config, "neg.pb", "--seconds 4"), HasSubstr("dropped: it gives no answer in"));
}

TEST_F(Tune, ComparesTheNodesOfRandomModelsAndOfTargets) {
  for (const char* selection : {"--fetch random", "--init init --target step"}) {
    const std::string output = Run(kPlain + Entry("acme"), std::string("model.pb ") + selection);
    EXPECT_THAT(output, HasSubstr("\"wrong\": dropped: node '")) << selection;
    EXPECT_THAT(Best(), HasSubstr("# Faster than the default")) << selection;
  }
}

TEST_F(Tune, ComparesTheResultsOfAStatefulModelRunByRun) {
  EXPECT_THAT(Run(kPlain + Entry("acme"), "model.pb --init init --fetch step"),
              HasSubstr("\"wrong when warm\": dropped: 'step' has"));
  EXPECT_THAT(Best(), HasSubstr("options = { mode = \"quick\" }"));
}

TEST_F(Tune, CarriesTheRestOfTheConfigToAnotherFolder) {
  fs::create_directory(Path("odd \"\\\t"));
  fs::create_symlink("../tunable.so", Path("odd \"\\\t/link.so"));
  const std::string model = "a\nthreads = 7\r\xff" + std::string(200, '.');
  fs::copy_file(Path("neg.pb"), Path(model));
  Run(R"(threads = 1
fallback = "error"
watch = true
memory_limit = "1.7 GiB"
profile = "trace.json"
plugin = [{name = "cpu-portable"}, {name = "a\nb", path = "odd \"\\\t/link.so", watch = true, options = {mode = "quick", weights = [1.0, 0.1]}}]
place = [{ops = ["Flip"], nodes = ["a/*"], plugin = "a\nb", device = 3}]
shadow = {plugin = "cpu-portable", path = "tunable.so", every = 7, tolerance = 1}
optimize = {reuse = false}
files = {read = ["."]}
trial = {enabled = false, tolerance = 0.5, timeout = 9, cases = "deep/er/cases"}
cache = {enabled = false, folder = "/cache"})",
      "'" + model + "' --out deep/er/best.toml");
  EXPECT_FALSE(fs::exists(Path("trace.json")));

  const Config best = Config::FromFile(Path("deep/er/best.toml"));
  EXPECT_EQ(best.threads, 1);
  EXPECT_EQ(best.fallback, Fallback::kError);
  EXPECT_EQ(best.watched_file, Path("deep/er/best.toml"));
  EXPECT_EQ(best.memory_limit, Config::FromFile(Path("candidates.toml")).memory_limit);
  EXPECT_EQ(best.profile, Path("trace.json"));
  ASSERT_EQ(best.plugins.size(), 2);
  EXPECT_EQ(best.plugins[1].path, Path("odd \"\\\t/link.so"));
  EXPECT_TRUE(best.plugins[1].watch);
  EXPECT_THAT(best.plugins[1].options.at("weights").floats(), ElementsAre(1.0F, 0.1F));
  EXPECT_THAT(best.rules.at(0).nodes, ElementsAre("a/*"));
  EXPECT_EQ(best.rules[0].plugin, "a\nb");
  EXPECT_EQ(best.rules[0].device, 3);
  EXPECT_EQ(best.shadow->every, 7);
  EXPECT_EQ(best.shadow->tolerance, 1);
  EXPECT_TRUE(best.optimize.fold && !best.optimize.reuse);
  EXPECT_TRUE(fs::equivalent(best.files.read->at(0), folder_.path()));
  EXPECT_TRUE(best.files.write->empty());
  EXPECT_TRUE(!best.trial.enabled && !best.cache.enabled);
  EXPECT_EQ(best.trial.tolerance, 0.5);
  EXPECT_EQ(best.trial.timeout.count(), 9000);
  EXPECT_EQ(best.trial.cases, Path("deep/er/cases"));
  EXPECT_EQ(best.cache.folder, "/cache");
}

TEST_F(Tune, WarnsOfAMalformedDeclaration) {
  std::string library = ReadFile(kLibrary);
  library.replace(library.find("[narrow]"), 8, "[narrov]");
  folder_.Write("tunable.so", library);
  EXPECT_THAT(Run(kPlain + Entry("acme"), "neg.pb"),
              AllOf(HasSubstr("options of acme are not tuned"), HasSubstr("mean 'narrow'?")));
}

TEST_F(Tune, LeavesTheOldFileWhenItFailsOrIsInterrupted) {
  folder_.Write("best.toml", "threads = 3\n");
  folder_.Write("hung.toml", kPlain + Entry("acme", "mode = 'hang'"));
  const auto fails = [&](const std::string& arguments, const std::string& words) {
    const ProcessResult result = Opdock("tune " + arguments);
    EXPECT_EQ(result.status, 1) << arguments;
    EXPECT_THAT(result.output, HasSubstr(words));
  };
  fails("missing.pb --out best.toml", "missing.pb");
  fails("neg.pb --config best.toml --out ./best.toml", "would be lost");
  fails("neg.pb --out .", "Is a directory");
  fails("model.pb --fetch flip --config hung.toml --seconds 0.5 --timeout 9 --out best.toml",
        "raise --seconds");
  // The output ends only when the hung child, which shares it, is gone too.
  constexpr int kTimedOut = 124;
  EXPECT_EQ(Opdock("tune neg.pb --config hung.toml --out best.toml", "timeout -s INT 0.5").status,
            kTimedOut);
  EXPECT_EQ(Best(), "threads = 3\n");
  for (const auto& entry : fs::directory_iterator(folder_.path()))
    EXPECT_THAT(entry.path().filename().string(), Not(HasSubstr("draft")));
}

}  // namespace
}  // namespace opdock::testing
