// Which drafts a save may clear away, where locks do not reach from one machine to another.

#include <unistd.h>

#include "checkpoint/file_hooks.h"
#include "checkpoint/store.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;

class Drafts : public ::testing::Test {
 protected:
  // Learns how this process names its drafts: .opdock-HOST-MOUNT-PROCESS-RANDOM.draft.
  Drafts() {
    const FileHook hook(path, [&](const FileOperation& operation) {
      if (operation.path.extension() == ".draft") own_name = operation.path.filename();
      return kProceed;
    });
    store.Write(1);
  }

  // Whether a draft that nobody here has locked outlives a save.
  bool Survives(const std::string& name, std::chrono::hours age = {}) {
    const fs::path draft = folder.Write(name, "half of a checkpoint");
    fs::last_write_time(draft, fs::file_time_type::clock::now() - age);
    store.Write(2);
    return fs::remove(draft);
  }

  static constexpr size_t kHost = 8;
  static constexpr size_t kMount = kHost + 17;
  static constexpr size_t kProcess = kMount + 17;

  TempFolder folder;
  fs::path path = canonical(folder.path());
  Store store{Way::kV2, path};
  std::string own_name;
};

TEST_F(Drafts, OfThisMachineGoOnceTheirWriterHasLetGo) {
  EXPECT_FALSE(Survives(own_name));
  const std::string of_parent =
      own_name.substr(0, kProcess) + std::to_string(getppid()) + "-0.draft";
  EXPECT_EQ(Survives(of_parent), getppid() > 0);
}

TEST_F(Drafts, OfAnotherMachineOrMountStayForADay) {
  for (const size_t field : {kHost, kMount}) {
    const std::string name = std::string(own_name).replace(field, 16, 16, '0');
    EXPECT_TRUE(Survives(name));
    EXPECT_FALSE(Survives(name, std::chrono::hours(25)));
  }
  EXPECT_TRUE(Survives(".opdock-0123456789abcdef.draft", std::chrono::hours(23)));
  EXPECT_FALSE(Survives(".opdock-0123456789abcdef.draft", std::chrono::hours(25)));
}

}  // namespace
}  // namespace opdock::testing
