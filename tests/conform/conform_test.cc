#include <sstream>

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::string Program() { return OPDOCK_BUILD_DIR "/bin/opdock"; }
std::string Installed() { return OPDOCK_BUILD_DIR "/lib/opdock/"; }

ProcessResult Conform(const std::string& arguments) {
  return Shell(Program() + " conform " + arguments);
}

ProcessResult ConformPlanted(const std::string& fault, const std::string& arguments = "") {
  return Conform(PLANTED_PLUGIN " --option fault=" + fault + " " + arguments);
}

TEST(Conform, PassesThePluginWithoutAFault) {
  const ProcessResult result = ConformPlanted("none");
  EXPECT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, HasSubstr("7 passed, 0 failed, 0 untested"));
  EXPECT_THAT(result.output, ContainsRegex("Twice +pass[ 0-9]+values not compared"));
}

struct Planted {
  const char* fault;
  const char* cases;
  const char* finding;
};

class PlantedFault : public ::testing::TestWithParam<Planted> {};

TEST_P(PlantedFault, IsCaughtAndRepeats) {
  const auto& [fault, cases, finding] = GetParam();
#ifdef OPDOCK_SANITIZED
  if (std::ranges::count(std::array{"leak", "race", "overread"}, std::string_view(fault)) > 0) {
    GTEST_SKIP() << "a sanitizer takes over the heap and the signals";
  }
#endif
  const ProcessResult result = ConformPlanted(fault, std::string("--case '") + cases + "'");
  EXPECT_EQ(result.status, 1);
  ASSERT_THAT(result.output, HasSubstr(finding));

  const size_t command = result.output.find(Program() + " conform", result.output.find(finding));
  ASSERT_NE(command, std::string::npos);
  const ProcessResult again =
      Shell(result.output.substr(command, result.output.find('\n', command) - command));
  EXPECT_EQ(again.status, 1);
  EXPECT_THAT(again.output, HasSubstr(finding));
}

constexpr Planted kFaults[] = {
    {"edge-window", "AvgPool/*/odd?", "output 0 of AvgPool has"},
    {"overrun", "Relu/*/odd?", "writes up to 4 bytes past the end of output 0"},
    {"underrun", "Relu/*/odd?", "writes 4 bytes before the start of output 0"},
    {"scratch-overrun", "Relu/*/odd?", "past the end of its scratch memory"},
    {"overread", "Relu/*", "empty: crashes: Segmentation fault"},
    {"wraps", "Relu/*", "long: output 0 of Relu has"},
    {"changes-input", "Relu/*/odd?", "the kernel changes input 0"},
    {"drops-nan", "Relu/*", "not nan"},
    {"needs-alignment", "Relu/*/odd?", "refuses valid input"},
    {"aliasing", "Relu/*", "outputs over inputs"},
    {"stale-cache", "Relu/*", "in a second run"},
    {"rounds", "Relu/*/wide", "elements differ"},
    {"leak", "Relu/*", "it leaks about"},
    {"crash", "Relu/*", "crashes: Aborted"},
    {"race", "BiasAdd/1/*", "concurrent calls disturb each other"},
    {"no-check", "BiasAdd/*/invalid?", "accepts invalid input"},
    {"unwritten", "Twice/1/*", "does not repeat"},
    {"gradient", "Twice/1/*", "finite differences"},
    {"shape", "Twice/1/*", "the shape function says []"},
    {"wrong-state", "ResourceApply*", "variable input_0 has"},
    {"writes-first", "ResourceApply*/hostile", "changes variable input_0, and then fails"},
    {"claim", "claims/*/odd1", "output 0 of AddV2 has"},
    {"copy-offset", "devices/*", "a copy with offsets"},
    {"cache-leak", "unloading", "are never released"},
    {"open-file", "unloading", "leaves open files behind"},
};

