#include "gemm.h"

#include <bit>

#include "narrow/widening.h"
#include "onednn.h"

namespace tuned {
namespace {

// A band of A or C should stay in the L2 cache between the product and its formulas.
constexpr int64_t kBandFloats = 48 << 10;
constexpr int64_t kFewestBandRows = 96;  // which repay reading B

// A small C with long sums is better cut along k: each operand is then read only once, and in
// order. The cut changes the bits, so it depends on the shapes alone.
int64_t CountSplits(int64_t m, int64_t n, int64_t k) {
  constexpr int64_t kMostSplits = 32;
  int64_t worthwhile = 1;
  if (m <= Product::kFlatRows) {
    constexpr int64_t kWidestFlat = 2048;
    constexpr int64_t kFloatsOfSplit = 128 << 10;
    if (n <= kWidestFlat) worthwhile = std::min(n * k / kFloatsOfSplit, k / 32);
  } else {
    constexpr int64_t kLargestC = 16 << 10;
    if (m * n <= kLargestC && k >= 16 * std::max(m, n))
      worthwhile = std::min(m * n * k / kGrainMultiplyAdds, k / Product::kBlockDepth);
  }
  return static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(worthwhile, 1, kMostSplits)));
}

// oneDNN has code for sums that run along memory, where our vectors would be nearly empty.
// Elsewhere it copies both operands on every call, and measures no faster.
bool OneDnnIsFaster(const Product& p) {
  return (p.n == 1 || (p.m <= Product::kFlatRows && p.b_transposed)) &&
         static_cast<double>(p.m * p.n) * static_cast<double>(p.k) >= 4096;
}

}  // namespace

void Gemm::Batch::Add(int64_t size, int64_t a_stride, int64_t b_stride, int64_t c_stride) {
  if (size == 1) return;
  sizes.push_back(size);
  a_strides.push_back(a_stride);
  b_strides.push_back(b_stride);
  c_strides.push_back(c_stride);
}

// It may if each element of the addend is read before that of C is first written.
bool MayOverwriteAddend(const Context& context, int64_t m, int64_t n, int64_t k,
                        const Epilogue& epilogue) {
  const bool has_tiles =
      context.engine != Engine::kOneDnn && k > 0 && m > Product::kFlatRows && n > 1;
  return has_tiles && CountSplits(m, n, k) == 1 &&
         (epilogue.adds_early || k <= Product::kBlockDepth);
}

// `block` is where the band lies in C, as the epilogue counts.
void Gemm::MultiplyBand(const Job& job, Product band, Block block, float* staging,
                        bool uses_onednn) const {
  const auto& [prologue, epilogue] = job.absorbed;
  const bool stages_as_it_goes = !prologue.empty() && !prologue.has_rest() &&
                                 prologue.in_registers().addend == nullptr && !band.is_flat &&
                                 !uses_onednn;
  if (stages_as_it_goes) {
    band.prologue = &prologue.in_registers();
    band.staging = staging;
  } else if (!prologue.empty()) {
    const int64_t first_row = block.first / block.stride;
    prologue.Apply({first_row * band.k,
                    band.k,
                    band.m,
                    band.k,
                    {band.a, band.a_rows.stride},
                    {staging, band.k}});
    band.a = staging;
    band.a_rows = {band.k};
  }
  if (uses_onednn && dnn::Multiply(band)) return epilogue.Apply(block);
  band.epilogue = epilogue.in_registers().From(block.first % job.product.n, block.first);
  band.epilogue.addend_stride = block.stride;
  context_.matrix.multiply(band);
  epilogue.ApplyRest(block);
}

void Gemm::MultiplySplitK(const od::Call& call, const Job& job, int64_t splits,
                          bool uses_onednn) const {
  Product whole = job.product;
  if (!job.absorbed.prologue.empty()) {
    float* staging = call.Scratch<float>(whole.m * whole.k).data();
    job.absorbed.prologue.Apply(
        {0, whole.k, whole.m, whole.k, {whole.a, whole.a_rows.stride}, {staging, whole.k}});
    whole.a = staging;
    whole.a_rows = {whole.k};
  }
  const int64_t size = whole.m * whole.n;
  const int64_t depth = CeilDiv(whole.k, splits);
  float* partials = call.Scratch<float>(splits * size).data();
  call.ParallelFor(whole.k, depth, [&](int64_t begin, int64_t end) {
    Product split = whole;
    split.k = end - begin;
    split.a += whole.a_cols[begin];
    split.b += whole.b_transposed ? begin : begin * whole.b_stride;
    split.c = partials + begin / depth * size;
    split.c_stride = whole.n;
    if (!uses_onednn || !dnn::Multiply(split)) context_.matrix.multiply(split);
  });
  const Rows<float> c{whole.c, whole.c_stride};
  const bool is_dense = whole.m == 1 || c.stride == whole.n;
  float* sums = is_dense ? c.first : call.Scratch<float>(size).data();
  SumRows(call, context_, partials, CeilDiv(whole.k, depth), sums, size);
  for (int64_t row = 0; !is_dense && row < whole.m; ++row)
    std::copy_n(sums + row * whole.n, whole.n, c[row]);
  job.absorbed.epilogue.Apply({0, job.dense_c_stride, whole.m, whole.n, {c.first, c.stride}, c});
}

