// Offsets come from playing the run through once, as an allocator would see it. Each tensor takes
// the smallest gap that holds it, and the block grows only when there is none.

#include "memory/arena.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

namespace opdock::internal {
namespace {

constexpr size_t kAlignment = alignof(Buffer);

class Gaps {
 public:
  size_t end() const { return end_; }

  size_t Take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Remove(offset, size);
      if (size > bytes) Add(offset + bytes, size - bytes);
      return offset;
    }
    const size_t offset = AbsorbGapBefore(end_);
    end_ = offset + bytes;
    return offset;
  }

  void Give(size_t offset, size_t bytes) {
    size_t end = offset + bytes;
    if (const auto next = by_offset_.find(end); next != by_offset_.end()) {
      const size_t size = next->second;
      Remove(end, size);
      end += size;
    }
    const size_t begin = AbsorbGapBefore(offset);
    Add(begin, end - begin);
  }

 private:
  void Add(size_t offset, size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }
  void Remove(size_t offset, size_t size) {
    by_offset_.erase(offset);
    by_size_.erase({size, offset});
  }
  // Removes the gap that ends at `end`, and returns its start. That is `end` if there is none.
  size_t AbsorbGapBefore(size_t end) {
    const auto after = by_offset_.lower_bound(end);
    if (after == by_offset_.begin()) return end;
    const auto [offset, size] = *std::prev(after);
    if (offset + size != end) return end;
    Remove(offset, size);
    return offset;
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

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
