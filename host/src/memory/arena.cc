// Offsets come from playing the run through once, as an allocator would see it.
//
// Threads divide tensors of one size in the same way. If a tensor takes the memory of an earlier
// one of its own size, each thread therefore writes to lines that are in its own cache, and not in
// another core's. That is worth a larger block, up to a point. Past it, each tensor takes the
// smallest gap that holds it.

#include "memory/arena.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "memory/gaps.h"

namespace opdock::internal {
namespace {

constexpr size_t kAlignment = alignof(Buffer);

constexpr size_t kBytesWorthLocality = 24 << 20;

// Like Gaps, but a range serves only its first size again.
class Shelves {
 public:
  size_t end() const { return end_; }

  size_t Take(size_t bytes) {
    std::vector<size_t>& shelf = free_[bytes];
    if (shelf.empty()) return std::exchange(end_, end_ + bytes);
    const size_t offset = shelf.back();
    shelf.pop_back();
    return offset;
  }
  void Give(size_t offset, size_t bytes) { free_[bytes].push_back(offset); }

 private:
  std::map<size_t, std::vector<size_t>> free_;  // offsets, by size
  size_t end_ = 0;
};

size_t WholeLines(size_t bytes) {
  return std::max<size_t>((bytes + kAlignment - 1) / kAlignment, 1) * kAlignment;
}

struct Layout {
  std::vector<size_t> offsets;
  size_t bytes;
};

template <class Allocator>
Layout Play(std::span<const Arena::Lifetime> lifetimes) {
  // At one time, tensors arrive before others leave.
  std::vector<std::tuple<int, bool, size_t>> events;
  for (size_t seat = 0; seat < lifetimes.size(); ++seat) {
    events.emplace_back(lifetimes[seat].first, false, seat);
    events.emplace_back(lifetimes[seat].last, true, seat);
  }
  std::ranges::sort(events);
  Allocator allocator;
  std::vector<size_t> offsets(lifetimes.size());
  for (const auto& [time, leaves, seat] : events) {
    const size_t bytes = WholeLines(lifetimes[seat].bytes);
    if (leaves) {
      allocator.Give(offsets[seat], bytes);
    } else {
      offsets[seat] = allocator.Take(bytes);
    }
  }
  return {std::move(offsets), allocator.end()};
}

}  // namespace

Arena::Arena(std::span<const Lifetime> lifetimes) {
  const Layout tight = Play<Gaps>(lifetimes);
  const Layout local = Play<Shelves>(lifetimes);
  const Layout& layout = local.bytes <= tight.bytes + kBytesWorthLocality ? local : tight;
  for (size_t seat = 0; seat < lifetimes.size(); ++seat) {
    seats_.push_back(
        {layout.offsets[seat], WholeLines(lifetimes[seat].bytes), Buffer::NewPinned()});
  }
  bytes_ = layout.bytes;
}

Arena::~Arena() {
  std::shared_ptr<Buffer> block;
  if (block_ != nullptr) block.reset(block_, [](Buffer* owned) { owned->Release(); });
  for (const Seat& seat : seats_) {
    if (!seat.header->is_idle()) seat.header->pointees = block;
    seat.header->Unpin();
  }
}

void Arena::Open(BufferCache& cache) {
  assert(block_ == nullptr);
  if (bytes_ > 0) block_ = cache.Take(bytes_);
  was_outgrown.store(false, std::memory_order_relaxed);
}

void Arena::Close(BufferCache& cache) {
  if (block_ != nullptr) cache.Give(std::exchange(block_, nullptr));
}

}  // namespace opdock::internal