// Transposing B takes time that the multipliers cannot hide, so a B that stays the same is kept so.
void Gemm::UsePackedB(Product& whole, od::Tensor b) {
  const int64_t width = context_.matrix.panel_width;
  weights_.See(b);
  const auto pack = [&](float* panels) { context_.matrix.pack(whole, panels); };
  if (const float* panels = weights_.Get(PackedWeights::kTransposedPanels, whole.k, whole.n,
                                         whole.PackedFloats(width), pack))
    whole.UsePacked(panels, width);
}

// False, having done nothing, unless it is one product of plain rows that may use bfloat16.
bool Gemm::RunInPairs(const od::Call& call, const Job& job) {
  const Product& p = job.product;
  if (!job.weights || !job.batch.sizes.empty() || p.a_cols.stride != 1 || p.accumulate ||
      !PairGemm::Suits(context_, job.a_dtype, job.weights->dtype(), p.k, p.n))
    return false;
  pairs_.Run(call, {.m = p.m,
                    .a = {p.a, p.a_rows.stride},
                    .b = {*job.weights, 1, p.k, p.n, p.b_transposed},
                    .c = {p.c, p.c_stride},
                    .prologue = job.absorbed.prologue,
                    .epilogue = job.absorbed.epilogue,
                    .keeps_rows_apart = job.keeps_rows_apart});
  return true;
}

void Gemm::Run(const od::Call& call, Job job) {
  if (RunInPairs(call, job)) return;
  Product& whole = job.product;
  if (job.weights) whole.b = Widened(call, context_, *job.weights).data();
  const Batch& batch = job.batch;
  const int64_t count = od::Product(batch.sizes);
  if (job.dense_c_stride == 0) job.dense_c_stride = whole.c_stride;
  const bool uses_onednn = !job.keeps_rows_apart && context_.UsesOneDnn(OneDnnIsFaster(whole));
  whole.is_flat = !job.keeps_rows_apart && whole.m <= Product::kFlatRows && !whole.b_transposed;
  if (!uses_onednn && whole.b_transposed && job.weights && job.weights->size() == whole.k * whole.n)
    UsePackedB(whole, *job.weights);
  const int64_t splits =
      count == 1 && !job.keeps_rows_apart ? CountSplits(whole.m, whole.n, whole.k) : 1;
  if (splits > 1) return MultiplySplitK(call, job, splits, uses_onednn);

  // oneDNN's bits do depend on the cut, so it gets the same one on any machine.
  constexpr int kThreadsForOneDnn = 16;
  constexpr int64_t kFlatColUnit = 128;
  Tiling::Problem problem{count,
                          whole.m,
                          whole.n,
                          whole.k,
                          whole.k,
                          context_.lanes,
                          uses_onednn ? kThreadsForOneDnn : call.threads()};
  if (whole.packed_depth > 0) problem.col_unit = context_.matrix.panel_width;
  if (whole.is_flat) problem.col_unit = kFlatColUnit;
  const Tiling& tiling = tilings_.Get(problem, [&] { return Tiling(problem); });

  const int64_t staged_depth =
      job.absorbed.prologue.empty() ? 0 : CeilDiv(whole.k, kMaxLanes) * kMaxLanes;
  const auto band_rows = [&](int64_t cols) {
    return std::max(kBandFloats / std::max(cols, staged_depth), kFewestBandRows);
  };
  const WorkerScratch staging(call, std::min(band_rows(1), tiling.most_rows()) * staged_depth);
  tiling.ForEachTile(call, [&](const Tiling::Tile& tile, int worker) {
    Product matrix = whole;
    int64_t c_offset = 0;
    for (int64_t axis = 0, rest = tile.matrix; rest > 0; rest /= batch.sizes[axis++]) {
      const int64_t index = rest % batch.sizes[axis];
      matrix.a += index * batch.a_strides[axis];
      matrix.b += index * batch.b_strides[axis];
      c_offset += index * batch.c_strides[axis];
    }
    if (tile.cols.end < whole.n) matrix.next_b = matrix.BFromColumn(tile.cols.end);
    matrix.b = matrix.BFromColumn(tile.cols.begin);
    matrix.n = tile.cols.size();
    c_offset += tile.cols.begin;
    ForEachBand(tile.rows, band_rows(matrix.n), [&](od::Interval rows) {
      Product band = matrix;
      band.m = rows.size();
      band.a += band.a_rows[rows.begin];
      band.c += c_offset + rows.begin * band.c_stride;
      const Block block{c_offset + rows.begin * job.dense_c_stride,
                        job.dense_c_stride,
                        band.m,
                        band.n,
                        {band.c, band.c_stride},
                        {band.c, band.c_stride}};
      MultiplyBand(job, band, block, staging[worker], uses_onednn);
    });
  });
}

}  // namespace tuned
