// libtensorflow.so.2 as a file, and within the life of a real process.

#include <iterator>

#include <set>
#include <sstream>

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kLibrary = OPDOCK_BUILD_DIR "/lib/libtensorflow.so.2";

ProcessResult Play(const std::string& scenario, const std::string& environment = "") {
  return Shell(environment + " " OPDOCK_BUILD_DIR "/tests/tf-process " + kLibrary + " " + scenario);
}

std::set<std::string> WordsOf(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

// Programs are linked against these, so lines may be added to the list, but never removed.
TEST(LibTensorFlow, ExportsTheListedSymbols) {
  EXPECT_EQ(WordsOf(Shell(std::string("nm -D --defined-only -j ") + kLibrary + " | grep @").output),
            WordsOf(ReadFile(OPDOCK_SOURCE_DIR "/tests/frontends/tf_symbols.txt")));
  EXPECT_THAT(Shell(std::string("readelf -d ") + kLibrary).output,
              HasSubstr("[libtensorflow.so.2]"));
}

TEST(LibTensorFlow, PkgConfigFindsItsHeaders) {
  const ProcessResult result =
      Shell("export PKG_CONFIG_PATH=" OPDOCK_BUILD_DIR
            "/lib/pkgconfig; cc -std=c99 -pedantic-errors "
            "-fsyntax-only $(pkg-config --cflags tensorflow) " OPDOCK_SOURCE_DIR
            "/frontends/tf-c-api/include/tensorflow/c/c_api_experimental.h && "
            "ls $(pkg-config --variable=libdir tensorflow)/libtensorflow.so");
  EXPECT_EQ(result.status, 0) << result.output;
}

TEST(LibTensorFlow, SurvivesExitDlcloseAndFork) {
  for (const char* scenario : {"exit", "dlclose", "fork"}) {
    // ThreadSanitizer would otherwise end a child that starts threads.
    const ProcessResult result = Play(scenario, "TSAN_OPTIONS=\"$TSAN_OPTIONS die_after_fork=0\"");
    EXPECT_EQ(result.status, 0) << scenario << ": " << result.output;
  }
}

TEST(LibTensorFlow, HonoursTensorFlowsEnvironment) {
  const std::string output =
      Play("report", "TF_CPP_MIN_LOG_LEVEL=0 TF_NUM_INTRAOP_THREADS=3").output;
  EXPECT_THAT(output, HasSubstr("heard: field gpu_options"));
  EXPECT_THAT(output, ContainsRegex("\"threads\": *3"));
  EXPECT_THAT(Play("report", "TF_CPP_MIN_LOG_LEVEL=1").output,
              ::testing::AllOf(HasSubstr("threads"), Not(HasSubstr("gpu_options"))));
}

TEST(LibTensorFlow, TheConfigFileWinsOverTheEnvironment) {
  const TempFolder folder;
  const std::string config = folder.Write("opdock.toml", "threads = 5");
  const std::string output =
      Play("report", "TF_NUM_INTRAOP_THREADS=3 OPDOCK_CONFIG=" + config).output;
  EXPECT_THAT(output, ContainsRegex("\"threads\": *5"));
  EXPECT_THAT(output, HasSubstr("TF_NUM_INTRAOP_THREADS is ignored"));
}

}  // namespace
}  // namespace opdock::testing
