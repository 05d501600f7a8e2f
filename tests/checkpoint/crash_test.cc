// Saves that fail, lose power, are killed or meet others. Each test prints how many cases it tried.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <random>
#include <thread>

#include "checkpoint/power_cut.h"
#include "checkpoint/store.h"

namespace opdock::testing {
namespace {

using ::testing::AnyOf;
using ::testing::HasSubstr;
using ::testing::PrintToString;

int Proceed(const FileOperation& /*operation*/) { return kProceed; }

class Crashes : public ::testing::TestWithParam<Way> {
 protected:
  // Version 0 is an empty folder.
  void StartAt(int version) {
    const FileHook no_flushes(path, Proceed);
    EmptyFolder(path);
    if (version > 0) store.Write(version);
  }

  // The program starts again, finds a whole version, and goes on saving.
  void ExpectRecovery(int old_version, int new_version) {
    const FileHook no_flushes(path, Proceed);
    const int found = store.Read();
    EXPECT_THAT(found, AnyOf(old_version, new_version)) << PrintToString(NamesIn(path));
    if (found != new_version) store.Write(new_version);
    store.Write(new_version + 1);
    EXPECT_EQ(store.Read(), new_version + 1);
    EXPECT_EQ(NamesButUnmarked(), store.FilesOf(new_version + 1));
  }

  // A saver resumes from a whole checkpoint that a dead one had not listed, but never deletes it.
  std::set<std::string> NamesButUnmarked() const {
    std::set<std::string> names = NamesIn(path);
    if (GetParam() != Way::kSaver) return names;
    const std::string list = ReadFile(path / "checkpoint");
    std::erase_if(names, [&](const std::filesystem::path& name) {
      return list.find("paths: \"" + name.stem().string() + "\"\n") != std::string::npos;
    });
    return names;
  }

  static void Report(size_t count, const char* what) {
    std::printf("%s: %zu %s\n", PrintToString(GetParam()).c_str(), count, what);
  }

