// Cuts the result of a batch of products into tasks.
//
// An element's bits do not depend on the cut, so the cut may depend on the number of threads: a few
// large tasks for two cores, and many for 64.
#pragma once

#include "context.h"

namespace tuned {

class Tiling {
 public:
  struct Problem {
    int64_t batch, m, n, k;
    int64_t a_width;   // the elements of A that each row adds: k, unless rows overlap
    int64_t col_unit;  // a task's first column is a multiple of this
    int threads;
    // If a row stands for several of the product, and each cut between rows repeats some more.
    int64_t row_size = 1;
    int64_t overlap = 0;
    bool operator==(const Problem& other) const = default;
  };
  struct Tile {
    int64_t matrix;  // in the batch
    od::Interval rows, cols;
  };

  explicit Tiling(const Problem& problem);

  // Calls `body(tile, worker)` for each.
  template <class Body>
  void ForEachTile(const od::Call& call, const Body& body) const {
    call.ParallelFor(problem_.batch * down_ * across_, grain_,
                     [&](int64_t begin, int64_t end, int worker) {
                       for (int64_t task = begin; task < end; ++task) body(At(task), worker);
                     });
  }
  int64_t most_rows() const { return CeilDiv(problem_.m, down_); }
  int64_t most_cols() const {
    return CeilDiv(CeilDiv(problem_.n, problem_.col_unit), across_) * problem_.col_unit;
  }

 private:
  Tile At(int64_t task) const;

  Problem problem_;
  int64_t down_ = 1;  // tiles in one matrix
  int64_t across_ = 1;
  bool keeps_rows_ = true;
  int64_t grain_;
};

// Calls `body(rows)` on equal parts that have at most `most` rows.
template <class Body>
void ForEachBand(od::Interval rows, int64_t most, const Body& body) {
  if (rows.size() <= most) return body(rows);
  const int64_t bands = CeilDiv(rows.size(), most);
  const int64_t size = CeilDiv(rows.size(), bands);
  for (int64_t row = rows.begin; row < rows.end; row += size)
    body(od::Interval{row, std::min(row + size, rows.end)});
}

}  // namespace tuned
