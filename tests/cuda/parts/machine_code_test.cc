// What the compiler has made of the kernels, which is all of their speed that shows without a GPU.
#include <fstream>
#include <regex>

#include "support/support.h"

namespace opdock::testing {
namespace {

const std::filesystem::path kPtxFolder = OPDOCK_BUILD_DIR "/plugins/cuda/ptx";

// The text of each kernel in a file of PTX, whose mangled name holds `mark`.
std::vector<std::string> KernelsOf(const std::string& file, const std::string& mark) {
  std::vector<std::string> kernels;
  std::ifstream stream(kPtxFolder / (file + ".ptx"));
  bool is_wanted = false;
  for (std::string line; std::getline(stream, line);) {
    if (line.find(".entry ") != std::string::npos) {
      is_wanted = line.find(mark) != std::string::npos;
      if (is_wanted) kernels.emplace_back();
    }
    if (is_wanted) kernels.back() += line + "\n";
  }
  return kernels;
}

// The marks pick the builds for vectors of floats.
const std::vector<std::pair<std::string, std::string>> kHotKernels = {
    {"formula", "7FormulaIfLi4E"},  {"reduce", "6ReduceIfLi4E"}, {"rows", "7SoftmaxIfLi4E"},
    {"rows", "9LayerNormILi4E"},    {"pool", "7ForwardIfLi4E"},  {"pool", "8BackwardIfLi4E"},
    {"sort", "10SegmentSumIfLi4E"}, {"copy", "4CopyI5uint4E"},   {"copy", "6PiecesI5uint4E"},
    {"copy", "6GatherI5uint4E"},    {"dense_update", "AdamEffE"}};

TEST(MachineCode, HotKernelsLoadSixteenBytesAtOnce) {
  for (const auto& [file, mark] : kHotKernels) {
    const std::vector<std::string> kernels = KernelsOf(file, mark);
    EXPECT_FALSE(kernels.empty()) << mark;
    for (const std::string& kernel : kernels)
      EXPECT_THAT(kernel, ::testing::ContainsRegex(R"(ld(\.global)?(\.nc)?\.v4\.[fub]32)")) << mark;
  }
}

// With 64 registers, a multiprocessor holds four blocks. A reduction has four times the loads in
// flight, and may take more. A stack would mean that an array did not fit into registers.
TEST(MachineCode, HotKernelsNeitherSpillNorCrowdAnH100) {
  const std::regex properties(
      R"(properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores[^\n]*\n[^\n]*Used (\d+) registers)");
  std::map<std::string, std::string> reports;
  for (const auto& [file, mark] : kHotKernels) {
    std::string& report = reports[file];
    if (report.empty()) {
      report = Shell(OPDOCK_PTXAS " -v -arch=sm_90 -o /dev/null " + (kPtxFolder / file).string() +
                     ".ptx")
                   .output;
    }
    int found = 0;
    for (std::sregex_iterator match(report.begin(), report.end(), properties), end; match != end;
         ++match) {
      EXPECT_EQ(match->str(3), "0") << match->str(1);
      if (match->str(1).find(mark) == std::string::npos) continue;
      ++found;
      std::cout << mark << ": " << match->str(4) << " registers\n";
      EXPECT_EQ(match->str(2), "0") << mark;
      EXPECT_LE(std::stoi(match->str(4)), file == "reduce" ? 96 : 64) << mark;
    }
    EXPECT_GT(found, 0) << mark << " is not in:\n" << report;
  }
}

}  // namespace
}  // namespace opdock::testing
