#include "world.h"

#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <opdock/plugin/error.hpp>
#include <thread>

namespace mpi {
namespace {

// Builds of the plugin share no symbol. The World hangs on MPI_COMM_SELF as an attribute, and that
// communicator's name gives the attribute's key. The number is the version of World's layout.
constexpr std::string_view kNamePrefix = "opdock-1:";

World* FindWorld() {
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  CheckMpi(MPI_Comm_get_name(MPI_COMM_SELF, name.data(), &length));
  if (!std::string_view(name.data()).starts_with(kNamePrefix)) return nullptr;
  int key = MPI_KEYVAL_INVALID;
  std::from_chars(name.data() + kNamePrefix.size(), name.data() + length, key);
  World* world = nullptr;
  int is_set = 0;
  CheckMpi(MPI_Comm_get_attr(MPI_COMM_SELF, key, static_cast<void*>(&world), &is_set));
  return world;
}

World* MakeWorld() {
  auto* world = new World{};
  CheckMpi(MPI_Comm_dup(MPI_COMM_WORLD, &world->communicator));
  CheckMpi(MPI_Comm_set_errhandler(world->communicator, MPI_ERRORS_RETURN));
  CheckMpi(MPI_Comm_rank(world->communicator, &world->rank));
  CheckMpi(MPI_Comm_size(world->communicator, &world->size));
  world->intents = new Intent[world->size];
  int key = MPI_KEYVAL_INVALID;
  CheckMpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, nullptr));
  CheckMpi(MPI_Comm_set_attr(MPI_COMM_SELF, key, world));
  CheckMpi(MPI_Comm_set_name(MPI_COMM_SELF, od::Text(kNamePrefix, key).c_str()));
  return world;
}

// Meets the other ranks once more. One that is in a collective learns that it would wait in vain.
bool AllAreExiting(World& world) {
  auto idle = World::State::kIdle;
  if (!world.state.compare_exchange_strong(idle, World::State::kBroken)) return false;
  world.intents[world.rank] = {};
  MPI_Request request = MPI_REQUEST_NULL;
  int code = MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, world.intents, sizeof(Intent), MPI_BYTE,
                            world.communicator, &request);
  int is_done = 0;
  for (int64_t polls = 0; code == MPI_SUCCESS && is_done == 0; Pause(++polls)) {
    code = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  }
  for (int rank = 0; rank < world.size; ++rank) {
    if (world.intents[rank].fingerprint != 0) return false;
  }
  return code == MPI_SUCCESS;
}

// MPI must end on the thread that started it. But any thread may load the plugin and then end, and
// any may call exit, so a thread of our own does both, and sleeps in between.
class MainThread {
 public:
  // Returns once MPI has started, or has failed to.
  MainThread() {
    std::future<void> started = started_.get_future();
    thread_ = std::thread([this, exiting = exiting_.get_future()] {
      code_ = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level_);
      started_.set_value();
      exiting.wait();
      MPI_Finalize();
    });
    started.wait();
  }

  int level() const {
    CheckMpi(code_);
    return level_;
  }
  void Finalize() {
    exiting_.set_value();
    thread_.join();
  }

 private:
  int code_ = MPI_SUCCESS;
  int level_ = MPI_THREAD_SINGLE;
  std::promise<void> started_;
  std::promise<void> exiting_;
  std::thread thread_;
};

struct Membership {
  World* world;
  MainThread* main_thread;
  pid_t process;  // a forked child is no member
};

// MPI_Finalize waits for all ranks. A rank that fails exits without it, which makes the launcher
// end the job.
void Leave(int status, void* opaque) {
  const Membership& member = *static_cast<Membership*>(opaque);
  int is_finalized = 0;
  if (status != 0 || getpid() != member.process) return;
  MPI_Finalized(&is_finalized);
  if (is_finalized == 0 && AllAreExiting(*member.world)) member.main_thread->Finalize();
}

World* Start() {
  RequireUnfinalized();
  int is_started = 0;
  MPI_Initialized(&is_started);
  int level = MPI_THREAD_SINGLE;
  MainThread* main_thread = nullptr;  // never freed: it may still sleep when the process ends
  if (is_started != 0) {
    CheckMpi(MPI_Query_thread(&level));
  } else {
    main_thread = new MainThread();
    level = main_thread->level();
  }
  if (level < MPI_THREAD_SERIALIZED) {
    od::Fail(OD_UNAVAILABLE, "any thread may run a collective, so start MPI with MPI_Init_thread ",
             "and at least MPI_THREAD_SERIALIZED");
  }
  World* world = FindWorld();
  if (world == nullptr) world = MakeWorld();
  // A program that started MPI also ends it.
  if (is_started == 0) on_exit(Leave, new Membership{world, main_thread, getpid()});
  return world;
}

}  // namespace

World& World::Join() {
  static World* const kWorld = Start();
  return *kWorld;
}

void RequireUnfinalized() {
  int is_finalized = 0;
  MPI_Finalized(&is_finalized);
  if (is_finalized != 0) od::Fail(OD_UNAVAILABLE, "the program has already called MPI_Finalize");
}

void CheckMpi(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  od::Fail(OD_UNAVAILABLE, "MPI failed: ", text.data());
}

void Pause(int64_t polls) {
  constexpr int64_t kEagerPolls = 20'000;  // some ten milliseconds
  if (polls < kEagerPolls) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace mpi
