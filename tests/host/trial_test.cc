// No bad build costs the program, and none passes on the code of an older one.

#include <sys/wait.h>

#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;

// Each step does w -= (w + -x)^2 / 1e6.
struct Learner {
  explicit Learner(const Config& config) : runtime(config) { Step(); }

  void Step() { session.Run({{x, Floats({3, 1, 2})}}, {}, {step}); }
  Tensor Weights() { return session.Run({}, {value})[0]; }

  Runtime runtime;
  Graph graph{runtime};
  Session session{graph};
  Output x = Input(graph);
  Output weights = Variable(graph, session, Floats({1, 2, 3}));
  Output value = Read(graph, weights);
  Output square = graph.Add(
      "Square", {graph.Add("AddV2", {value, graph.Add("Neg", {x}, {}, "neg")})}, {}, "square");
  Operation step =
      graph.Add("ResourceApplyGradientDescent", {weights, Scalar(graph, 1e-6F), square});
};

class Trials : public ::testing::Test {
 protected:
  // Writes a build of patched.c.
  fs::path Build(const std::string& fault, const std::string& file = "next.so") const {
    std::string bytes = ReadFile(TestPlugin("patched").path);
    bytes.replace(bytes.find("the name of the fault"), fault.size() + 1, fault + '\0');
    return folder_.Write(file, bytes);
  }

  // Without tuned kernels, which would fuse the node away.
  Config ConfigOf(const std::string& fault, bool watches = false) const {
    return {.plugins = {{.name = "acme", .path = Build(fault, "acme.so"), .watch = watches},
                        {"cpu-portable"}}};
  }

  static void SwapOnTrial(const Learner& learner, const fs::path& library) {
    learner.runtime.Swap("acme", library, {.trial = true});
  }

  TempFolder folder_;
};

struct BadBuild {
  std::string fault;
  std::string finding;
};

class BadBuilds : public Trials, public ::testing::WithParamInterface<BadBuild> {
 protected:
  Config Patient(Config config) const {
    if (GetParam().fault.starts_with("hang")) config.trial.timeout = 1s;
    return config;
  }
  // The weights are those of a program that saw no bad build.
  void ExpectUnharmed(Learner& learner, int steps) const {
    Learner alone({.plugins = {{"cpu-portable"}}});
    for (int i = 0; i < steps; ++i) alone.Step();
    EXPECT_TRUE(Same(learner.Weights(), alone.Weights()));
  }
};

TEST_P(BadBuilds, AreRefusedWhenWatched) {
  Learner learner(Patient(ConfigOf("none", /*watches=*/true)));
  int steps = 0;
  {
    const std::jthread training([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms), ++steps) learner.Step();
    });
    const std::string build = BuildIdOf(Build(GetParam().fault, "acme.so"));
    EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"failed its trial", GetParam().finding},
                      [&] { learner.runtime.WaitForBuild("acme", build, 60s); }));
  }
  ExpectUnharmed(learner, steps);
}

TEST_P(BadBuilds, AreALineInAShadowsReport) {
  if (GetParam().fault.ends_with("shutdown")) GTEST_SKIP() << "a shadow's child is killed";
  Config config = Patient(ConfigOf("none"));
  config.shadow = {.plugin = "acme", .path = Build(GetParam().fault), .every = 1};
  Learner learner(config);
  int steps = 0;
  for (; !learner.runtime.ShadowReport().divergence && steps < 30'000; ++steps) {
    learner.Step();
    std::this_thread::sleep_for(1ms);
  }
  const std::string& finding = GetParam().finding;
  EXPECT_THAT(learner.runtime.ShadowReport().ToString(),
              HasSubstr(finding.substr(finding.rfind(": ") + 2)));
  ExpectUnharmed(learner, steps);
}