INSTANTIATE_TEST_SUITE_P(Conform, PlantedFault, ::testing::ValuesIn(kFaults), [](const auto& test) {
  std::string name = test.param.fault;
  std::ranges::replace(name, '-', '_');
  return name;
});

TEST(Conform, ACrashOrAHangCostsOneCase) {
  EXPECT_THAT(ConformPlanted("crash", "--op Relu").output,
              ContainsRegex("Relu +FAIL +1[56] +[12] "));
  const std::string hung = ConformPlanted("hang", "--case 'Relu/*/[el]???[ey]' --timeout 3").output;
  EXPECT_THAT(hung, ContainsRegex("Relu +FAIL +1 +1 +0"));
  EXPECT_THAT(hung, HasSubstr("Relu/1/float/empty: hangs"));
}

TEST(Conform, ADeclinedOpIsUntested) {
  const ProcessResult result = ConformPlanted("declines", "--op Relu");
  EXPECT_THAT(result.output, ContainsRegex("Relu +untested +0 +0 .*not today"));
  EXPECT_THAT(result.output, HasSubstr("0 passed, 0 failed, 1 untested"));
  EXPECT_THAT(result.output, HasSubstr("nothing of it was tested"));
  EXPECT_EQ(result.status, 1);
}

TEST(Conform, ADeclaredPrecisionIsAllowedAndPrinted) {
  const ProcessResult result = ConformPlanted("rounds", "--case 'Relu/*/wide' --precision half");
  EXPECT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, HasSubstr("declared precision: half"));
}

TEST(Conform, WritesJUnitAndTimings) {
  const TempFolder folder;
  const std::string xml = folder.path() / "report.xml";
  ConformPlanted("crash", "--op Relu --op AvgPool --timings --junit " + xml);
  EXPECT_THAT(ReadFile(xml), HasSubstr(R"(<testsuite name="Relu" tests="19" failures=)"));
  EXPECT_THAT(ReadFile(xml), HasSubstr(R"(<failure message="crashes: Aborted">)"));
  EXPECT_THAT(ReadFile(xml), HasSubstr("of the reference's time"));
}

// The line with an arrow is no recipe, and is passed over.
TEST(Conform, TakesRecipesFromAFile) {
  const TempFolder folder;
  const std::string pools = "AvgPool: [n,4,4,1] ksize={1,k,k,1} strides={1,2,2,1} padding=SAME k=";
  for (const auto& [window, status] : {std::pair("2", 0), {"3", 1}}) {
    const std::string file = folder.Write("pools.txt", pools + window + "\nAvgPool: 1 => 2");
    EXPECT_EQ(ConformPlanted("edge-window", "--case '*/odd?' --cases " + file).status, status);
  }
}

TEST(Conform, RepeatsWhatCompareSaved) {
  Graph graph(Portable());
  const Attrs vector = {{"dtype", DType::kFloat32}, {"shape", Shape{5}}};
  const Output x = graph.Add("Placeholder", {}, vector);
  const Output rate = graph.Constant(Tensor::Scalar(0.5F));
  const Output variable = graph.Add("VarHandleOp", {}, vector);
  graph.Add("AssignVariableOp", {variable, graph.Constant(Random(DType::kFloat32, {5}, 1))}, {},
            "init");
  graph.Add("ResourceApplyGradientDescent", {variable, rate, x}, {}, "step");
  graph.Add("AddV2", {graph.Add("Mul", {x, x}), x}, {}, "sum");

  for (const auto& [fault, job, finding] :
       {std::array<std::string, 3>{"wrong-state", "--init init --target step",
                                   "variable input_0 has"},
        {"claim", "--fetch sum", "claims/1/saved: output 0 of AddV2 has"}}) {
    const TempFolder folder;
    folder.Write("model.pb", graph.Export());
    folder.Write("planted.toml", "[[plugin]]\nname = 'planted'\npath = '" PLANTED_PLUGIN
                                 "'\noptions = { fault = '" +
                                     fault + "' }");
    const std::string saved = folder.path() / "case";
    const ProcessResult compared =
        Shell("cd " + folder.path().string() + " && " + Program() +
              " compare model.pb --against planted.toml --case case " + job);
    ASSERT_TRUE(std::filesystem::exists(saved)) << compared.output;
    EXPECT_THAT(ConformPlanted(fault, "--cases " + saved).output, HasSubstr(finding));
    EXPECT_THAT(ConformPlanted("none", "--cases " + saved).output, HasSubstr(" 0 failed"));
  }
}

