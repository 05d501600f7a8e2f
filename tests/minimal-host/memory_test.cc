// Seeded lifetimes and sizes, for the two allocators.

#include <gtest/gtest.h>

#include <random>

#include "memory/arena.h"

namespace opdock::internal {

TEST(Arena, TensorsThatLiveTogetherDoNotOverlap) {
  std::mt19937 random(1);
  // Small sizes get shelves, and large ones the tight layout.
  for (const size_t largest : {size_t{300}, size_t{30} << 20U}) {
    std::vector<Arena::Lifetime> lifetimes;
    size_t total = 0;
    for (int time = 0; time < 200; ++time) {
      lifetimes.push_back({random() % largest, time, time + static_cast<int>(random() % 6)});
      total += lifetimes.back().bytes;
    }
    const Arena arena(lifetimes);
    EXPECT_LT(arena.bytes(), total / 5);
    for (int a = 0; a < std::ssize(lifetimes); ++a) {
      EXPECT_LE(arena.offset(a) + lifetimes[a].bytes, arena.bytes());
      for (int b = a + 1; b < std::ssize(lifetimes) && lifetimes[b].first <= lifetimes[a].last;
           ++b) {
        EXPECT_TRUE(arena.offset(a) + lifetimes[a].bytes <= arena.offset(b) ||
                    arena.offset(b) + lifetimes[b].bytes <= arena.offset(a));
      }
    }
  }
}

TEST(HugePageHeap, FreeingABlockLeavesItsNeighboursWhole) {
  std::mt19937 random(1);
  HugePageHeap heap;
  std::vector<std::span<unsigned char>> blocks(40);
  for (int round = 0; round < 300; ++round) {
    const auto mark = static_cast<unsigned char>(random() % blocks.size());
    std::span<unsigned char>& block = blocks[mark];
    if (!block.empty()) {
      ASSERT_TRUE(block.front() == mark + 1 && block[block.size() / 2] == mark + 1 &&
                  block.back() == mark + 1);
      heap.Free(block.data(), block.size());
    }
    const size_t bytes = 100'000 + random() % 5'000'000;
    block = {static_cast<unsigned char*>(heap.Allocate(bytes)), bytes};
    block.front() = block[bytes / 2] = block.back() = mark + 1;
  }
}

}  // namespace opdock::internal
