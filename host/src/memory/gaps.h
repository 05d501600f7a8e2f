// Hands out ranges of offsets: from the smallest gap that fits, or else from the end.
#pragma once

#include <cstddef>
#include <map>
#include <set>

namespace opdock::internal {

class Gaps {
 public:
  struct Range {
    size_t begin, end;
  };

  size_t end() const { return end_; }  // of all that was ever taken
  bool HasGapFor(size_t bytes) const { return by_size_.lower_bound({bytes, 0}) != by_size_.end(); }

  size_t Take(size_t bytes);
  // Returns the gap of which the range is now a part.
  Range Give(size_t offset, size_t bytes);

 private:
  void Add(size_t offset, size_t size);
  void Remove(size_t offset, size_t size);
  // Removes the gap that ends at `end`, and returns its start. That is `end` if there is none.
  size_t AbsorbGapBefore(size_t end);

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

}  // namespace opdock::internal
