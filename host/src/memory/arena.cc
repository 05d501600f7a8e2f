// Offsets come from playing the run through once, as an allocator would see it. Each tensor takes
// the smallest gap that holds it, and the block grows only when there is none.

#include "memory/arena.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "memory/gaps.h"

namespace opdock::internal {
namespace {

constexpr size_t kAlignment = alignof(Buffer);

}  // namespace

Arena::Arena(std::span<const Lifetime> lifetimes) : seats_(lifetimes.size()) {
  // At one time, tensors arrive before others leave.
  std::vector<std::tuple<int, bool, size_t>> events;
  for (size_t seat = 0; seat < lifetimes.size(); ++seat) {
    events.emplace_back(lifetimes[seat].first, false, seat);
    events.emplace_back(lifetimes[seat].last, true, seat);
  }
  std::ranges::sort(events);
  Gaps gaps;
  for (const auto& [time, leaves, index] : events) {
    Seat& seat = seats_[index];
    if (leaves) {
      gaps.Give(seat.offset, seat.bytes);
    } else {
      const size_t lines = (lifetimes[index].bytes + kAlignment - 1) / kAlignment;
      seat.bytes = std::max<size_t>(lines, 1) * kAlignment;
      seat.offset = gaps.Take(seat.bytes);
      seat.header = Buffer::NewPinned();
    }
  }
  bytes_ = gaps.end();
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
