// Starts jobs with mpirun: the tests in rank/, and the demo.

#include <set>

#include "support/support.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kMemory = "vader";
constexpr const char* kTcp = "tcp";
constexpr int kTimedOut = 124;

class Jobs : public ::testing::Test {
 protected:
  // Ranks talk only over shared memory or loopback. Open MPI does not free all that it allocates.
  ProcessResult Launch(int ranks, const std::string& transport, const std::string& command) const {
    return Shell("cd '" + folder.path().string() +
                 "' && ASAN_OPTIONS=detect_leaks=0 timeout 120 '" MPIEXEC
                 "' --allow-run-as-root --oversubscribe --host localhost --mca pml ob1"
                 " --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo"
                 " --mca odls_base_sigkill_timeout 0 --mca btl self," +
                 transport + " -n " + std::to_string(ranks) + " " + command + " </dev/null");
  }
  ProcessResult RunTests(int ranks, const std::string& transport, const std::string& filter) const {
    return Launch(ranks, transport,
                  "'" RANK_TESTS "' --gtest_color=no --gtest_filter='" + filter + "'");
  }
  void ExpectPass(int ranks, const std::string& transport, const std::string& filter) const {
    const ProcessResult job = RunTests(ranks, transport, filter);
    EXPECT_EQ(job.status, 0) << job.output;
    EXPECT_THAT(job.output, HasSubstr("OK ]"));
  }
  std::set<std::string> Saved() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder.path() / "run")) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  TempFolder folder;
};

TEST_F(Jobs, RunThreeRanksOverSharedMemory) { ExpectPass(3, kMemory, "Collectives.*:Training.*"); }

TEST_F(Jobs, RunFourRanksOverTcp) { ExpectPass(4, kTcp, "Collectives.*:Training.*"); }

TEST_F(Jobs, EndWhenARankDiesAndResumeWithAnotherSize) {
  ExpectPass(3, kMemory, "Training.Follows*");
  const ProcessResult job = RunTests(4, kMemory, "Death.*");
  EXPECT_NE(job.status, 0);
  EXPECT_NE(job.status, kTimedOut);
  ExpectPass(2, kMemory, "Training.Follows*");
  EXPECT_THAT(Saved(), ElementsAre("checkpoint", "ckpt-20.data-00000-of-00002",
                                   "ckpt-20.data-00001-of-00002", "ckpt-20.index"));
  ExpectPass(1, kMemory, "Training.Follows*");
  EXPECT_THAT(Saved(), ElementsAre("checkpoint", "ckpt-30.data-00000-of-00001", "ckpt-30.index"));
}

TEST_F(Jobs, EndWithAnErrorInsteadOfHanging) {
  for (const std::string test : {"Endings.Deadline", "Endings.Close", "Endings.EarlyExit"}) {
    const ProcessResult job = RunTests(2, kMemory, test);
    EXPECT_THAT(job.output, HasSubstr("OK ] " + test));
    EXPECT_NE(job.status, 0);
    EXPECT_NE(job.status, kTimedOut);
  }
}

TEST_F(Jobs, OutliveTheProgramsOwnFinalize) { ExpectPass(2, kMemory, "Endings.Finalize"); }

TEST_F(Jobs, FinalizeOnTheThreadThatInitialized) {
  const ProcessResult job = RunTests(2, kMemory, "MainThread.*");
  EXPECT_EQ(job.status, 0) << job.output;
  EXPECT_THAT(job.output, HasSubstr("MPI ends on its main thread"));
  EXPECT_THAT(job.output, Not(HasSubstr("MPI ends on another thread")));
}

TEST_F(Jobs, TrainTheDemoAsOneRankDoes) {
  const auto accuracy = [&](int ranks) {
    const ProcessResult job =
        Launch(ranks, kMemory,
               "'" OPDOCK_BUILD_DIR "/bin/fashion-mnist' --steps 20 --checkpoint " +
                   std::to_string(ranks));
    EXPECT_EQ(job.status, 0) << job.output;
    return std::stod(job.output.substr(job.output.rfind("steps: ") + 7));
  };
  EXPECT_NEAR(accuracy(2), accuracy(1), 0.1);
}

}  // namespace
}  // namespace opdock::testing
