// Matrix products. B is cut into panels, which stay in the cache while all rows of A pass by, and a
// tile of C stays in registers along a panel. A is read in place, one element at a time.
//
// Weights are not packed beforehand, so a model holds them once, and a first run or a training step
// is as fast as any other. A panel's first tile reads B in place, and stores what it reads for the
// other tiles. Meanwhile the tiles prefetch the next panel. Both are free while the multipliers are
// busy.

#include <cassert>

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/matrix.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {

void ApplyEpilogueToRows(Rows<const float> x, const Epilogue& epilogue, Rows<float> y, int64_t rows,
                         int64_t width);
void MultiplyFlat(const Product& product);
void Transpose(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
               int64_t cols);

namespace {

using od::Interval;

constexpr int kPanelVectors = kRegisters / 8;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int64_t kLineFloats = 16;
// A B of up to this many floats stays in the L1 cache as it is.
constexpr int64_t kSmallB = 8192;

// More than 8 rows would run out of registers for their addresses.
constexpr int MostRows(int vectors) { return std::min(8, kRegisters * 3 / 4 / vectors); }

int64_t CeilDiv(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

// Into the L2 cache. GCC drops the calls of a function that only prefetches, as having no effect.
HWY_INLINE void Prefetch(const float* line) {
  __builtin_prefetch(line, 0, 2);
  asm volatile("");
}

// A matrix whose rows start anywhere.
template <class Float>
struct ScatteredRows {
  Float* operator[](int64_t row) const { return origin + offsets[row]; }

  Float* origin;
  const int64_t* offsets;
};

// Some rows and columns of B, and what a tile needs to know of the product.
struct Panel {
  Rows<const float> b;
  float* copy;  // if set, the next tile stores the rows of B there, as it reads them
  int64_t width;
  ScatteredRows<const float> a;
  const int64_t* a_cols;
  const Epilogue* prologue;         // if set, each tile first makes its rows of A with it,
  Rows<const float> source;         // from these,
  Rows<float> staging;              // into these
  std::span<const Interval> terms;  // among the panel's rows
  ScatteredRows<float> c;
  ScatteredRows<const float> start;  // what the sums are added to, if it has an origin
  const Epilogue* epilogue;
  const int64_t* addend_rows;
  Rows<const float> ahead;  // the next panel's rows that are still to be prefetched
  int64_t ahead_count;
  int64_t ahead_interval;  // in terms
  Arithmetic arithmetic;
};

// The instructions on words are in assembly, since Highway has no targets for them, and each new
// target would compile all the loops again.
template <Arithmetic kArithmetic>
HWY_INLINE Vec AddTerms(Vec a, Vec b, Vec sum) {
  if constexpr (kArithmetic == Arithmetic::kFloat) return hn::MulAdd(a, b, sum);
#if HWY_TARGET == HWY_AVX3
  if constexpr (kArithmetic == Arithmetic::kBFloat16Pairs) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
  return sum;
}

// Adds a block's sums to the int32s of the blocks before, if there are any.
template <Arithmetic kArithmetic>
HWY_INLINE Vec AddAsIntegers(Vec sum, Vec earlier) {
  const auto exact =
      kArithmetic == Arithmetic::kFloat ? hn::NearestInt(sum) : hn::BitCast(kInts, sum);
  return hn::BitCast(kFloats, exact + hn::BitCast(kInts, earlier));
}

// `Last` accesses the last vector of each row.
template <Arithmetic kArithmetic, int kRows, int kVectors, class Last>
[[gnu::flatten]] void MultiplyTile(Panel& panel, int64_t row, Last last) {
  const auto for_each_vector = [&](const auto& visit) {
    Unrolled<kVectors - 1>([&](int v) { visit(v, Whole()); });
    visit(kVectors - 1, last);
  };
  const auto prefetch = [](const float* first) {
    Unrolled<(kVectors * kLanes + kLineFloats - 1) / kLineFloats>(
        [&](int line) { Prefetch(first + line * kLineFloats); });
  };
  const float* a[kRows];
  Vec sums[kVectors][kRows];
  Unrolled<kRows>([&](int r) {
    a[r] = panel.a[row + r];
    prefetch(panel.c[row + r]);
    Unrolled<kVectors>([&](int v) { sums[v][r] = Zero(); });
  });
  if (panel.epilogue != nullptr && panel.epilogue->addend != nullptr) {
    Unrolled<kRows>([&](int r) { prefetch(panel.epilogue->addend + panel.addend_rows[row + r]); });
  }

  const auto add_terms = [&](Interval terms, auto copies) {
    const int64_t b_stride = panel.b.stride;
    const float* b = panel.b[terms.begin];
    float* copy = copies ? panel.copy + terms.begin * kVectors * kLanes : nullptr;
    const int64_t* col = panel.a_cols + terms.begin;
    for (const int64_t* const end = panel.a_cols + terms.end; col != end;) {
      const int64_t* pause = end;
      if (panel.ahead_count > 0) {
        --panel.ahead_count;
        prefetch(std::exchange(panel.ahead.first, panel.ahead[1]));
        pause = std::min(col + panel.ahead_interval, end);
      }
      do {
        Vec b_row[kVectors];
        for_each_vector([&](int v, auto access) {
          b_row[v] = access.Load(b + v * kLanes);
          if constexpr (copies) Whole::Store(std::exchange(copy, copy + kLanes), b_row[v]);
        });
        Unrolled<kRows>([&](int r) {
          const Vec factor = Splat(a[r][*col]);
          Unrolled<kVectors>(
              [&](int v) { sums[v][r] = AddTerms<kArithmetic>(factor, b_row[v], sums[v][r]); });
        });
        b += b_stride;
      } while (++col != pause);
    }
  };
  if (panel.copy != nullptr) {
    add_terms(panel.terms.front(), std::true_type());
    panel.b = {std::exchange(panel.copy, nullptr), kVectors * kLanes};
  } else {
    for (const Interval terms : panel.terms) add_terms(terms, std::false_type());
  }

  if (kArithmetic == Arithmetic::kByteQuads ||
      (kArithmetic == Arithmetic::kFloat && panel.arithmetic == Arithmetic::kWholeFloats)) {
    Unrolled<kRows>([&](int r) {
      const float* start = panel.start.origin != nullptr ? panel.start[row + r] : nullptr;
      for_each_vector([&](int v, auto access) {
        const Vec earlier = start != nullptr ? access.Load(start + v * kLanes) : Zero();
        sums[v][r] = AddAsIntegers<kArithmetic>(sums[v][r], earlier);
      });
    });
  } else if (panel.start.origin != nullptr) {
    Unrolled<kRows>([&](int r) {
      const float* start = panel.start[row + r];
      for_each_vector([&](int v, auto access) { sums[v][r] += access.Load(start + v * kLanes); });
    });
  }
  if (kArithmetic != Arithmetic::kByteQuads && panel.epilogue != nullptr) {
    const auto for_each_column = [&](const auto& visit) {
      for_each_vector([&](int v, auto access) { visit(sums[v], v * kLanes, access); });
    };
    ApplyEpilogue<kRows>(*panel.epilogue, for_each_column,
                         [&](int r) { return panel.addend_rows[row + r]; });
  }
  const ScatteredRows<float> c = panel.c;
  Unrolled<kRows>([&](int r) {
    float* target = c[row + r];
    for_each_vector([&](int v, auto access) { access.Store(target + v * kLanes, sums[v][r]); });
  });
}

// The tiles differ by at most one row, since a tile of few rows waits for its loads.
template <Arithmetic kArithmetic, int kVectors, class Last>
void MultiplyTiles(Panel& panel, Interval rows, Last last) {
  static constexpr auto kTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{&MultiplyTile<kArithmetic, kIndex + 1, kVectors, Last>...};
  }(std::make_integer_sequence<int, MostRows(kVectors)>());
  const int64_t tiles = CeilDiv(rows.size(), MostRows(kVectors));
  const int64_t fewest = rows.size() / tiles;
  const int64_t larger_tiles = rows.size() % tiles;
  for (int64_t tile = 0, row = rows.begin; tile < tiles; ++tile) {
    const int64_t end = row + (tile < larger_tiles ? fewest + 1 : fewest);
    if (panel.prologue != nullptr) {
      ApplyEpilogueToRows({panel.source[row], panel.source.stride}, *panel.prologue,
                          {panel.staging[row], panel.staging.stride}, end - row,
                          panel.terms[0].size());
    }
    kTiles[end - row - 1](panel, row, last);
    row = end;
  }
}

template <Arithmetic kArithmetic, int kVectors = kPanelVectors>
void MultiplyPanelIn(Panel& panel, Interval rows) {
  const int64_t in_last = panel.width - (kVectors - 1) * kLanes;
  if constexpr (kVectors > 1) {
    if (in_last <= 0) return MultiplyPanelIn<kArithmetic, kVectors - 1>(panel, rows);
  }
  if (in_last == kLanes) return MultiplyTiles<kArithmetic, kVectors>(panel, rows, Whole());
  MultiplyTiles<kArithmetic, kVectors>(panel, rows, Part(in_last));
}

void MultiplyPanel(Panel& panel, Interval rows) {
  using enum Arithmetic;
#if HWY_TARGET == HWY_AVX3
  if (panel.arithmetic == kBFloat16Pairs) return MultiplyPanelIn<kBFloat16Pairs>(panel, rows);
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (panel.arithmetic == kByteQuads) return MultiplyPanelIn<kByteQuads>(panel, rows);
#endif
  MultiplyPanelIn<kFloat>(panel, rows);
}

// Copies these rows and columns of B.
void CopyPanel(const Product& product, Interval depth, Interval cols, Rows<float> panel) {
  if (product.b_transposed) {
    return Transpose(product.BFromColumn(cols.begin) + depth.begin, product.b_stride, panel.first,
                     panel.stride, cols.size(), depth.size());
  }
  for (int64_t row = 0; row < depth.size(); ++row) {
    const float* b = product.b + (depth.begin + row) * product.b_stride + cols.begin;
    ForEachVector(cols.size(), [&](int64_t i, auto access) {
      Whole::Store(panel[row] + i, access.Load(b + i));
    });
  }
}

void Pack(const Product& product, float* panels) {
  for (int64_t col = 0; col < product.n; col += kPanelWidth) {
    CopyPanel(product, {0, product.k}, {col, std::min(col + kPanelWidth, product.n)},
              {panels + col * product.k, kPanelWidth});
  }
}

// Walks over the panels of one product.
class Multiplication {
 public:
  explicit Multiplication(const Product& product)
      : product_(product),
        depth_(CeilDiv(product.k, CeilDiv(product.k, Product::kBlockDepth))),
        width_(WidthOfPanels(product)) {}

  void Run(Interval rows) {
    assert(rows.size() <= Product::kBlockRows);
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t c_row = product_.c_rows[rows.begin + i];
      a_rows_[i] = is_staged() ? i * staging_stride() : product_.a_rows[rows.begin + i];
      c_rows_[i] = c_row * product_.c_stride;
      addend_rows_[i] = c_row * product_.epilogue.addend_stride;
    }
    first_row_ = rows.begin;
    rows = {0, rows.size()};
    for (int64_t k = 0; k < product_.k; k += depth_) {
      const Interval depth{k, std::min(k + depth_, product_.k)};
      const int64_t* a_cols =
          product_.a_cols.table != nullptr ? product_.a_cols.table + k : a_cols_;
      if (a_cols == a_cols_) {
        for (int64_t i = 0; i < depth.size(); ++i)
          a_cols_[i] = is_staged() ? i : (k + i) * product_.a_cols.stride;
      }
      for (int64_t col = 0; col < product_.n; col += width_) {
        RunPanel(rows, depth, {col, std::min(col + width_, product_.n)}, a_cols);
      }
    }
  }

 private:
  bool is_staged() const { return product_.prologue != nullptr; }
  int64_t staging_stride() const { return CeilDiv(depth_, kLineFloats) * kLineFloats; }

  // Equal panels, so that the last is not a narrow one.
  static int64_t WidthOfPanels(const Product& product) {
    if (product.packed_depth > 0) return kPanelWidth;
    const int64_t vectors = CeilDiv(product.n, kLanes);
    return CeilDiv(vectors, CeilDiv(vectors, kPanelVectors)) * kLanes;
  }

  Rows<const float> InPlace(int64_t k, int64_t col) const {
    return {product_.BFromColumn(col) + k * product_.b_stride, product_.b_stride};
  }

  void AimPrefetch(Interval rows, Interval depth, Interval cols, Panel& panel) const {
    if (product_.b_transposed || product_.k * product_.b_stride <= kSmallB) return;
    // Spread over all tiles, the prefetches do not queue up.
    panel.ahead_interval = std::clamp<int64_t>(rows.size() / MostRows(kPanelVectors) - 1, 2, 16);
    panel.ahead_count = depth.size();
    if (cols.end < product_.n) {
      panel.ahead = InPlace(depth.begin, cols.end);
    } else if (depth.end < product_.k) {
      panel.ahead = InPlace(depth.end, 0);
      panel.ahead_count = std::min(depth_, product_.k - depth.end);
    } else if (product_.next_b != nullptr) {
      panel.ahead = {product_.next_b, product_.b_stride};
    } else {
      panel.ahead_count = 0;
    }
  }

  // The group's terms among these, counted from the first of them.
  std::span<const Interval> TermsOf(const RowGroup& group, Interval depth) {
    size_t count = 0;
    const auto first = std::ranges::upper_bound(group.terms, depth.begin, {}, &Interval::end);
    for (const Interval terms : std::span(first, group.terms.end())) {
      if (terms.begin >= depth.end) break;
      terms_[count++] = {std::max(terms.begin, depth.begin) - depth.begin,
                         std::min(terms.end, depth.end) - depth.begin};
    }
    return {terms_, count};
  }

  void RunPanel(Interval rows, Interval depth, Interval cols, const int64_t* a_cols) {
    const Interval all{0, depth.size()};
    Panel panel{.width = cols.size(),
                .a = {is_staged() ? product_.staging : product_.a, a_rows_},
                .a_cols = a_cols,
                .terms = {&all, 1},
                .c = {product_.c + cols.begin, c_rows_},
                .addend_rows = addend_rows_,
                .arithmetic = product_.arithmetic};
    Epilogue prologue;
    if (is_staged() && cols.begin == 0) {
      prologue = product_.prologue->From(depth.begin, 0);
      panel.prologue = &prologue;
      panel.source = {product_.a + product_.a_rows[first_row_] + depth.begin,
                      product_.a_rows.stride};
      panel.staging = {product_.staging, staging_stride()};
    }
    // An early addend goes in first, so it may be C itself.
    Epilogue epilogue = product_.epilogue.From(cols.begin, cols.begin);
    if (epilogue.adds_early) panel.start = {std::exchange(epilogue.addend, nullptr), addend_rows_};
    if (product_.accumulate || depth.begin > 0) panel.start = {panel.c.origin, c_rows_};
    const bool is_last = depth.end == product_.k;
    if (is_last && !epilogue.empty()) panel.epilogue = &epilogue;
    AimPrefetch(rows, depth, cols, panel);

    // A copy pays if several tiles read it, and the rows of B lie far apart.
    const bool wants_copy = rows.size() > 2 * MostRows(kPanelVectors) &&
                            product_.b_stride > kPanelWidth &&
                            product_.k * product_.b_stride > kSmallB;
    const bool first_has_all =
        product_.groups.empty() ||
        (product_.groups[0].terms.size() == 1 && product_.groups[0].terms[0].size() == product_.k);
    if (product_.b_transposed || (wants_copy && !first_has_all)) {
      const Rows<float> copy{copy_, CeilDiv(cols.size(), kLanes) * kLanes};
      CopyPanel(product_, depth, cols, copy);
      panel.b = {copy.first, copy.stride};
    } else {
      panel.b = InPlace(depth.begin, cols.begin);
      if (wants_copy) panel.copy = copy_;
    }

    if (product_.groups.empty()) return MultiplyPanel(panel, rows);
    int64_t row = 0;
    for (const RowGroup& group : product_.groups) {
      panel.terms = TermsOf(group, depth);
      const bool has_work = !panel.terms.empty() || depth.begin == 0 || is_last;
      if (has_work) MultiplyPanel(panel, {row, group.end});
      row = group.end;
    }
  }

  const Product& product_;
  const int64_t depth_;  // of a panel
  const int64_t width_;
  int64_t first_row_ = 0;  // of the rows at hand
  alignas(64) float copy_[Product::kBlockDepth * kPanelWidth];
  int64_t a_cols_[Product::kBlockDepth];
  int64_t a_rows_[Product::kBlockRows], c_rows_[Product::kBlockRows],
      addend_rows_[Product::kBlockRows];
  union {  // so that it is left uninitialized: most products use none of it
    Interval terms_[Product::kBlockDepth];
  };
};

void Multiply(const Product& product) {
  if (product.is_flat) {
    MultiplyFlat(product);
    if (product.epilogue.empty()) return;
    return ApplyEpilogueToRows({product.c, product.c_stride}, product.epilogue,
                               {product.c, product.c_stride}, product.m, product.n);
  }
  Multiplication multiplication(product);
  const int64_t blocks = product.groups.empty() ? CeilDiv(product.m, Product::kBlockRows) : 1;
  for (int64_t block = 0; block < blocks; ++block)
    multiplication.Run({product.m * block / blocks, product.m * (block + 1) / blocks});
}

}  // namespace

void AddMatrixRoutines(Routines& routines) {
  routines.matrix = {kPanelWidth, Pack, Multiply, Transpose};
#if HWY_TARGET == HWY_AVX3
  routines.matrix.has_pairs = __builtin_cpu_supports("avx512bf16");
  routines.matrix.has_quads = __builtin_cpu_supports("avx512vnni");
#elif HWY_TARGET == HWY_AVX2
  routines.matrix.has_quads = __builtin_cpu_supports("avxvnni");
#endif
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
