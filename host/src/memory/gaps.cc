#include "memory/gaps.h"

namespace opdock::internal {

size_t Gaps::Take(size_t bytes) {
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

Gaps::Range Gaps::Give(size_t offset, size_t bytes) {
  size_t end = offset + bytes;
  if (const auto next = by_offset_.find(end); next != by_offset_.end()) {
    const size_t size = next->second;
    Remove(end, size);
    end += size;
  }
  const size_t begin = AbsorbGapBefore(offset);
  Add(begin, end - begin);
  return {begin, end};
}

void Gaps::Add(size_t offset, size_t size) {
  by_offset_.emplace(offset, size);
  by_size_.emplace(size, offset);
}

void Gaps::Remove(size_t offset, size_t size) {
  by_offset_.erase(offset);
  by_size_.erase({size, offset});
}

size_t Gaps::AbsorbGapBefore(size_t end) {
  const auto after = by_offset_.lower_bound(end);
  if (after == by_offset_.begin()) return end;
  const auto [offset, size] = *std::prev(after);
  if (offset + size != end) return end;
  Remove(offset, size);
  return offset;
}

}  // namespace opdock::internal
