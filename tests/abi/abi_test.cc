// Holds today's header and host to ABI 1.0, whose header is frozen in v1.0/.

#include <sstream>

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string Here() { return OPDOCK_SOURCE_DIR "/tests/abi/"; }
std::string Program() { return OPDOCK_BUILD_DIR "/bin/opdock"; }
std::string Frozen() { return Here() + "v1.0"; }
std::string Current() { return OPDOCK_SOURCE_DIR "/plugin-api/include"; }

std::string Do(const TempFolder& folder, const std::string& command) {
  const ProcessResult result = Shell("cd " + folder.path().string() + " && " + command);
  EXPECT_EQ(result.status, 0) << command << "\n" << result.output;
  return result.output;
}

std::string LayoutOf(const std::string& include_folder) {
  return Do(TempFolder(),
            "g++ -I" + include_folder + " " + Here() + "programs/layout.cc && ./a.out");
}

// The facts of ABI 1.0 that do not hold for this header.
std::vector<std::string> BrokenFacts(const std::string& include_folder) {
  static const std::string kFacts = LayoutOf(Frozen());
  const std::string layout = "\n" + LayoutOf(include_folder);
  std::vector<std::string> broken;
  std::istringstream facts(kFacts);
  for (std::string fact; std::getline(facts, fact);) {
    if (layout.find("\n" + fact + "\n") == std::string::npos) broken.push_back(fact);
  }
  return broken;
}

std::vector<std::string> BrokenByEdits(
    const std::vector<std::pair<std::string, std::string>>& replacements) {
  std::string header = ReadFile(Frozen() + "/opdock/plugin.h");
  for (const auto& [before, after] : replacements) {
    header.replace(header.find(before), before.size(), after);
  }
  const TempFolder folder;
  std::filesystem::create_directory(folder.path() / "opdock");
  folder.Write("opdock/plugin.h", header);
  return BrokenFacts(folder.path());
}

TEST(Layout, IsThatOfTheFrozenHeader) { EXPECT_THAT(BrokenFacts(Current()), IsEmpty()); }

TEST(Layout, MayGrowAtTheEnd) {
  EXPECT_THAT(BrokenByEdits({{"} od_host;", "void (*novelty)(void); } od_host;"},
                             {"OD_UINT64 = 23", "OD_UINT64 = 23, OD_FLOAT8 = 24"}}),
              IsEmpty());
}

TEST(Layout, MayNotChangeOtherwise) {
  const std::vector<std::string> broken =
      BrokenByEdits({{"(*record_type)", "(*swapped)"},
                     {"(*record_name)", "(*record_type)"},
                     {"(*swapped)", "(*record_name)"},
                     {"int64_t count, int64_t grain", "int32_t count, int64_t grain"},
                     {"} od_edge;", "int32_t more; } od_edge;"},
                     {"OD_BOOL = 10", "OD_BOOL = 30"}});
  for (const char* fact :
       {"od_host.record_type", "od_host.parallel_for", "od_edge has", "OD_BOOL"}) {
    EXPECT_THAT(broken, Contains(HasSubstr(fact)));
  }
}

void ExpectCubes(const TempFolder& folder, const std::string& op) {
  const std::string library = folder.path() / "cube.so";
  const Runtime runtime({.plugins = {{"cube", library}}});
  EXPECT_TRUE(Same(RunOp(op, {Tensor::Of<float>({3}, {1, -2, 3})}, {}, runtime)[0],
                   Tensor::Of<float>({3}, {1, -8, 27})));
  EXPECT_THAT(Do(folder, Program() + " conform cube.so"), HasSubstr("2 passed, 0 failed"));
}

TEST(Plugins, InCAgainstTheFrozenHeader) {
  for (const char* compiler : {"gcc", "clang-19"}) {
    const TempFolder folder;
    Do(folder, compiler + (" -std=c99 -O2 -shared -fPIC -o cube.so -I" + Frozen()) +
                   " " OPDOCK_SOURCE_DIR "/tests/plugins/plain_c.c");
    ExpectCubes(folder, "Cube");
  }
}

TEST(Plugins, InCppFromClang) {
  const TempFolder folder;
  Do(folder, Program() + " new-plugin own own && clang++-19 -std=c++20 -shared -fPIC " +
                 "-fvisibility=hidden -o cube.so own/plugin.cc -I" + Current());
  ExpectCubes(folder, "OwnCube");
}

TEST(Plugins, InRust) {
  const TempFolder folder;
  Do(folder, "rustc --edition 2021 --crate-type cdylib -O -C panic=abort -o cube.so " + Here() +
                 "programs/cube.rs");
  ExpectCubes(folder, "Cube");
}

}  // namespace
}  // namespace opdock::testing
