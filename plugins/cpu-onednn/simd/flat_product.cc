// Products with very few rows, whose time goes into reading B. It is read in place and nearly in
// order, which the CPU prefetches, and wide tiles hide the latency of their sums.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/flat_product.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

// Adds the terms of some rows of B to kVectors vectors of C. Each sum takes its terms in order, so
// its bits do not depend on how the rows are cut.
template <int kRows, int kVectors, class Last>
[[gnu::flatten]] void MultiplyTile(const Product& product, od::Interval depth, int64_t col,
                                   Last last) {
  const auto for_each_vector = [&](const auto& visit) {
    Unrolled<kVectors - 1>([&](int v) { visit(v, Whole()); });
    visit(kVectors - 1, last);
  };
  const float* b = product.b + col + depth.begin * product.b_stride;
  const auto c = [&](int r, int v) { return product.c + r * product.c_stride + col + v * kLanes; };
  const bool goes_on = product.accumulate || depth.begin > 0;
  Vec sums[kVectors][kRows];
  const float* a[kRows];
  Unrolled<kRows>([&](int r) {
    a[r] = product.a + product.a_rows[r];
    for_each_vector(
        [&](int v, auto access) { sums[v][r] = goes_on ? access.Load(c(r, v)) : Zero(); });
  });
  const Offsets a_cols = product.a_cols;
  for (int64_t k = depth.begin; k < depth.end; ++k, b += product.b_stride) {
    const int64_t at = a_cols[k];
    for_each_vector([&](int v, auto access) {
      const Vec weights = access.Load(b + v * kLanes);
      Unrolled<kRows>(
          [&](int r) { sums[v][r] = hn::MulAdd(Splat(a[r][at]), weights, sums[v][r]); });
    });
  }
  for_each_vector([&](int v, auto access) {
    Unrolled<kRows>([&](int r) { access.Store(c(r, v), sums[v][r]); });
  });
}

// Covers the columns from `col` on with tiles of kVectors vectors, and the rest with narrower ones.
template <int kRows, int kVectors>
void MultiplyTiles(const Product& product, od::Interval depth, int64_t col) {
  for (; col + kVectors * kLanes <= product.n; col += kVectors * kLanes)
    MultiplyTile<kRows, kVectors>(product, depth, col, Whole());
  const int64_t in_last = product.n - col - (kVectors - 1) * kLanes;
  if (in_last > 0) return MultiplyTile<kRows, kVectors>(product, depth, col, Part(in_last));
  if constexpr (kVectors > 1) MultiplyTiles<kRows, kVectors / 2>(product, depth, col);
}

// A B that is wider than a tile is read in strips of a few rows.
template <int kRows>
void MultiplyStrips(const Product& product) {
  constexpr int kVectors = kRegisters / (kRows == 1 ? 2 : 8);
  constexpr int64_t kStripRows = 8;
  const int64_t depth = product.n <= kVectors * kLanes ? product.k : kStripRows;
  for (int64_t k = 0; k < product.k; k += depth)
    MultiplyTiles<kRows, kVectors>(product, {k, std::min(k + depth, product.k)}, 0);
}

}  // namespace

// It leaves the epilogue to the caller.
void MultiplyFlat(const Product& product) {
  if (product.m == 1) return MultiplyStrips<1>(product);
  if (product.m == 2) return MultiplyStrips<2>(product);
  MultiplyStrips<3>(product);
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
