// Tells the job's output on which thread MPI ends.

#include <dlfcn.h>
#include <opdock/train.h>

#include <thread>

#include "support/support.h"

// The plugin calls this in place of MPI's own, through MPI's profiling interface.
// NOLINTNEXTLINE(readability-identifier-naming): the name is MPI's.
extern "C" [[gnu::visibility("default")]] int MPI_Finalize() {
  void* plugin = dlopen(OPDOCK_BUILD_DIR "/lib/opdock/mpi.so", RTLD_NOW);
  int is_main = 0;
  reinterpret_cast<int (*)(int*)>(dlsym(plugin, "MPI_Is_thread_main"))(&is_main);
  std::puts(is_main != 0 ? "MPI ends on its main thread" : "MPI ends on another thread");
  return reinterpret_cast<int (*)()>(dlsym(plugin, "PMPI_Finalize"))();
}

namespace opdock::testing {
namespace {

TEST(MainThread, NeedNotBeTheOneThatLoadsThePlugin) {
  int size = 0;
  std::thread([&] { size = train::Ranks(Runtime(train::ForLauncher(Config()))).size(); }).join();
  EXPECT_EQ(size, 2);
}

}  // namespace
}  // namespace opdock::testing