INSTANTIATE_TEST_SUITE_P(, BadBuilds,
                         ::testing::ValuesIn(std::vector<BadBuild>{
                             {"crash-on-open", ": it crashed (Aborted) while it was loading"},
                             {"crash-in-init", ": it crashed (Aborted) while it was loading"},
                             {"exit-in-init", ": it exited with status 3 while it was loading"},
                             {"hang-in-init", ": it hung for 1 s while it was loading"},
                             {"crash-in-create", ": it crashed (Aborted)"},
                             {"crash-in-kernel", "node 'square' (Square): it crashed (Aborted)"},
                             {"crash-when-warm", "node 'square' (Square): it crashed (Aborted)"},
                             {"exit-in-kernel", "node 'square' (Square): it ended its process"},
                             {"hang-in-kernel", "node 'square' (Square): it hung for"},
                             {"crash-in-shutdown",
                              ": it crashed (Aborted) while it was shutting down"},
                             {"failure", "its trial: node 'square' (Square): not today"},
                             {"wrong", "node 'square' (Square): output 0 of 'square' has"},
                             {"slightly-wrong", "node 'square' (Square): output 0 of 'square' has"},
                             {"nan", ": output 0 of 'square' has nan"},
                             {"writes-input", "node 'square' (Square): it writes over its input 0"},
                             {"takes-neg", "node 'neg' (Neg): output 0 of 'neg' has"}}),
                         [](const auto& test) {
                           std::string name = test.param.fault;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST_F(Trials, ABugFixAndAChangeWithoutAReferenceAreAcceptedAndLogged) {
  const Learner buggy(ConfigOf("wrong"));
  CaptureStderr();
  SwapOnTrial(buggy, Build("none"));
  EXPECT_THAT(
      GetCapturedStderr(),
      AllOf(HasSubstr("node 'square' (Square) changes, and it now agrees with cpu-portable"),
            HasSubstr("runs replayed: 2"), HasSubstr("swapped")));

  Learner tagged({.plugins = {{"acme", TestPlugin("tagger-ONE").path}}});
  const Output tag = tagged.graph.Add("Tag");
  tagged.session.Run({}, {tag});
  CaptureStderr();
  SwapOnTrial(tagged, TestPlugin("tagger-TWO").path);
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("(Tag) changes, and there is no reference"));
  EXPECT_EQ(tagged.session.Run({}, {tag})[0].scalar<int>(), 2);
}

TEST_F(Trials, AConfigMayWidenItOrTurnItOff) {
  for (const auto& [table, fault] :
       {std::pair("tolerance = 0.1", "slightly-wrong"), {"enabled = false", "wrong"}}) {
    Build("none", "acme.so");
    const Learner learner(Config::FromFile(folder_.Write(
        "c.toml",
        std::string("[[plugin]]\nname = 'acme'\npath = 'acme.so'\nwatch = true\n[trial]\n") +
            table)));
    EXPECT_NO_THROW(learner.runtime.WaitForBuild("acme", BuildIdOf(Build(fault, "acme.so")), 60s));
  }
}

TEST_F(Trials, ABuildThatAWatchedConfigNamesIsTriedToo) {
  const auto name = [&](const fs::path& library) {
    return folder_.Write(
        "c.toml", "watch = true\n[[plugin]]\nname = 'acme'\npath = '" + library.string() + "'");
  };
  const Learner learner(Config::FromFile(name(Build("none", "acme.so"))));
  name(Build("crash-in-init"));
  for (int i = 0; i < 6000 && learner.runtime.Status().find("config kept") == std::string::npos;
       ++i)
    std::this_thread::sleep_for(10ms);
  EXPECT_THAT(learner.runtime.Status(), HasSubstr("config kept: the new build failed its trial"));
  name(Build("harmless", "good.so"));
  learner.runtime.WaitForBuild("acme", BuildIdOf(folder_.path() / "good.so"), 60s);
}

TEST_F(Trials, ACaseIsSavedOnlyWhereTheConfigSaysAndRepeatsTheFault) {
  Config config = ConfigOf("none");
  EXPECT_THROW(SwapOnTrial(Learner(config), Build("wrong")), Error);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 2);

  config.trial.cases = folder_.path() / "cases";
  const Learner learner(config);
  for (const auto& [fault, finding] :
       {std::pair("wrong", "output 0 of Square has"), {"crash-in-kernel", "crashes"}}) {
    const fs::path library = Build(fault);
    const fs::path saved = config.trial.cases / ("acme-" + BuildIdOf(library));
    EXPECT_TRUE(Fails(Code::kFailedPrecondition, {saved}, [&] { SwapOnTrial(learner, library); }));
    EXPECT_THAT(Shell(OPDOCK_BUILD_DIR "/bin/opdock conform " + library.string() + " --cases " +
                      saved.string())
                    .output,
                HasSubstr(finding));
  }
}

TEST_F(Trials, AHangHoldsUpNoForkAndNoEndAndLeavesNoChild) {
  const auto start = std::chrono::steady_clock::now();
  {
    const Learner learner(ConfigOf("none", /*watches=*/true));
    Build("hang-in-init", "acme.so");
    while (waitpid(-1, nullptr, WNOHANG) != 0) std::this_thread::sleep_for(10ms);
    const pid_t child = fork();
    if (child == 0) _exit(0);
    waitpid(child, nullptr, 0);
  }
  EXPECT_LT(std::chrono::steady_clock::now() - start, TrialConfig().timeout);
  EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1);
}

