#include "gemm.h"

#include "onednn.h"

namespace tuned {
namespace {

double MultiplyAdds(int64_t m, int64_t n, int64_t k) {
  return static_cast<double>(m * n) * static_cast<double>(k);
}

// Cuts C into tiles for the threads. The cut depends on the shapes alone.
struct Tiling {
  Tiling(const Product& product, int64_t batch) : rows(product.m), cols(product.n) {
    // Halving a tile doubles the traffic of one operand, so large tiles are halved only until
    // there are enough.
    constexpr int64_t kEnoughTiles = 8;
    constexpr int64_t kLargestSide = 512;
    constexpr int64_t kFewestRows = 32;
    constexpr int64_t kColUnit = 64;
    // With few rows, reading B takes longer than the arithmetic.
    constexpr int64_t kRowsPerRead = 8;
    const auto work = [&] { return MultiplyAdds(std::max(rows, kRowsPerRead), cols, product.k); };
    while (work() >= 2 * kGrainMultiplyAdds &&
           (batch * count < kEnoughTiles || std::max(rows, cols) > kLargestSide)) {
      if (cols > kColUnit && 2 * cols > rows) {
        cols = CeilDiv(cols, 2 * kColUnit) * kColUnit;
      } else if (rows >= 2 * kFewestRows) {
        rows = CeilDiv(rows, 4) * 2;
      } else {
        break;
      }
      across = CeilDiv(product.n, cols);
      count = across * CeilDiv(product.m, rows);
    }
    grain = static_cast<int64_t>(kGrainMultiplyAdds / work()) + 1;
  }

  Product Tile(Product product, int64_t index) const {
    const int64_t row = index / across * rows;
    const int64_t col = index % across * cols;
    product.m = std::min(rows, product.m - row);
    product.n = std::min(cols, product.n - col);
    product.a += product.a_rows[row];
    product.b = product.BFromColumn(col);
    product.c += row * product.c_stride + col;
    product.epilogue = product.epilogue.From(col);
    return product;
  }

  int64_t rows, cols;  // of a tile
  int64_t across = 1;
  int64_t count = 1;
  int64_t grain = 1;
};

// A small C with long sums is better cut along k: each operand is then read only once.
int64_t CountSplits(const Product& p) {
  constexpr int64_t kLargestC = 32768;
  if (p.m * p.n > kLargestC || p.k < 4 * std::max(p.m, p.n)) return 1;
  const int64_t worthwhile = p.m * p.n * p.k / kGrainMultiplyAdds;
  return static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(std::min(worthwhile, p.k / 128), 1, 8)));
}

// oneDNN has code for sums that run along memory, where our vectors would be nearly empty.
// Elsewhere it copies both operands on every call, and measures no faster.
bool OneDnnIsFaster(const Product& p) {
  return (p.n == 1 || (p.m <= Product::kFlatRows && p.b_transposed)) &&
         MultiplyAdds(p.m, p.n, p.k) >= 4096;
}

}  // namespace

void Gemm::Batch::Add(int64_t size, int64_t a_stride, int64_t b_stride, int64_t c_stride) {
  if (size == 1) return;
  sizes.push_back(size);
  a_strides.push_back(a_stride);
  b_strides.push_back(b_stride);
  c_strides.push_back(c_stride);
}

void Gemm::MultiplyTile(const Product& tile, bool uses_onednn) const {
  if (!uses_onednn || !dnn::Multiply(tile)) {
    return context_.matrix.multiply(tile);
  }
  if (tile.epilogue.empty()) return;
  for (float* row = tile.c; row != tile.c + tile.m * tile.c_stride; row += tile.c_stride) {
    context_.elementwise.apply_epilogue(row, tile.epilogue, row, 1, tile.n);
  }
}

void Gemm::MultiplySplitK(const od::Call& call, const Product& whole, int64_t splits,
                          bool uses_onednn) const {
  const int64_t size = whole.m * whole.n;
  const int64_t depth = CeilDiv(whole.k, splits);
  float* partials = call.Scratch<float>(splits * size).data();
  call.ParallelFor(whole.k, depth, [&](int64_t begin, int64_t end) {
    Product split = whole;
    split.k = end - begin;
    split.a += whole.a_cols[begin];
    split.b += whole.b_transposed ? begin : begin * whole.b_stride;
    split.c = partials + begin / depth * size;
    split.epilogue = {};
    MultiplyTile(split, uses_onednn);
  });
  SumRows(call, context_, partials, CeilDiv(whole.k, depth), whole.c, size);
  context_.elementwise.apply_epilogue(whole.c, whole.epilogue, whole.c, whole.m, whole.n);
}

void Gemm::UsePackedB(Product& whole, od::Tensor b) {
  // A larger B comes from main memory either way, and is not worth a second copy.
  constexpr int64_t kLargestFlat = 4 << 20;
  const int64_t width = whole.is_flat ? Product::kFlatPanelWidth : context_.matrix.panel_width;
  if ((!whole.b_transposed && whole.n <= width) || (whole.is_flat && b.size() > kLargestFlat))
    return;
  weights_.See(b);
  auto layout = whole.b_transposed ? PackedWeights::kTransposedPanels : PackedWeights::kPanels;
  if (whole.is_flat) layout = PackedWeights::kFlatPanels;
  const auto pack = [&](float* panels) { context_.matrix.pack(whole, width, panels); };
  if (const float* panels = weights_.Get(layout, whole.k, whole.n, whole.PackedFloats(width), pack))
    whole.UsePacked(panels, width);
}

void Gemm::Run(const od::Call& call, Product whole, const Batch& batch, od::Tensor b) {
  const bool uses_onednn = context_.UsesOneDnn(OneDnnIsFaster(whole));
  whole.is_flat = whole.m <= Product::kFlatRows && !whole.b_transposed;
  if (!uses_onednn && b.size() == whole.k * whole.n) UsePackedB(whole, b);
  const int64_t count = od::Product(batch.sizes);
  const int64_t splits = count == 1 && whole.c_stride == whole.n ? CountSplits(whole) : 1;
  if (splits > 1) return MultiplySplitK(call, whole, splits, uses_onednn);
  const Tiling tiling(whole, count);
  if (count * tiling.count == 1) return MultiplyTile(whole, uses_onednn);
  call.ParallelFor(count * tiling.count, tiling.grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      Product tile = tiling.Tile(whole, task % tiling.count);
      int64_t rest = task / tiling.count;
      for (size_t axis = 0; rest > 0; rest /= batch.sizes[axis++]) {
        const int64_t index = rest % batch.sizes[axis];
        tile.a += index * batch.a_strides[axis];
        tile.b += index * batch.b_strides[axis];
        tile.c += index * batch.c_strides[axis];
      }
      MultiplyTile(tile, uses_onednn);
    }
  });
}

}  // namespace tuned
