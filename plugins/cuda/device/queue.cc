#include "device/queue.h"

namespace gpu {

void Queue::Reset(std::span<std::byte> staging, const std::byte* inbox) {
  encoded_.clear();
  size_ = 0;
  staging_ = staging;
  inbox_ = inbox;
  staged_ = 0;
  batch_is_open_ = false;
}

const void* Queue::Stage(std::span<const std::byte> bytes) {
  const size_t at = staged_;
  std::ranges::copy(bytes, staging_.data() + at);
  staged_ += CeilDiv(bytes.size(), kAlignment) * kAlignment;
  batch_is_open_ = false;
  return inbox_ + at;
}

void Queue::Append(const Command& command, const void* args) {
  const auto append = [&](const void* first, size_t size) {
    const auto* bytes = static_cast<const std::byte*>(first);
    encoded_.insert(encoded_.end(), bytes, bytes + size);
  };
  last_ = encoded_.size();
  append(&command, sizeof command);
  append(args, command.args_size);
  ++size_;
  batch_is_open_ = false;
}

void Queue::AppendItem(const Command& command, std::span<const std::byte> item,
                       const Footprint& footprint, const int* fault_flag) {
  // Every item gets as many blocks as the largest needs, so large ones stay apart.
  constexpr int64_t kMaxSharedBlocks = 256;
  const bool joins =
      batch_is_open_ && last().kernel == command.kernel && last().items < kMaxItems &&
      std::max(last().blocks, command.blocks) <= kMaxSharedBlocks && !Conflicts(footprint);
  const BatchArgs args{Stage(item), fault_flag};
  if (joins) {
    last().blocks = std::max(last().blocks, command.blocks);
    ++last().items;
  } else {
    Append(command, &args);
    ++batch_;
  }
  batch_is_open_ = true;
  for (const void* memory : footprint.read) FindUse(memory) = {memory, batch_, false};
  for (const void* memory : footprint.written) FindUse(memory) = {memory, batch_, true};
}

Queue::Use& Queue::FindUse(const void* memory) {
  size_t slot = reinterpret_cast<uintptr_t>(memory) * 0x9e3779b97f4a7c15U >> (64 - kUseBits);
  while (uses_[slot].batch == batch_ && uses_[slot].memory != memory) {
    slot = (slot + 1) % (size_t{1} << kUseBits);
  }
  return uses_[slot];
}

bool Queue::Conflicts(const Footprint& footprint) {
  const auto is_used = [&](const void* memory) { return FindUse(memory).batch == batch_; };
  const auto is_written = [&](const void* memory) {
    return is_used(memory) && FindUse(memory).written;
  };
  return std::ranges::any_of(footprint.written, is_used) ||
         std::ranges::any_of(footprint.read, is_written);
}

}  // namespace gpu
