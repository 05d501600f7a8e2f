// The maximum, minimum or product of each row.

#include <limits>

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/row_fold.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

template <Operation kOperation, class V>
HWY_INLINE V Join(V a, V b) {
  if constexpr (kOperation == Operation::kMultiply) return a * b;
  const auto takes_b = kOperation == Operation::kMaximum ? a < b : b < a;
  return hn::IfThenElse(hn::Or(takes_b, hn::IsNaN(b)), b, a);
}

template <Operation kOperation, int kCount = kLanes, class V>
HWY_INLINE float JoinLanes(V x) {
  if constexpr (kCount == 1) {
    return hn::GetLane(x);
  } else {
    const hn::Half<hn::DFromV<V>> half;
    return JoinLanes<kOperation, kCount / 2>(
        Join<kOperation>(hn::LowerHalf(half, x), hn::UpperHalf(half, x)));
  }
}

template <Operation kOperation>
[[gnu::flatten]] void Fold(const RowFold& fold, const float* x, float* y, int64_t rows) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Vec extreme = Splat(kOperation == Operation::kMaximum ? -kInfinity : kInfinity);
  const Vec neutral = kOperation == Operation::kMultiply ? Splat(1) : extreme;
  const Vec dropped_sign = Splat(fold.of_magnitudes ? -0.F : 0.F);
  const int64_t width = fold.width;
  for (int64_t row = 0; row < rows; ++row, x += width) {
    Vec parts[4] = {neutral, neutral, neutral, neutral};
    // The lanes beyond the row repeat an element, or are 1, whose sign does not matter.
    const Vec filler = kOperation == Operation::kMultiply ? neutral : Splat(x[0]);
    ForEachBlock(width, [&](int64_t i, auto vectors, auto access) {
      Unrolled<vectors>([&](int v) {
        const Vec values = hn::AndNot(dropped_sign, access.Load(x + i + v * kLanes, filler));
        parts[v] = Join<kOperation>(parts[v], values);
      });
    });
    y[row] = JoinLanes<kOperation>(Join<kOperation>(Join<kOperation>(parts[0], parts[1]),
                                                    Join<kOperation>(parts[2], parts[3])));
  }
}

void FoldRows(const RowFold& fold, const float* x, float* y, int64_t rows) {
  using enum Operation;
  if (fold.operation == kMaximum) return Fold<kMaximum>(fold, x, y, rows);
  if (fold.operation == kMinimum) return Fold<kMinimum>(fold, x, y, rows);
  Fold<kMultiply>(fold, x, y, rows);
}

}  // namespace

void AddRowFoldRoutines(Routines& routines) { routines.fold_rows = FoldRows; }

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
