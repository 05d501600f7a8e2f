// Matrix products. B is cut into panels that stay in the L1 cache while all rows of A pass by, and
// a tile of C stays in registers along a panel. A is read in place, one element at a time.

#include <bit>

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/matrix.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

constexpr int kPanelVectors = kRegisters / 8;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int64_t kPanelFloats = 8192;
constexpr int64_t kMaxDepth = 320;
// A's share of one panel's depth should stay in the L2 cache from one panel to the next.
constexpr int64_t kBlockRows = 384;
// With fewer rows than this, copying a panel costs more than reading it in place.
constexpr int64_t kRowsWorthPacking = 16;

// Some rows and columns of B, and what a tile needs to know of the product.
struct Panel {
  const float* b;
  int64_t b_stride;
  int64_t depth;
  int64_t width;
  const int64_t* a_cols;
  float* c;
  int64_t c_stride;
  bool accumulate;
  bool has_epilogue;
  Epilogue epilogue;
};

// `Last` accesses the last vector of each row.
template <int kRows, int kVectors, class Last>
[[gnu::flatten]] void MultiplyTile(const Product& product, const Panel& panel, int64_t row,
                                   Last last) {
  const auto load = [&](const float* start, int v) {
    return v + 1 < kVectors ? Whole::Load(start + v * kLanes) : last.Load(start + v * kLanes);
  };
  const float* a[kRows];
  Unrolled<kRows>([&](int r) { a[r] = product.a + product.a_rows[row + r]; });
  float* c = panel.c + row * panel.c_stride;
  Vec sums[kRows][kVectors];
  Unrolled<kRows>([&](int r) {
    Unrolled<kVectors>([&](int v) {
      __builtin_prefetch(c + r * panel.c_stride + v * kLanes);
      sums[r][v] = Zero();
    });
  });

  const float* b = panel.b;
  const int64_t* col = panel.a_cols;
  const int64_t* const end = col + panel.depth;
  do {
    Vec b_row[kVectors];
    Unrolled<kVectors>([&](int v) { b_row[v] = load(b, v); });
    Unrolled<kRows>([&](int r) {
      Unrolled<kVectors>(
          [&](int v) { sums[r][v] = hn::MulAdd(Splat(a[r][*col]), b_row[v], sums[r][v]); });
    });
    b += panel.b_stride;
  } while (++col != end);

  const auto store_column = [&](int v, auto access) {
    float* target = c + v * kLanes;
    if (panel.accumulate)
      Unrolled<kRows>([&](int r) { sums[r][v] += access.Load(target + r * panel.c_stride); });
    if (panel.has_epilogue) {
      const VectorEpilogue apply(panel.epilogue, v * kLanes, access);
      Unrolled<kRows>([&](int r) { sums[r][v] = apply(sums[r][v]); });
    }
    Unrolled<kRows>([&](int r) { access.Store(target + r * panel.c_stride, sums[r][v]); });
  };
  Unrolled<kVectors - 1>([&](int v) { store_column(v, Whole()); });
  store_column(kVectors - 1, last);
}

template <int kVectors, class Last>
void MultiplyTiles(const Product& product, const Panel& panel, common::Interval rows, Last last) {
  // More than 8 rows would run out of registers for their addresses.
  constexpr int kRows = std::min(8, kRegisters * 3 / 4 / kVectors);
  int64_t row = rows.begin;
  const auto cover = [&]<int kSize>() {
    for (; row + kSize <= rows.end; row += kSize)
      MultiplyTile<kSize, kVectors>(product, panel, row, last);
  };
  cover.template operator()<kRows>();
  if constexpr (kRows > 5) cover.template operator()<5>();
  cover.template operator()<4>();
  cover.template operator()<3>();
  cover.template operator()<2>();
  cover.template operator()<1>();
}

template <int kVectors = kPanelVectors>
void MultiplyPanel(const Product& product, const Panel& panel, common::Interval rows) {
  const int64_t in_last = panel.width - (kVectors - 1) * kLanes;
  if constexpr (kVectors > 1) {
    if (in_last <= 0) return MultiplyPanel<kVectors - 1>(product, panel, rows);
  }
  if (in_last == kLanes) return MultiplyTiles<kVectors>(product, panel, rows, Whole());
  MultiplyTiles<kVectors>(product, panel, rows, Part(in_last));
}

