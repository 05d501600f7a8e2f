// Runs each example as a process, at a small size.
#include <opdock/train/saver.h>

#include "support/support.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;

std::string Command(const std::string& line) { return "'" OPDOCK_BUILD_DIR "'/bin/" + line; }
std::string Quoted(const fs::path& path) { return "'" + path.string() + "'"; }

std::string Succeed(const std::string& command) {
  const ProcessResult result = Shell(command);
  EXPECT_EQ(result.status, 0) << result.output;
  return result.output;
}

// The number after the first colon that follows `label`.
double Figure(const std::string& output, const std::string& label) {
  return std::stod(output.substr(output.find(':', output.find(label)) + 1));
}

std::string Demo(const TempFolder& folder, int64_t steps) {
  return Command("fashion-mnist --steps " + std::to_string(steps) + " --checkpoint " +
                 Quoted(folder.path()));
}

TEST(Demo, LearnsAndResumesToTheSameBits) {
  const TempFolder straight;
  const std::string output = Succeed(Demo(straight, 150));
  EXPECT_GT(Figure(output, "Test accuracy"), 75) << output;
  EXPECT_THAT(output, HasSubstr("images/s"));

  const TempFolder resumed;
  Succeed(Demo(resumed, 37));
  EXPECT_THAT(Succeed(Demo(resumed, 150)), HasSubstr("ckpt-37"));
  for (const char* name : {"ckpt-150.index", "ckpt-150.data-00000-of-00001"}) {
    const std::string bytes = ReadFile(straight.path() / name);
    EXPECT_FALSE(bytes.empty());
    EXPECT_TRUE(ReadFile(resumed.path() / name) == bytes) << name;
  }
}

TEST(Demo, SavesWhenInterrupted) {
  const TempFolder folder;
  const std::string log = Quoted(folder.Write("log", ""));
  const std::string output = Succeed(
      "(" + Demo(folder, 1000000) + " >" + log + " & while kill -0 $! && ! grep -q Ctrl-C " + log +
      "; do sleep 0.1; done; kill -INT $!; wait $! && cat " + log + ")");
  EXPECT_THAT(output, HasSubstr("Stopped at step"));
  EXPECT_TRUE(train::LatestCheckpoint(folder.path()));
}

TEST(Demo, RunsOnThePortablePluginAlone) {
  const TempFolder folder;
  const std::string output =
      Succeed(Demo(folder, 30) + " --config " + Quoted(OPDOCK_SOURCE_DIR "/configs/portable.toml"));
  EXPECT_THAT(output, Not(HasSubstr("cpu-onednn")));
  EXPECT_GT(Figure(output, "Test accuracy"), 60) << output;
}

// The most frequent class holds 12% of the glosses.
TEST(TextClassifier, Learns) {
  const std::string output =
      Succeed(Command("text-classifier --glosses 20000 --steps 280 --buckets 65536"));
  EXPECT_GT(Figure(output, "Test accuracy"), 45) << output;
  EXPECT_GT(Figure(output, "zero"), 50) << output;
}

TEST(ParallelWorkers, Learn) {
  const std::string output =
      Succeed(Command("parallel-workers --glosses 20000 --steps 30 --workers 3"));
  EXPECT_GT(Figure(output, "Test accuracy"), 40) << output;
}

TEST(WordVectors, LearnAndCarryOverToANewVocabulary) {
  const TempFolder folder;
  const std::string output =
      Succeed(Command("word-vectors --glosses 20000 --passes 2 --out " + Quoted(folder.path())));
  EXPECT_EQ(Figure(output, "cold start"), 50) << output;
  EXPECT_GT(Figure(output, "warm start"), 55) << output;
  EXPECT_GT(Figure(output, "after training"), Figure(output, "warm start") + 1) << output;
}

TEST(Examples, ExplainMistakes) {
  const TempFolder folder;
  const std::string no_data = " --data " + Quoted(folder.path());
  const TempFolder damaged;
  damaged.Write("t10k-images-idx3-ubyte.gz", "not images");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"fashion-mnist" + no_data, "dataset-fashion-mnist"},
      {"fashion-mnist --data " + Quoted(damaged.path()), "no IDX file"},
      {"fashion-mnist --steps=-1", "whole number"},
      {"fashion-mnist --steps", "needs a value"},
      {"fashion-mnist --stpes 1", "--help"},
      {"text-classifier" + no_data, "wordnet-base"},
      {"word-vectors" + no_data, "wordnet-base"},
      {"parallel-workers --workers 0", "at least 1"},
  };
  for (const auto& [line, message] : cases) {
    const ProcessResult result = Shell(Command(line));
    EXPECT_NE(result.status, 0) << line;
    EXPECT_THAT(result.output, HasSubstr(message)) << line;
  }
  EXPECT_THAT(Succeed(Command("fashion-mnist --help")), HasSubstr("--checkpoint"));
}

}  // namespace
}  // namespace opdock::testing