TEST_F(Trials, TablesListsAndStringsReachTheChild) {
  Learner learner(ConfigOf("none"));
  Graph& graph = learner.graph;
  const Output table = graph.Add("MutableHashTableV2", {},
                                 {{"key_dtype", DType::kString}, {"value_dtype", DType::kFloat32}});
  const Output keys = graph.Constant(Tensor::Strings({2}, {"a", "bc"}));
  const Output list =
      graph.Add("TensorListFromTensor", {graph.Constant(Floats({5, 6})), Scalar(graph, -1)});
  const Output holder =
      graph.Add("VarHandleOp", {}, {{"dtype", DType::kVariant}, {"shape", Shape()}});
  learner.session.Run(
      {}, {},
      {graph.Add("LookupTableInsertV2", {table, keys, graph.Constant(Floats({3, 4}))}),
       graph.Add("AssignVariableOp", {holder, list})});
  const Output fed = Input(graph, DType::kString);
  const Output found = graph.Add("LookupTableFindV2", {table, fed, Scalar(graph, 0.0F)});
  const Output stacked = graph.Add(
      "TensorListStack",
      {graph.Add("ReadVariableOp", {holder}, {{"dtype", DType::kVariant}}), Scalar(graph, -1)},
      {{"element_dtype", DType::kFloat32}});
  const Output y = graph.Add("Square", {graph.Add("AddV2", {found, stacked})});
  const Config other{.plugins = {{"acme", Build("harmless")}, {"cpu-portable"}}};
  const Comparison comparison =
      learner.session.Compare(other, {{fed, Tensor::Strings({2}, {"bc", "x"})}}, {y});
  EXPECT_THAT(comparison.ToString(),
              AllOf(HasSubstr("Square"), HasSubstr("no node diverges in 5 runs")));
}

TEST_F(Trials, ARebuiltLibraryRunsInAComparisonAndIsNamedInASwap) {
  const auto deliver = [&](const std::string& factor) {
    fs::remove(folder_.path() / "libfactor.so");
    fs::copy(OPDOCK_BUILD_DIR "/tests/plugins/factor-" + factor + "/libfactor.so", folder_.path());
  };
  deliver("1");
  const Config config{
      .plugins = {{"acme", folder_.Write("acme.so", ReadFile(TestPlugin("dependent").path))},
                  {"cpu-portable"}}};
  Learner learner(config);
  const auto compare = [&] {
    return learner.session.Compare(config, {{learner.x, Floats({0})}}, {learner.square});
  };
  EXPECT_FALSE(compare().divergence);
  CaptureStderr();
  learner.runtime.Swap("acme");
  EXPECT_THAT(GetCapturedStderr(), Not(HasSubstr("libfactor")));

  deliver("2");
  EXPECT_EQ(compare().divergence.value().node, "square");
  EXPECT_THROW(SwapOnTrial(learner, {}), Error);
  CaptureStderr();
  learner.runtime.Swap("acme");
  EXPECT_THAT(GetCapturedStderr(),
              HasSubstr("needs libfactor.so, which has a new build, but the old one stays"));
}

TEST_F(Trials, ANewDeviceRunsInAComparisonAndIsNamedInASwap) {
  const auto config = [](const char* fault) {
    return Config{.plugins = {TestPlugin("compiler", {{"fault", fault}})},
                  .cache = {.enabled = false}};
  };
  Learner learner(config("none"));
  const Output y = learner.graph.Add("Relu", {learner.x});
  EXPECT_TRUE(
      learner.session.Compare(config("upload"), {{learner.x, Floats({1})}}, {y}).divergence);

  const std::string old_build = BuildIdOf(TestPlugin("compiler").path);
  std::string bytes = ReadFile(TestPlugin("compiler").path);
  bytes[bytes.find(std::string("\3\0\0\0GNU\0", 8)) + 8] ^= 1;  // the first byte of the build id
  CaptureStderr();
  learner.runtime.Swap("compiler", folder_.Write("next.so", bytes), {.trial = true});
  EXPECT_THAT(GetCapturedStderr(), HasSubstr("device SIM:0 stay with build " + old_build));
}

TEST(Swaps, DrainADeviceBeforeTheCodeOfItsQueuedWorkIsUnmapped) {
  const Runtime runtime({.plugins = {TestPlugin("abacus")}});
  Graph graph(runtime);
  Session session(graph);
  const Output weights = Variable(graph, session, Floats({10}));
  const Operation step = graph.Add("ResourceApplyGradientDescent",
                                   {weights, Scalar(graph, 1.0F), graph.Constant(Floats({1}))});
  for (int i = 0; i < 4; ++i) {
    runtime.Swap("abacus");
    session.Run({}, {}, {step});  // which only queues its work
  }
  EXPECT_THAT(ToDoubles(session.Run({}, {Read(graph, weights)})[0]), ElementsAre(6));
}

}  // namespace
}  // namespace opdock::testing