// Of at most kLanes rows and columns. A round puts the even elements before the odd ones, which
// rotates the bits of each element's index by one, until those of row and column have swapped.
[[gnu::flatten]] void TransposeSquare(const float* x, int64_t x_stride, float* y, int64_t y_stride,
                                      int64_t rows, int64_t cols) {
  const Part source(cols);
  const Part target(rows);
  Vec square[kLanes];
  Unrolled<kLanes>([&](int i) { square[i] = i < rows ? source.Load(x + i * x_stride) : Zero(); });
  Unrolled<std::countr_zero(unsigned{kLanes})>([&](int /*round*/) {
    Vec unzipped[kLanes];
    Unrolled<kLanes / 2>([&](int i) {
      unzipped[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      unzipped[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    });
    Unrolled<kLanes>([&](int i) { square[i] = unzipped[i]; });
  });
  Unrolled<kLanes>([&](int i) {
    if (i < cols) target.Store(y + i * y_stride, square[i]);
  });
}

void Transpose(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
               int64_t cols) {
  for (int64_t i = 0; i < rows; i += kLanes) {
    for (int64_t j = 0; j < cols; j += kLanes) {
      TransposeSquare(x + i * x_stride + j, x_stride, y + j * y_stride + i, y_stride, rows - i,
                      cols - j);
    }
  }
}

int64_t RoundUp(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

// Copies `depth` rows of B from (k, col) on, to a panel with this stride.
void CopyPanel(const Product& product, int64_t k, int64_t col, int64_t depth, float* panel,
               int64_t stride) {
  const int64_t width = std::min(stride, product.n - col);
  if (product.b_transposed)
    return Transpose(product.BFromColumn(col) + k, product.b_stride, panel, stride, width, depth);
  const float* b = product.b + k * product.b_stride + col;
  for (int64_t row = 0; row < depth; ++row, b += product.b_stride, panel += stride) {
    if (width == kPanelWidth) {
      Unrolled<kPanelVectors>(
          [&](int v) { Whole::Store(panel + v * kLanes, Whole::Load(b + v * kLanes)); });
    } else {
      ForEachVector(width,
                    [&](int64_t i, auto access) { Whole::Store(panel + i, access.Load(b + i)); });
    }
  }
}

void Pack(const Product& product, int64_t width, float* panels) {
  for (int64_t col = 0; col < product.n; col += width)
    CopyPanel(product, 0, col, product.k, panels + col * product.k, width);
}

// Points the panel at B(k, col), in place or copied to `packed`.
void LocatePanel(const Product& product, int64_t k, int64_t col, float* packed, Panel& panel) {
  const int64_t packed_stride = RoundUp(panel.width, kLanes);
  if (!product.b_transposed && (product.m < kRowsWorthPacking || product.b_stride <= kPanelWidth)) {
    panel.b = product.BFromColumn(col) + k * product.b_stride;
    panel.b_stride = product.b_stride;
    return;
  }
  CopyPanel(product, k, col, panel.depth, packed, packed_stride);
  panel.b = packed;
  panel.b_stride = packed_stride;
}

// Adds the terms of some rows of B to kVectors vectors of C. Each sum takes its terms in order, so
// its bits do not depend on how the rows are cut.
template <int kRows, int kVectors, class Last>
[[gnu::flatten]] void MultiplyFlatTile(const Product& product, common::Interval depth, int64_t col,
                                       Last last) {
  const auto for_each_vector = [&](const auto& visit) {
    Unrolled<kVectors - 1>([&](int v) { visit(v, Whole()); });
    visit(kVectors - 1, last);
  };
  const int64_t in_panel = col % Product::kFlatPanelWidth;
  const float* b = product.BFromColumn(col - in_panel) + in_panel + depth.begin * product.b_stride;
  const auto c = [&](int r, int v) { return product.c + r * product.c_stride + col + v * kLanes; };
  const bool goes_on = product.accumulate || depth.begin > 0;
  Vec sums[kRows][kVectors];
  const float* a[kRows];
  Unrolled<kRows>([&](int r) {
    a[r] = product.a + product.a_rows[r];
    for_each_vector(
        [&](int v, auto access) { sums[r][v] = goes_on ? access.Load(c(r, v)) : Zero(); });
  });
  const Offsets a_cols = product.a_cols;
  for (int64_t k = depth.begin; k < depth.end; ++k, b += product.b_stride) {
    const int64_t at = a_cols[k];
    for_each_vector([&](int v, auto access) {
      const Vec weights = access.Load(b + v * kLanes);
      Unrolled<kRows>(
          [&](int r) { sums[r][v] = hn::MulAdd(Splat(a[r][at]), weights, sums[r][v]); });
    });
  }
  const bool has_epilogue = depth.end == product.k && !product.epilogue.empty();
  for_each_vector([&](int v, auto access) {
    if (has_epilogue) {
      const VectorEpilogue apply(product.epilogue, col + v * kLanes, access);
      Unrolled<kRows>([&](int r) { sums[r][v] = apply(sums[r][v]); });
    }
    Unrolled<kRows>([&](int r) { access.Store(c(r, v), sums[r][v]); });
  });
}

// Covers the columns from `col` on with tiles of kVectors vectors, and the rest with one narrower.
template <int kRows, int kVectors>
void MultiplyFlatTiles(const Product& product, common::Interval depth, int64_t col) {
  for (; col + kVectors * kLanes <= product.n; col += kVectors * kLanes)
    MultiplyFlatTile<kRows, kVectors>(product, depth, col, Whole());
  const int64_t in_last = product.n - col - (kVectors - 1) * kLanes;
  if (in_last > 0) return MultiplyFlatTile<kRows, kVectors>(product, depth, col, Part(in_last));
  if constexpr (kVectors > 1) MultiplyFlatTiles<kRows, kVectors - 1>(product, depth, col);
}

// With few rows the time goes into reading B. Wide tiles hide the latency of their sums, and a wide
// B is read a few rows at a time, which the CPU prefetches.
template <int kRows>
void MultiplyFlat(const Product& product) {
  constexpr int kVectors = std::min<int>(kRows == 1 ? 8 : 4, Product::kFlatPanelWidth / kLanes);
  const int64_t depth = product.b_stride <= 256 ? product.k : 16;
  for (int64_t k = 0; k < product.k; k += depth)
    MultiplyFlatTiles<kRows, kVectors>(product, {k, std::min(k + depth, product.k)}, 0);
}

void Multiply(const Product& product) {
  if (product.is_flat && product.m == 1) return MultiplyFlat<1>(product);
  if (product.is_flat && product.m == 2) return MultiplyFlat<2>(product);
  if (product.is_flat) return MultiplyFlat<3>(product);
  alignas(64) float packed[kPanelFloats];
  int64_t a_cols[kMaxDepth];
  const int64_t widest = RoundUp(std::min(product.n, kPanelWidth), kLanes);
  const int64_t deepest = std::min(kMaxDepth, kPanelFloats / widest);
  const int64_t steps = (product.k + deepest - 1) / deepest;
  const int64_t depth = std::min(deepest, RoundUp((product.k + steps - 1) / steps, kLanes));

  for (int64_t row = 0; row < product.m; row += kBlockRows) {
    for (int64_t k = 0; k < product.k; k += depth) {
      Panel panel{.depth = std::min(depth, product.k - k),
                  .a_cols = a_cols,
                  .c_stride = product.c_stride,
                  .accumulate = product.accumulate || k > 0,
                  .has_epilogue = k + depth >= product.k && !product.epilogue.empty()};
      for (int64_t i = 0; i < panel.depth; ++i) a_cols[i] = product.a_cols[k + i];
      for (int64_t col = 0; col < product.n; col += kPanelWidth) {
        panel.width = std::min(kPanelWidth, product.n - col);
        panel.c = product.c + col;
        panel.epilogue = product.epilogue.From(col);
        LocatePanel(product, k, col, packed, panel);
        MultiplyPanel(product, panel, {row, std::min(row + kBlockRows, product.m)});
      }
    }
  }
}

}  // namespace

void AddMatrixRoutines(Routines& routines) {
  routines.matrix = {kPanelWidth, Pack, Multiply, Transpose};
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
