// The process's place in an MPI job. MPI starts once in a process and cannot start again, so this
// alone is shared by all runtimes, and by all builds of the plugin.
#pragma once

#include <mpi.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace mpi {

// What a rank tells all others before a collective. The layout is the same in every build.
struct Intent {
  uint64_t fingerprint = 0;  // of all that the ranks must agree on; 0 if the rank is exiting
  int64_t amount = 0;        // what they need not agree on, such as a number of rows
  std::array<char, 112> description{};
};

// Plain data that is never freed, since MPI may still write to it after a collective was given up.
struct World {
  enum class State : int32_t { kIdle, kBusy, kBroken };

  // Joins the job, unless the process already has. Without a launcher the job has one rank.
  static World& Join();

  MPI_Comm communicator;  // our own, so that the program's messages never match ours
  int rank;
  int size;
  std::atomic<State> state;
  Intent* intents;  // one for each rank
  std::byte* staging;
  size_t staging_size;
};

// Throws after MPI_Finalize, when nearly every call of MPI would abort the process.
void RequireUnfinalized();

// Throws unless `code` is MPI_SUCCESS.
void CheckMpi(int code);

// Lets other processes run between two polls, and sleeps once a wait has grown long.
void Pause(int64_t polls);

}  // namespace mpi
