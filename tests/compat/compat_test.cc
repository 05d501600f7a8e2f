// What users wrote or stored with a release works with today's build.

#include <set>
#include <sstream>

#include "support/support.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* kRelease = OPDOCK_SOURCE_DIR "/tests/compat/v0.1";

std::set<std::string> LinesOf(const std::string& text) {
  std::set<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.insert(line);
  return lines;
}

// The lines of the release's list that `today` lacks.
std::vector<std::string> Missing(const char* list, const std::set<std::string>& today) {
  const std::set<std::string> promised = LinesOf(ReadFile(fs::path(kRelease) / list));
  EXPECT_GT(promised.size(), 10) << list;
  std::vector<std::string> missing;
  std::ranges::set_difference(promised, today, std::back_inserter(missing));
  return missing;
}

TEST(Release01, ProgramsRunOnItsConfigAndCheckpoints) {
  const TempFolder folder;
  fs::copy(kRelease, folder.path(), fs::copy_options::recursive);
  fs::copy(OPDOCK_BUILD_DIR "/tests/plugins/tagger-ONE.so", folder.path() / "tagger.so");
  const ProcessResult cpp =
      Shell(OPDOCK_BUILD_DIR "/tests/v0.1-client-cpp " + folder.path().string());
  EXPECT_EQ(cpp.status, 0);
  EXPECT_THAT(cpp.output, HasSubstr("step 200: 20\n"));
  const ProcessResult c = Shell("OPDOCK_CONFIG=" + (folder.path() / "config.toml").string() +
                                " " OPDOCK_BUILD_DIR "/tests/v0.1-client-c");
  EXPECT_EQ(c.status, 0) << c.output;
}

TEST(Release01, ItsCommandsTakeItsFlags) {
  for (const std::string& line : LinesOf(ReadFile(fs::path(kRelease) / "flags.txt"))) {
    const size_t colon = line.find(':');
    const ProcessResult help = Shell(OPDOCK_BUILD_DIR "/bin/" + line.substr(0, colon) + " --help");
    EXPECT_THAT(help.output, HasSubstr(line.substr(0, colon) + " [OPTIONS]"));
    std::istringstream flags(line.substr(colon + 1));
    for (std::string flag; flags >> flag;) EXPECT_THAT(help.output, HasSubstr(flag + " "));
  }
}

TEST(Release01, ItsOpsAreDefined) {
  std::set<std::string> ops;
  for (const OpInfo& op : Portable().Ops()) ops.insert(op.signature.name);
  EXPECT_THAT(Missing("ops.txt", ops), IsEmpty());
}

}  // namespace
}  // namespace opdock::testing