TEST(Conform, ExplainsWhatStopsIt) {
  const TempFolder folder;
  const auto with_recipe = [&](const char* line) {
    return ConformPlanted("none", "--cases " + folder.Write("mine.txt", line).string());
  };
  for (const auto& [result, message] : {
           std::pair(Conform("missing.so"), "no file missing.so"),
           {ConformPlanted("crash-in-init"), "while it is loaded"},
           {ConformPlanted("none", "--op Conv2D"), "select none"},
           {ConformPlanted("none", "--case Relu/9"), "no case is called"},
           {with_recipe("\nRelu: [n"), "mine.txt:2: brackets or quotes do not match"},
           {with_recipe("Relu: [n] [n]"), "mine.txt:1: Relu takes 1 inputs, not 2"},
           {with_recipe("Relu: [n+]"), "'n+' is no number"},
       }) {
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.output, HasSubstr(message));
  }
}

// So an op that is added without the recipe that it needs fails here.
TEST(Conform, CanTestEveryKernelOfTheReference) {
  const ProcessResult result = Conform(Installed() + "cpu-portable.so --case '*/odd1'");
  EXPECT_EQ(result.status, 0);
  std::istringstream rows(result.output);
  for (std::string row; std::getline(rows, row);) {
    const bool needs_files = row.starts_with("GenerateVocabRemapping ");
    if (!needs_files) {
      EXPECT_THAT(row, Not(ContainsRegex(" (FAIL|untested) ")));
    }
  }
}

// The next test does the same for the tuned plugin.
TEST(Conform, NoCallOfAnyOpCrashesHangsOrChangesStateAsItFails) {
  const ProcessResult result =
      Conform(Installed() + "cpu-portable.so --case '*/hostile' 2>/dev/null");
  EXPECT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, ContainsRegex("\n([6-9]|[1-9][0-9])[0-9][0-9] passed, 0 failed"));
}

TEST(Conform, PassesThePluginsForMatricesAndImages) {
  for (const char* plugin : {"cpu-linalg.so", "cpu-images.so"}) {
    for (const char* cases : {" --case '*/hostile'", " --case '*/odd1'"}) {
      const ProcessResult result = Conform(Installed() + plugin + cases);
      EXPECT_EQ(result.status, 0) << result.output;
      EXPECT_THAT(result.output, HasSubstr(" 0 failed, 0 untested"));
    }
  }
}

TEST(Conform, PassesTheTunedPlugin) {
  const std::string plugin = Installed() + "cpu-onednn.so";
  if (!std::filesystem::exists(plugin)) GTEST_SKIP() << "it is not built";
  const ProcessResult result = Conform(plugin);
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.output, HasSubstr(" 0 failed, 0 untested"));

  EXPECT_THAT(ConformPlanted("none", "--op Relu --reference " + plugin).output,
              AllOf(HasSubstr("reference: " + plugin), HasSubstr("1 passed, 0 failed")));
}

TEST(Conform, PassesTheOpenClPlugin) {
  const std::string plugin = OPDOCK_BUILD_DIR "/tests/opencl/build/opencl.so";
  if (!std::filesystem::exists(plugin)) GTEST_SKIP() << "it is not built";
  const ProcessResult result = Conform(plugin + " --graphs 2");  // it compiles each one
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.output, HasSubstr(" 0 failed, 0 untested"));
}

}  // namespace
}  // namespace opdock::testing
