// One block of memory for the tensors that a run makes and drops again.
#pragma once

#include <span>

#include "memory/buffer.h"

namespace opdock::internal {

// Each tensor has a *seat*, at a fixed offset. Two seats share memory only if their lifetimes do
// not overlap. The block is borrowed for one run, so idle programs hold none. Not thread-safe.
class Arena {
 public:
  // Times count steps. A tensor needs its memory during both of them.
  struct Lifetime {
    size_t bytes;
    int first;
    int last;
  };

  // Seats are numbered like the lifetimes.
  explicit Arena(std::span<const Lifetime> lifetimes);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  // Tensors that are still seated keep the block alive.
  ~Arena();

  size_t bytes() const { return bytes_; }
  size_t offset(int seat) const { return seats_[seat].offset; }

  // These bracket a run. Close needs all seats to be vacant.
  void Open(BufferCache& cache);
  void Close(BufferCache& cache);

  // The seat's memory, with one reference. Null if it is too small, which sets `was_outgrown`.
  // Different threads may take different seats.
  Buffer* Take(int seat, size_t bytes) {
    const Seat& taken = seats_[seat];
    if (bytes > taken.bytes) was_outgrown.store(true, std::memory_order_relaxed);
    if (bytes > taken.bytes || !taken.header->is_idle()) return nullptr;
    taken.header->Occupy(static_cast<std::byte*>(block_->data()) + taken.offset);
    return taken.header;
  }
  bool IsVacant(int seat) const { return seats_[seat].header->is_idle(); }

  std::atomic<bool> was_outgrown = false;

 private:
  struct Seat {
    size_t offset = 0;
    size_t bytes = 0;
    Buffer* header = nullptr;
  };

  std::vector<Seat> seats_;
  size_t bytes_ = 0;
  Buffer* block_ = nullptr;
};

}  // namespace opdock::internal
