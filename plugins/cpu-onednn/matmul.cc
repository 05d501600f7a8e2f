#include "matmul.h"

#include "common/broadcast.h"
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
int64_t CountLayers(const Product& p) {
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

od::Dims BatchDims(od::Tensor matrices) { return matrices.dims().first(matrices.rank() - 2); }

// Which matrix of an operand goes into matrix `index` of the result.
int64_t BroadcastIndex(od::Dims operand, od::Dims result, int64_t index) {
  int64_t found = 0;
  int64_t stride = 1;
  for (size_t axis = result.size(); axis-- > 0; index /= result[axis]) {
    const int64_t size = common::AlignedSize(operand, result.size(), axis);
    found += index % size * stride;
    stride *= size;
  }
  return found;
}

}  // namespace

MatMul::MatMul(const od::Node& node, const Context& context, Tail tail)
    : context_(context),
      tail_(std::move(tail)),
      weights_(*context.packed),
      is_batched_(node.op() != "MatMul"),
      broadcasts_(node.op() != "BatchMatMul"),
      transpose_a_(node.Bool(is_batched_ ? "adj_x" : "transpose_a")),
      transpose_b_(node.Bool(is_batched_ ? "adj_y" : "transpose_b")) {}

void MatMul::RequireRanks(od::Tensor a, od::Tensor b) const {
  if (!is_batched_) {
    a.RequireRank(2, "a");
    b.RequireRank(2, "b");
  }
  od::Require(a.rank() >= 2 && b.rank() >= 2, "x and y must have rank 2 or more, but have shapes ",
              a.dims(), " and ", b.dims());
  od::Require(broadcasts_ || od::SameDims(BatchDims(a), BatchDims(b)),
              "x and y must have the same batch dimensions, but have shapes ", a.dims(), " and ",
              b.dims());
}

void MatMul::MultiplyTile(const Product& tile, bool uses_onednn) const {
  if (!uses_onednn || !dnn::Multiply(tile)) {
    return context_.matrix.multiply(tile);
  }
  if (tile.epilogue.empty()) return;
  for (float* row = tile.c; row != tile.c + tile.m * tile.c_stride; row += tile.c_stride) {
    context_.elementwise.finish_rows(row, tile.epilogue, row, 1, tile.n);
  }
}

void MatMul::MultiplyInLayers(const od::Call& call, const Product& whole, int64_t layers,
                              bool uses_onednn) const {
  const int64_t size = whole.m * whole.n;
  const int64_t depth = CeilDiv(whole.k, layers);
  float* partials = call.Scratch<float>(layers * size).data();
  call.ParallelFor(whole.k, depth, [&](int64_t begin, int64_t end) {
    Product layer = whole;
    layer.k = end - begin;
    layer.a += whole.a_cols[begin];
    layer.b += whole.b_transposed ? begin : begin * whole.b_stride;
    layer.c = partials + begin / depth * size;
    layer.epilogue = {};
    MultiplyTile(layer, uses_onednn);
  });
  SumRows(call, context_, partials, CeilDiv(whole.k, depth), whole.c, size);
  context_.elementwise.finish_rows(whole.c, whole.epilogue, whole.c, whole.m, whole.n);
}

void MatMul::operator()(od::Call& call) {
  const od::In<float> a = call.input(0);
  const od::In<float> b = call.input(1);
  RequireRanks(a, b);
  const od::Dims a_dims = a.dims().last(2);
  const od::Dims b_dims = b.dims().last(2);
  const int64_t m = a_dims[transpose_a_ ? 1 : 0];
  const int64_t k = a_dims[transpose_a_ ? 0 : 1];
  const int64_t n = b_dims[transpose_b_ ? 0 : 1];
  od::Require(k == b_dims[transpose_b_ ? 1 : 0], "matrices of shapes ", a.dims(),
              transpose_a_ ? " (transposed)" : "", " and ", b.dims(),
              transpose_b_ ? " (transposed)" : "", " do not agree in their inner dimension");
  od::DimVector dims = common::BroadcastDims(BatchDims(a), BatchDims(b));
  dims.push_back(m);
  dims.push_back(n);
  tail_.Run(call, dims, [&](Tail::Target c) { Multiply(call, a, b, c); });
}

void MatMul::Multiply(const od::Call& call, od::In<float> a, od::In<float> b, Tail::Target target) {
  const od::Out<float> c = target.tensor;
  const Epilogue epilogue = target.epilogue;
  const od::Dims batch_dims = BatchDims(c);
  const int64_t m = c.dim(c.rank() - 2);
  const int64_t n = c.dim(c.rank() - 1);
  const int64_t k = a.dim(a.rank() - (transpose_a_ ? 2 : 1));
  if (c.size() == 0) return;
  if (k == 0) {
    std::fill(c.begin(), c.end(), 0.F);
    return context_.elementwise.finish_rows(c.data(), epilogue, c.data(), c.size() / n, n);
  }

  // Matrices that all meet the same B are the rows of one tall A.
  const bool is_stacked = !transpose_a_ && b.size() == k * n;
  const int64_t batch = is_stacked ? 1 : od::Product(batch_dims);
  Product whole{.m = is_stacked ? c.size() / n : m,
                .n = n,
                .k = k,
                .a = a.data(),
                .a_rows = {transpose_a_ ? 1 : k},
                .a_cols = {transpose_a_ ? m : 1},
                .b = b.data(),
                .b_stride = b.dims().back(),
                .b_transposed = transpose_b_,
                .c = c.data(),
                .c_stride = n,
                .epilogue = epilogue};
  const bool uses_onednn = context_.UsesOneDnn(OneDnnIsFaster(whole));
  whole.is_flat = whole.m <= Product::kFlatRows && !transpose_b_;
  const MatrixRoutines& matrix = context_.matrix;
  if (!uses_onednn && !whole.is_flat && b.size() == k * n &&
      (transpose_b_ || n > matrix.panel_width)) {
    weights_.See(b);
    const auto layout = transpose_b_ ? PackedWeights::kTransposedPanels : PackedWeights::kPanels;
    const auto pack = [&](float* panels) { matrix.pack(whole, panels); };
    if (const float* panels = weights_.Get(layout, k, n, matrix.PackedFloats(k, n), pack))
      whole.UsePacked(panels, matrix.panel_width);
  }
  const int64_t layers = batch == 1 ? CountLayers(whole) : 1;
  if (layers > 1) return MultiplyInLayers(call, whole, layers, uses_onednn);
  const Tiling tiling(whole, batch);
  if (batch * tiling.count == 1) return MultiplyTile(whole, uses_onednn);
  call.ParallelFor(batch * tiling.count, tiling.grain, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t index = task / tiling.count;
      Product tile = tiling.Tile(whole, task % tiling.count);
      tile.a += BroadcastIndex(BatchDims(a), batch_dims, index) * m * k;
      tile.b += BroadcastIndex(BatchDims(b), batch_dims, index) * k * n;
      tile.c += index * m * n;
      MultiplyTile(tile, uses_onednn);
    }
  });
}

void RegisterMatMuls(od::Plugin& plugin, const Context& context) {
  for (const char* op : {"MatMul", "BatchMatMul", "BatchMatMulV2"}) {
    plugin.KernelWith<MatMul>(op, {kFloat32}, &context);
  }
  plugin.KernelWith<MatMul>(
      "BatchMatMulV3", {od::Where<float>("Ta"), od::Where<float>("Tb"), od::Where<float>("Tout")},
      &context);
}

}  // namespace tuned
