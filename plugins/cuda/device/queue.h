// The commands that a stream has been given and has not yet issued. It makes no CUDA call.
#pragma once

#include <vector>

#include "device/stream.h"

namespace gpu {

class Queue {
 public:
  static constexpr size_t kAlignment = 16;  // of staged bytes
  static constexpr int64_t kMaxItems = 512;

  // Empties the queue. Staged bytes go to `staging`, and must be copied to `inbox`, in device
  // memory, before the commands run.
  void Reset(std::span<std::byte> staging, const std::byte* inbox);

  // Stage and AppendItem need this much room for their bytes.
  size_t room() const { return staging_.size() - staged_; }
  const void* Stage(std::span<const std::byte> bytes);
  void Append(const Command& command, const void* args);
  void AppendItem(const Command& command, std::span<const std::byte> item,
                  const Footprint& footprint, const int* fault_flag);

  int size() const { return size_; }
  std::span<const std::byte> staged() const { return staging_.first(staged_); }
  // Equal for two queues that would issue the same work.
  const std::vector<std::byte>& encoded() const { return encoded_; }

  // Calls `visit(command, args)` for each command in order.
  template <class Visit>
  void ForEach(const Visit& visit) const {
    for (size_t at = 0; at < encoded_.size();) {
      const auto* command = reinterpret_cast<const Command*>(&encoded_[at]);
      visit(*command, command + 1);
      at += sizeof(Command) + command->args_size;
    }
  }

 private:
  // What the open batch touches, as a hash table. An entry of an earlier batch counts as empty.
  struct Use {
    const void* memory = nullptr;
    uint64_t batch = 0;
    bool written = false;
  };
  static constexpr unsigned kUseBits = 13;  // room for kMaxItems items of 15 allocations

  Use& FindUse(const void* memory);
  bool Conflicts(const Footprint& footprint);
  Command& last() { return *reinterpret_cast<Command*>(&encoded_[last_]); }

  std::vector<std::byte> encoded_;
  int size_ = 0;
  size_t last_ = 0;  // where the last command starts

  std::span<std::byte> staging_;
  const std::byte* inbox_ = nullptr;
  size_t staged_ = 0;

  bool batch_is_open_ = false;  // its items are the last bytes staged, and it is the last command
  uint64_t batch_ = 0;
  std::vector<Use> uses_ = std::vector<Use>(size_t{1} << kUseBits);
};

}  // namespace gpu
