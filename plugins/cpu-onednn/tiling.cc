// Each candidate cut gets an estimate of the time until its last task ends, and the least wins.
// Times count multiply-adds.

#include "tiling.h"

namespace tuned {
namespace {

constexpr double kSharingCost = 150'000;  // to wake the workers, and to wait for them
constexpr double kTaskCost = 10'000;
constexpr double kLoadCostOfA = 3;  // for each element that a task reads
constexpr double kLoadCostOfB = 2;
constexpr double kFetchCostOfB = 4;  // more, unless the thread has read it before
constexpr int64_t kCachedFloats = 128 << 10;
// Layers that are cut by rows each find their rows where the same thread has left them. Any other
// cut moves a part of A and of C between the cores, at this cost for each element.
constexpr double kMoveCost = 35;
// Cores differ in speed from moment to moment, so the others wait for this part of a task.
constexpr double kJitter = 0.5;
// A B that no cache holds comes from memory while the task multiplies. That takes this long for
// each element, and so much more for each piece of a row.
constexpr double kStreamCost = 24;
constexpr double kStreamCostOfPiece = 700;

double CostOfTask(int64_t rows, int64_t cols, int64_t k, bool streams_b) {
  const auto height = static_cast<double>(rows);
  const auto width = static_cast<double>(CeilDiv(cols, kMaxLanes) * kMaxLanes);
  // A narrow tile loads more for each multiply-add.
  const double slowness = cols <= kMaxLanes ? 1.4 : cols < 3 * kMaxLanes ? 1.15 : 1;
  const double multiplying =
      slowness * height * width + kLoadCostOfA * height + kLoadCostOfB * width;
  const double streaming = streams_b ? kStreamCost * width + kStreamCostOfPiece : 0;
  return kTaskCost + static_cast<double>(k) * std::max(multiplying, streaming);
}

}  // namespace

Tiling::Tiling(const Problem& problem) : problem_(problem), grain_(problem.batch) {
  const auto [batch, m, n, k, a_width, col_unit, threads, row_size, overlap] = problem;
  const bool streams_b = k * n > 2 * kCachedFloats;
  double least = static_cast<double>(batch) * CostOfTask(m * row_size, n, k, streams_b);
  if (threads == 1 || least < 2 * kSharingCost) return;
  least += kFetchCostOfB * static_cast<double>(k * n);
  const int64_t units = CeilDiv(n, col_unit);
  const double moving = kMoveCost * static_cast<double>(batch * m * row_size * (a_width + n)) *
                        (threads - 1) / threads / threads;
  for (int64_t across = 1; across <= std::min<int64_t>(units, 8 * threads); ++across) {
    for (const int64_t rounds : {1, 2, 3, 4, 6, 8, 12, 16}) {
      const int64_t down = std::min(CeilDiv(rounds * threads, across * batch), m);
      const int64_t rows = CeilDiv(m, down) * row_size + overlap * (down - 1) / down;
      const double task =
          CostOfTask(rows, std::min(CeilDiv(units, across) * col_unit, n), k, streams_b);
      const auto turns = static_cast<double>(CeilDiv(batch * down * across, threads));
      const bool keeps_rows = batch * down % threads == 0 || across == 1;
      // A thread that keeps its rows meets all of B, and else its own columns.
      const double share =
          keeps_rows ? 1 : 1.0 / static_cast<double>(std::min<int64_t>(across, threads));
      const double floats = share * static_cast<double>(k * n);
      const double passes =
          floats > kCachedFloats ? std::max(turns / static_cast<double>(across) / share, 1.0) : 1;
      const double time = kSharingCost + (turns + kJitter) * task +
                          kFetchCostOfB * floats * passes + (keeps_rows ? 0 : moving);
      if (time >= least) continue;
      least = time;
      down_ = down;
      keeps_rows_ = keeps_rows;
      across_ = across;
      grain_ = static_cast<int64_t>(4 * kTaskCost / task) + 1;
    }
  }
}

// A thread takes adjacent tasks first, so those have the same rows, or else the same columns.
Tiling::Tile Tiling::At(int64_t task) const {
  const int64_t index = task % (down_ * across_);
  const int64_t row = keeps_rows_ ? index / across_ : index % down_;
  const int64_t col = keeps_rows_ ? index % across_ : index / down_;
  const int64_t units = CeilDiv(problem_.n, problem_.col_unit);
  const auto first_row = [&](int64_t i) { return problem_.m * i / down_; };
  const auto first_col = [&](int64_t i) {
    return std::min(units * i / across_ * problem_.col_unit, problem_.n);
  };
  return {task / (down_ * across_),
          {first_row(row), first_row(row + 1)},
          {first_col(col), first_col(col + 1)}};
}

}  // namespace tuned
