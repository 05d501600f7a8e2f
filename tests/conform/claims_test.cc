// `opdock conform` on a graph compiler, with one fault at a time.

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

ProcessResult ConformCompiler(const std::string& fault, const std::string& arguments = "") {
  return Shell(OPDOCK_BUILD_DIR "/bin/opdock conform " OPDOCK_BUILD_DIR
                                "/tests/plugins/compiler.so --option fault=" +
               fault + " " + arguments);
}

TEST(ConformClaims, PassesTheCompilerWithoutAFault) {
  const ProcessResult result = ConformCompiler("none");
  EXPECT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, HasSubstr("3 passed, 0 failed, 0 untested"));
}

struct ClaimFault {
  std::string fault;
  std::string op;       // of the case that is to find it
  std::string finding;  // a regular expression
};

void PrintTo(const ClaimFault& planted, std::ostream* out) { *out << planted.fault; }

class PlantedInAClaim : public ::testing::TestWithParam<ClaimFault> {};

TEST_P(PlantedInAClaim, IsCaught) {
  const auto& [fault, op, finding] = GetParam();
#ifdef OPDOCK_SANITIZED
  if (finding.starts_with("it leaks") || fault == "race" || fault == "dtype") {
    GTEST_SKIP() << "a sanitizer takes over the heap, and finds races itself";
  }
#endif
  const std::string device = fault == "race" ? " --option on_device=false" : "";
  const ProcessResult result = ConformCompiler(fault, "--case 'claims/" + op + "/graphs'" + device);
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.output, ContainsRegex(finding));
}

// The graph that is printed has shrunk to one node.
std::string Alone(const std::string& op) { return "\n    " + op + "\\([^$]*\\)\n"; }

INSTANTIATE_TEST_SUITE_P(, PlantedInAClaim,
                         ::testing::ValuesIn(std::vector<ClaimFault>{
                             {"dilation", "Conv2D", Alone("Conv2D")},
                             {"strides", "Conv2D", Alone("Conv2D")},
                             {"same-padding", "Conv2D", Alone("Conv2D")},
                             {"explicit-padding", "Conv2D", Alone("Conv2D")},
                             {"groups", "Conv2D", "of Conv2D has"},
                             {"average-padding", "AvgPool", Alone("AvgPool")},
                             {"max-padding", "MaxPool", Alone("MaxPool")},
                             {"transpose-a", "MatMul", Alone("MatMul")},
                             {"transpose-b", "MatMul", Alone("MatMul")},
                             {"tail", "MatMul", Alone("MatMul")},
                             {"bias-format", "BiasAdd", Alone("BiasAdd")},
                             {"broadcast", "Mul", Alone("(Mul|AddV2|Sub)")},
                             {"operand-order", "Sub", Alone("Sub")},
                             {"same-operand", "Mul", "elements differ"},
                             {"alpha", "LeakyRelu", Alone("LeakyRelu")},
                             {"no-ceiling", "Relu6", Alone("Relu6")},
                             {"overflow", "Softmax", Alone("Softmax")},
                             {"negative-axis", "Mean", Alone("Mean")},
                             {"keep-dims", "Mean", Alone("Mean")},
                             {"pad-side", "Pad", Alone("Pad")},
                             {"drops-nan", "Relu", "with a NaN in a feed"},
                             {"wraps", "Relu", "with a very large batch"},
                             {"dtype", "MatMul", "double"},
                             {"fetched-middle", "Relu", "=Relu.* fetch \\$0 \\$1\n"},
                             {"fan-out", "*", "=Relu.* fetch"},
                             {"second-output", "Relu", " fetch \\$0 \\$1\n"},
                             {"many-inputs", "long", "elements differ"},
                             {"writes-input", "Relu", "the kernel changes input 0"},
                             {"changes-weights", "MatMul", "`compile` changes a frozen input"},
                             {"overrun", "Relu", "past the end of output 0"},
                             {"aliasing", "Relu", "in run 2"},
                             {"accumulates", "MatMul", "in run 2"},
                             {"stale-input", "Relu", "in run 4"},
                             {"stale-weights", "MatMul", "after its variables changed"},
                             {"stale-shape", "Relu", "with two sizes exchanged"},
                             {"race", "Relu", "concurrent runs of one session disturb each other"},
                             {"device-leak", "Relu", "it leaks device memory"},
                             {"code-leak", "Relu", "it leaks device memory"},
                             {"heap-leak", "Relu", "it leaks about [0-9]+ bytes for each session"},
                             {"mapping-leak", "Relu", "it leaks about 4096 bytes of mappings"},
                             {"grows", "Relu", "it leaks about [0-9]+ bytes for each run"},
                             {"empty", "Relu", "crashes: Aborted"},
                             {"crash", "Relu", "crashes: Aborted"},
                             {"never-compiles", "Relu", "nothing of it was tested"},
                             {"declines", "Relu", "nothing of it was tested"}}),
                         [](const auto& test) {
                           std::string name = test.param.fault;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST(ConformClaims, AClaimerThatClaimsNothingDoesNotPass) {
  const ProcessResult result = ConformCompiler("claims-nothing");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.output, HasSubstr("none of its claims was tested"));
}

TEST(ConformClaims, AHangKeepsToTheTimeout) {
  EXPECT_THAT(ConformCompiler("hang-in-init", "--timeout 1").output,
              HasSubstr("no result after 1 s"));
  EXPECT_THAT(ConformCompiler("hang", "--timeout 2 --case claims/Relu/graphs").output,
              HasSubstr("graphs: hangs"));
}

}  // namespace
}  // namespace opdock::testing
