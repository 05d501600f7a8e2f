// Makes a test of each line of the family files, for each op that it serves. See README.md.
#include <cstdlib>
#include <set>

#include "ops/backends.h"
#include "ops/case_graph.h"
#include "ops/checks.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using conform::Recipe;
using conform::Term;

struct Line {
  std::string family;
  Recipe recipe;
  bool is_check = false;

  // Whether the reference's results stand in for expected ones.
  bool IsComparison() const {
    const std::vector<std::string> last = recipe.Steps("").back().expected;
    return !is_check || (!last.empty() && last[0] == "agrees");
  }
};

std::vector<Line> ReadLines() {
  const char* folder = std::getenv("OPDOCK_OPS_FOLDER");  // for a machine without the sources
  const fs::directory_iterator files(folder != nullptr ? folder : OPDOCK_SOURCE_DIR "/tests/ops");
  std::vector<Line> lines;
  for (const fs::path& file : std::set<fs::path>(begin(files), end(files))) {
    if (file.extension() != ".txt") continue;
    const std::string text = ReadFile(file);
    for (const Recipe& recipe : conform::ParseRecipes(file.string(), text)) {
      lines.push_back({file.stem(), recipe, false});
    }
    for (const Recipe& check : conform::ParseChecks(file.string(), text)) {
      lines.push_back({file.stem(), check, true});
    }
  }
  return lines;
}

const std::vector<Line>& Lines() {
  static const std::vector<Line> kLines = ReadLines();
  return kLines;
}

void VisitTerms(std::vector<Term>& terms, const std::function<void(Term&)>& visit) {
  for (Term& term : terms) {
    visit(term);
    VisitTerms(term.terms, visit);
  }
}

// Calls `run` for every combination of the choices, written a|b, in a check's terms and settings.
void ForEachChoice(Recipe check, const std::function<void(const Recipe&)>& run) {
  std::vector<std::string*> texts;
  for (auto& [name, value] : check.settings) texts.push_back(&value);
  VisitTerms(check.terms,
             [&](Term& term) { texts.insert(texts.end(), {&term.text, &term.range}); });
  for (std::string* text : texts) {
    const std::vector<std::string> choices = conform::Split(*text, '|');
    if (choices.size() < 2) continue;
    for (const std::string& choice : choices) {
      SCOPED_TRACE("with the choice " + choice);
      *text = choice;
      ForEachChoice(check, run);
    }
    return;
  }
  run(check);
}

class LineTest : public ::testing::Test {
 public:
  LineTest(const Line& line, std::string op) : line_(line), op_(std::move(op)) {}

  void TestBody() override {
    SCOPED_TRACE(line_.recipe.origin);
    if (!line_.is_check) return CompareBackends(line_.recipe, op_);
    const auto run = line_.IsComparison() ? CompareBackends : RunCheck;
    ForEachChoice(line_.recipe, [&](const Recipe& check) { run(check, op_); });
  }

 private:
  const Line& line_;
  std::string op_;
};

std::vector<std::string> OpsOf(const Recipe& recipe) {
  std::vector<std::string> ops;
  for (const std::string& name : recipe.ops) {
    if (StandardOps().contains(name)) ops.push_back(name);
  }
  if (ops.size() == recipe.ops.size()) return ops;  // there is no pattern, which is slow to match
  ops.clear();
  for (const auto& [name, info] : StandardOps()) {
    if (recipe.Serves(name)) ops.push_back(name);
  }
  return ops;
}

// A test is called FAMILY.OP/LINE, or FAMILY.OP/compared/LINE.
void RegisterLines() {
  for (const Line& line : Lines()) {
    const std::string& origin = line.recipe.origin;
    const std::vector<std::string> ops = OpsOf(line.recipe);
    if (ops.empty() && !line.recipe.Serves(conform::kClaims)) {
      conform::Refuse(origin + ": no op has this name");
    }
    const std::string number = origin.substr(origin.rfind(':') + 1);
    const std::string suffix = (line.IsComparison() ? "/compared/" : "/") + number;
    for (const std::string& op : ops) {
      const std::string name = op + suffix;
      ::testing::RegisterTest(line.family.c_str(), name.c_str(), nullptr, nullptr, __FILE__,
                              __LINE__,
                              [&line, op]() -> ::testing::Test* { return new LineTest(line, op); });
    }
  }
}

// The ops of the lines that have an input marked @.
std::set<std::string> OpsWithGradientChecks() {
  std::set<std::string> ops;
  for (const Line& line : Lines()) {
    std::vector<std::string> called = OpsOf(line.recipe);
    std::vector<Term> terms = line.recipe.terms;
    bool has_mark = false;
    VisitTerms(terms, [&](const Term& term) {
      has_mark |= term.is_varied;
      if (term.kind == Term::Kind::kCall) called.push_back(term.text);
    });
    if (has_mark) ops.insert(called.begin(), called.end());
  }
  return ops;
}

bool MayHoldFloats(const Signature& op, const std::vector<ArgSpec>& args) {
  return std::ranges::any_of(args, [&](const ArgSpec& arg) {
    if (arg.dtype != DType::kNone)
      return conform::IsFloat(arg.dtype) || arg.dtype == DType::kVariant;
    const std::string& attr = arg.type_attr.empty() ? arg.type_list_attr : arg.type_attr;
    return conform::Allows(*op.FindAttr(attr), DType::kFloat32);
  });
}

TEST(EveryOp, WithAGradientHasItChecked) {
  const std::set<std::string> checked = OpsWithGradientChecks();
  // gradients_test.cc has the ops on refs. The others have a gradient that is no derivative, on
  // purpose: they pass none on, or pass it straight through.
  const Recipe exempt{.ops = {"Ref@(Identity|Merge|Switch)", "@(Prevent|Stop)Gradient", "*Bincount",
                              "Bitcast", "CTC*Decoder", "*NonMaxSuppression*", "DecodeCSV",
                              "Dequantize", "FakeQuant*", "QuantizeV2", "LinSpace", "ListDiff",
                              "LookupTableFind*", "DrawBoundingBoxes*", "EditDistance",
                              "ExtractGlimpse*", "LoadAndRemapMatrix", "SdcaOptimizer*",
                              "TensorMapStackKeys", "Parse*Example*", "?(Ragged)Range",
                              // random_test.cc has those that keep a sample's quantile.
                              "*RandomGamma*", "*ParameterizedTruncatedNormal", "*RandomPoisson*",
                              "*RandomBinomial", "*SampleDistortedBoundingBox*"}};
  for (const auto& [name, op] : StandardOps()) {
    const Signature& signature = op.signature;
    if (!op.has_gradient || exempt.Serves(name)) continue;
    if (!MayHoldFloats(signature, signature.inputs)) continue;
    if (!MayHoldFloats(signature, signature.outputs)) continue;
    EXPECT_TRUE(checked.contains(name)) << name << " needs a line with an input marked @";
  }
}

TEST(EveryOp, HasASummary) {
  for (const auto& [name, op] : StandardOps()) EXPECT_TRUE(op.summary.ends_with('.')) << name;
}

}  // namespace
}  // namespace opdock::testing

int main(int argc, char** argv) try {
  ::testing::InitGoogleMock(&argc, argv);
  opdock::testing::SelectBackends({argv + 1, argv + argc});
  opdock::testing::Backends();
  opdock::testing::RegisterLines();
  return RUN_ALL_TESTS();
} catch (const opdock::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
