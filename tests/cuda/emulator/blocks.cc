// Runs a block's threads as fibers.
//
// It takes the most lopsided order that a GPU may: the last thread first, and each warp as far as
// it can get before the next starts. A missing barrier thus gives wrong numbers. Threads that
// disagree on a barrier or a shuffle end the program, as does a write past the block's shared
// memory.
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "emulator.h"
#include "kernels/grid.h"

namespace emulator {
namespace {

namespace context = boost::context;
using gpu::kThreads, gpu::kWarp;

enum class State : uint8_t { kDone, kAtBarrier, kAtShuffle };

struct Fiber {
  void Resume();
  void Suspend(State reason) {
    state = reason;
    scheduler = std::move(scheduler).resume();
  }

  context::fiber self;       // while it is suspended
  context::fiber scheduler;  // while it runs
  State state = State::kDone;
  double offered = 0, received = 0;
  int mask = 0;
};

// One block runs at a time, under the runtime's lock.
struct Block {
  std::array<Fiber, kThreads> fibers;
  Fiber* running = nullptr;
  const gpu::HostKernel* kernel = nullptr;
  const void* args = nullptr;
  gpu::Thread place{};
};

Block& TheBlock() {
  static Block* const kBlock = [] {
    auto* block = new Block;
    for (int index = 0; index < kThreads; ++index) {
      const auto serve = [block, index](context::fiber&& scheduler) -> context::fiber {
        Fiber& fiber = block->fibers[index];
        for (fiber.scheduler = std::move(scheduler);; fiber.Suspend(State::kDone)) {
          gpu::Thread thread = block->place;
          thread.index = index;
          block->kernel->run(block->args, thread);
        }
      };
      block->fibers[index].self = {std::allocator_arg, context::protected_fixedsize_stack(64 << 10),
                                   serve};
    }
    return block;
  }();
  return *kBlock;
}

void Fiber::Resume() {
  TheBlock().running = this;
  self = std::move(self).resume();
}

void Require(bool holds, const char* fault) {
  if (holds) return;
  std::fprintf(stderr, "The emulator stopped a kernel: %s.\n", fault);
  std::abort();
}

bool AllAgree(std::span<const Fiber> fibers) {
  return std::ranges::count(fibers, fibers[0].state, &Fiber::state) == std::ssize(fibers);
}

// Until it is done, or at a barrier.
void RunWarp(std::span<Fiber> warp) {
  do {
    for (int lane = kWarp; lane-- > 0;) warp[lane].Resume();
    Require(AllAgree(warp), "the threads of a warp have parted at a shuffle or a barrier");
    for (int lane = 0; lane < kWarp; ++lane)
      warp[lane].received = warp[lane ^ warp[lane].mask].offered;
  } while (warp[0].state == State::kAtShuffle);
}

}  // namespace

void RunGrid(const void* entry, const void* args, dim3 grid, size_t shared_bytes) {
  constexpr size_t kGuardBytes = 4096;
  static const std::vector<std::byte> kUntouched(kGuardBytes, std::byte{0xff});
  Block& block = TheBlock();
  block.kernel = static_cast<const gpu::HostKernel*>(entry);
  block.args = args;
  std::vector<std::byte> shared;
  for (int64_t i = int64_t{grid.x} * grid.y; i-- > 0;) {
    shared.assign(shared_bytes + kGuardBytes, std::byte{0xff});
    block.place = {0, i % grid.x, grid.x, i / grid.x, shared.data()};
    do {
      for (int first = kThreads - kWarp; first >= 0; first -= kWarp)
        RunWarp(std::span(block.fibers).subspan(first, kWarp));
      Require(AllAgree(block.fibers), "only some warps have reached a barrier");
    } while (block.fibers[0].state != State::kDone);
    Require(std::memcmp(kUntouched.data(), &shared[shared_bytes], kGuardBytes) == 0,
            "it has written past its shared memory");
  }
}

}  // namespace emulator

void gpu::Barrier() { emulator::TheBlock().running->Suspend(emulator::State::kAtBarrier); }

double gpu::ShuffleXor(double value, int mask) {
  emulator::Require(mask > 0 && mask < kWarp, "a shuffle reaches outside its warp");
  emulator::Fiber& fiber = *emulator::TheBlock().running;
  fiber.offered = value;
  fiber.mask = mask;
  fiber.Suspend(emulator::State::kAtShuffle);
  return fiber.received;
}