  TempFolder folder;
  std::filesystem::path path = canonical(folder.path());
  Store store{GetParam(), path};
  CapturedLog log;
};

INSTANTIATE_TEST_SUITE_P(, Crashes, ::testing::Values(Way::kV2, Way::kV1, Way::kMerge, Way::kSaver),
                         ::testing::PrintToStringParamName());

TEST_P(Crashes, AFaultAtEachOperation) {
  struct Fault {
    int first;  // the verdict on one operation
    int later;  // and on all after it
  };
  size_t count = 0;
  for (const int old_version : {0, 1}) {
    for (const Fault fault : {Fault{ENOSPC, kProceed}, Fault{EIO, kProceed}, Fault{EIO, EIO},
                              Fault{kShortWrite, kProceed}, Fault{kShortWrite, ENOSPC}}) {
      for (int target = 0; !HasFailure(); ++target, ++count) {
        StartAt(old_version);
        int seen = 0;
        std::string failure;
        try {
          const FileHook hook(path, [&](const FileOperation& operation) {
            if (seen > target) return fault.later;
            if (fault.first == kShortWrite && operation.name != "write") return kProceed;
            return seen++ == target ? fault.first : kProceed;
          });
          store.Write(2);
        } catch (const Error& error) {
          failure = error.what();
          EXPECT_THAT(failure, HasSubstr(path));
          EXPECT_FALSE(fault.first == kShortWrite && fault.later == kProceed) << failure;
        }
        if (seen <= target) {
          EXPECT_GT(seen, 0);
          break;
        }
        SCOPED_TRACE("operation " + std::to_string(target) + ": " + failure);
        ExpectRecovery(failure.empty() ? 2 : old_version, 2);
      }
    }
  }
  Report(count, "faults");
}

TEST_P(Crashes, AFolderThatCannotBeFlushedIsNoFault) {
  StartAt(1);
  const FileHook hook(path, [](const FileOperation& operation) {
    return operation.name == "flush" && is_directory(operation.path) ? EINVAL : kProceed;
  });
  store.Write(2);
  EXPECT_EQ(store.Read(), 2);
}

TEST_P(Crashes, AnInterruptedCallIsMadeAgain) {
  StartAt(1);
  bool interrupts = false;
  const FileHook hook(path, [&](const FileOperation& operation) {
    const std::set<std::string_view> slow = {"open", "read", "write", "flush"};
    if (!slow.contains(operation.name)) return kProceed;
    interrupts = !interrupts;
    return interrupts ? EINTR : kProceed;
  });
  store.Write(2);
  EXPECT_EQ(store.Read(), 2);
}

TEST_P(Crashes, APowerCutAtEachOperation) {
  size_t count = 0;
  for (const auto& [old_version, has_links] : {std::pair(0, true), {1, true}, {1, false}}) {
    StartAt(old_version);
    PowerCut disk(path);
    std::set<PowerCut::Image> images;
    {
      const FileHook hook(path, [&, links = has_links](const FileOperation& operation) {
        images.merge(disk.Images());
        disk.Observe(operation);
        return operation.name == "link" && !links ? EPERM : kProceed;
      });
      store.Write(2);
    }
    const std::set<PowerCut::Image> after_return = disk.Images();
    images.insert(after_return.begin(), after_return.end());
    for (const PowerCut::Image& image : images) {
      EmptyFolder(path);
      for (const auto& [name, content] : image) folder.Write(name, content);
      ExpectRecovery(after_return.contains(image) ? 2 : old_version, 2);
      ASSERT_FALSE(HasFailure()) << PrintToString(image);
    }
    count += images.size();
  }
  Report(count, "states of the disk");
}

// Each writer starts from what the last one left. Most skip their flushes, so that kills
// land between the other operations too.
TEST_P(Crashes, KillsAtRandomMoments) {
  constexpr int kKills = 250;
  void* memory =
      mmap(nullptr, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  std::atomic<int>& finished = *new (memory) std::atomic<int>(1);
  StartAt(1);
  std::mt19937 random(1);
  size_t untidy = 0;
  for (int kill_number = 0; kill_number < kKills; ++kill_number) {
    const int first = finished;
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      [&]() noexcept {
        std::optional<FileHook> no_flushes;
        if (kill_number % 5 != 0) no_flushes.emplace(path, Proceed);
        for (;; ++finished) store.Write(finished + 1);
      }();
    }
    int status = 0;
    // A child takes a while to start, so most get to finish one save before the clock runs.
    while (kill_number % 4 != 0 && finished == first) {
      ASSERT_EQ(waitpid(child, &status, WNOHANG), 0);
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 4000));
    kill(child, SIGKILL);
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(WTERMSIG(status), SIGKILL);
    const int found = store.Read();
    ASSERT_THAT(found, AnyOf(finished.load(), finished + 1));
    untidy += NamesButUnmarked() != store.FilesOf(found) ? 1 : 0;
    finished = found;
  }
  ExpectRecovery(finished, finished + 1);
  munmap(memory, sizeof(int));
  EXPECT_GT(untidy, 0);
  Report(untidy, "of 250 kills left files for the next save to clear");
}

TEST_P(Crashes, TwoWritersAndAReader) {
  StartAt(1);
  const auto write = [&](int writer) {
    Store own(GetParam(), path, writer);
    for (int version = 2 + writer; version < 62; version += 2) own.Write(version);
  };
  std::array writers = {std::async(std::launch::async, write, 0),
                        std::async(std::launch::async, write, 1)};
  size_t reads = 0;
  for (std::future<void>& writer : writers) {
    for (; writer.wait_for(std::chrono::microseconds(50)) != std::future_status::ready; ++reads) {
      ASSERT_GT(store.Read(), 0);
    }
    writer.get();
  }
  const int last = store.Read();
  EXPECT_THAT(last, AnyOf(60, 61));
  EXPECT_EQ(NamesIn(path), store.FilesOf(last));
  Report(reads, "restores during 60 saves");
}

TEST(Leftovers, DoNotHideWhatAnotherProgramSavesLater) {
  const TempFolder folder;
  const TempFolder other;
  Store store(Way::kV2, canonical(folder.path()));
  store.Write(1);
  {
    const FileHook hook(canonical(folder.path()), [](const FileOperation& operation) {
      return operation.name == "unlink" ? EIO : kProceed;
    });
    store.Write(2);
  }
  ASSERT_NE(NamesIn(folder.path()), store.FilesOf(2));
  Store(Way::kV2, other.path()).Write(3);
  for (const std::string& name : NamesIn(other.path()))
    rename(other.path() / name, folder.path() / name);
  EXPECT_EQ(store.Read(), 3);
}

TEST(FolderLock, HonoursTheDeadline) {
  const TempFolder folder;
  const int descriptor = open(folder.path().c_str(), O_RDONLY | O_CLOEXEC);
  ASSERT_EQ(flock(descriptor, LOCK_EX), 0);
  const Scope scope(Portable());
  const Operation save = ops::Save(scope, (folder.path() / "model").string(), {"w"}, {1});
  EXPECT_TRUE(Fails(Code::kDeadlineExceeded, {}, [&] {
    Session(scope.graph()).Run({}, {}, {save}, {.timeout = std::chrono::milliseconds(20)});
  }));
  close(descriptor);
  EXPECT_TRUE(NamesIn(folder.path()).empty());
}

}  // namespace
}  // namespace opdock::testing
