// WriteStrings appends to the block, and leaves the text that it replaces where it is. When the
// block is full, the text that is still in use moves to a new one. That has spare room in
// proportion to the cost of the move, which bounds both the average cost and the garbage.

#include "memory/strings.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace opdock::internal {
namespace {

constexpr size_t kUncountedBytes = 4096;
constexpr size_t kSparePerElement = 4;

// The deleter of a block that may have room left. The text is on the heap, which hands the same
// pages to the next run's block, where a buffer of its size would be mapped afresh.
struct Block {
  void operator()(const char* text) const { delete[] text; }

  std::shared_ptr<MemoryCharge> charge;
  std::span<char> spare;
};

size_t TextBytes(std::span<const od_string> strings) {
  size_t total = 0;
  for (const od_string& string : strings) total += string.size;
  return total;
}

// Copies the text of `strings` to `target`, and lets them point there.
void MoveText(std::span<od_string> strings, char* target) {
  for (od_string& string : strings) {
    const char* source = std::exchange(string.data, target);
    target = std::copy_n(source, string.size, target);
  }
}

std::shared_ptr<void> NewBlock(std::span<od_string> elements, size_t used, size_t spare,
                               const std::shared_ptr<MemoryBudget>& budget) {
  std::shared_ptr<MemoryCharge> charge;
  if (budget != nullptr && used + spare >= kUncountedBytes)
    charge = std::make_shared<MemoryCharge>(budget, used + spare);
  char* text = new char[used + spare];
  std::shared_ptr<void> block(text, Block{std::move(charge), {text + used, spare}});
  MoveText(elements, text);
  return block;
}

}  // namespace

void SealStrings(Buffer& buffer, std::span<od_string> elements,
                 const std::shared_ptr<MemoryBudget>& budget) {
  const size_t used = TextBytes(elements);
  if (used >= kUncountedBytes) {
    buffer.pointees = NewBlock(elements, used, 0, budget);
    return;
  }
  const auto text = std::make_shared_for_overwrite<char[]>(used + 1);
  MoveText(elements, text.get());
  buffer.pointees = text;
}

void WriteStrings(Buffer& buffer, std::span<od_string> elements, size_t first,
                  std::span<const od_string> strings, const std::shared_ptr<MemoryBudget>& budget) {
  assert(buffer.is_unique() && first + strings.size() <= elements.size());
  if (strings.empty()) return;
  const size_t needed = TextBytes(strings);
  std::shared_ptr<void> old_block;  // into which `strings` may point
  Block* block = std::get_deleter<Block>(buffer.pointees);
  if (block == nullptr || block->spare.size() < needed) {
    const size_t used = TextBytes(elements);
    const size_t spare = needed + used / 2 + elements.size() * kSparePerElement;
    old_block = std::exchange(buffer.pointees, NewBlock(elements, used, spare, budget));
    block = std::get_deleter<Block>(buffer.pointees);
  }
  const std::span<od_string> changed = elements.subspan(first, strings.size());
  std::memmove(changed.data(), strings.data(), strings.size_bytes());
  MoveText(changed, block->spare.data());
  block->spare = block->spare.subspan(needed);
}

}  // namespace opdock::internal
