#include "narrow/word_gemm.h"

namespace tuned {

using od::Interval;

const float* WordCache::Get(const od::Call& call, od::Tensor tensor, Form form, int64_t floats,
                            const std::function<void(float*)>& pack) {
  const auto fill = [&](float* words) {
    call.ParallelFor(floats, 4 * kGrainElements, [&](int64_t begin, int64_t end) {
      std::fill(words + begin, words + end, 0.F);
    });
    pack(words);
  };
  weights_.See(tensor);
  if (const float* kept = weights_.Get(form.layout, form.depth, form.n, floats, fill)) return kept;
  float* words = call.Scratch<float>(floats).data();
  fill(words);
  return words;
}

bool PrefersOneDnn(const Context& context, Arithmetic arithmetic) {
  return arithmetic != Arithmetic::kWholeFloats && context.matrix.panel_width == dnn::kPanelWidth &&
         context.engine != Engine::kSimd && context.UsesOneDnn(dnn::HasAmx());
}

void WordGemm::Run(const od::Call& call, const Job& job) {
  // AMX multiplies 16 rows at a time.
  const bool has_rows = job.m > Product::kFlatRows || context_.engine == Engine::kOneDnn;
  if (has_rows && !job.keeps_rows_apart && PrefersOneDnn(context_, job.arithmetic)) {
    const Shape shape{job.arithmetic, job.m, job.panels.n, job.panels.words};
    const std::optional<FixedTiles>& tiles =
        fixed_tiles_.Get(shape, [&] { return MakeTiles(job); });
    if (tiles) return RunOnOneDnn(call, job, *tiles);
  }
  RunOnOwnLoops(call, job);
}

void WordGemm::FinishIntegers(const Job& job, const Block& block) const {
  for (int64_t row = 0; row < block.rows; ++row) {
    context_.conversions.finish_sums(block.x[row], job.offsets + block.first % job.panels.n,
                                     job.gives_floats, block.y[row], block.cols);
  }
  Block finished = block;
  finished.x = {block.y.first, block.y.stride};
  job.epilogue.Apply(finished);
}

void WordGemm::RunOnOwnLoops(const od::Call& call, const Job& job) {
  // As in Gemm, a band of A or C stays in the L2 cache.
  constexpr int64_t kBandFloats = 48 << 10;
  constexpr int64_t kFewestBandRows = 96;
  const int64_t words = job.panels.words;
  const Tiling::Problem problem{
      1, job.m, job.panels.n, words, words, job.panels.width, call.threads()};
  const Tiling& tiling = tilings_.Get(problem, [&] { return Tiling(problem); });
  const int64_t staged = words + job.workspace;
  const auto band_rows = [&](int64_t cols) {
    return std::max(kBandFloats / std::max(cols, staged), kFewestBandRows);
  };
  const WorkerScratch staging(call, std::min(band_rows(1), tiling.most_rows()) * staged);
  tiling.ForEachTile(call, [&](const Tiling::Tile& tile, int worker) {
    const int64_t col = tile.cols.begin;
    Product band{.n = tile.cols.size(),
                 .k = words,
                 .a = staging[worker],
                 .a_rows = {words},
                 .a_cols = {1},
                 .b = job.b + job.panels.At(0, col),
                 .b_stride = job.panels.width,
                 .packed_depth = job.panels.depth(),
                 .c_stride = job.c.stride,
                 .arithmetic = job.arithmetic};
    if (tile.cols.end < job.panels.n) band.next_b = job.b + job.panels.At(0, tile.cols.end);
    ForEachBand(tile.rows, band_rows(band.n), [&](Interval rows) {
      job.stage(rows, staging[worker]);
      band.m = rows.size();
      band.c = job.c[rows.begin] + col;
      const Block block{rows.begin * job.panels.n + col, job.panels.n,           band.m, band.n,
                        {band.c, band.c_stride},         {band.c, band.c_stride}};
      if (job.offsets == nullptr)
        band.epilogue = job.epilogue.in_registers().From(col, block.first);
      context_.matrix.multiply(band);
      if (job.offsets != nullptr) return FinishIntegers(job, block);
      job.epilogue.ApplyRest(block);
    });
  });
}

std::optional<WordGemm::FixedTiles> WordGemm::MakeTiles(const Job& job) const {
  constexpr int64_t kEnoughTasks = 16;
  constexpr int64_t kFewestRows = 32;
  const int64_t m = job.m;
  const int64_t n = job.panels.n;
  FixedTiles tiles{.rows = 128, .cols = 4 * dnn::kPanelWidth};
  const auto are_few = [&] {
    return CeilDiv(m, tiles.rows) * CeilDiv(n, tiles.cols) < kEnoughTasks;
  };
  while (are_few() && tiles.rows > kFewestRows) tiles.rows /= 2;
  while (are_few() && tiles.cols > dnn::kPanelWidth) tiles.cols /= 2;

  const std::array heights = {std::min(m, tiles.rows), (m - 1) % tiles.rows + 1};
  const std::array widths = {std::min(n, tiles.cols), (n - 1) % tiles.cols + 1};
  for (const int i : {0, 1}) {
    for (const int j : {0, 1}) {
      std::optional<dnn::Primitive>& primitive = tiles.primitives[i][j];
      if (i == 1 && heights[1] == heights[0]) {
        primitive = tiles.primitives[0][j];
      } else if (j == 1 && widths[1] == widths[0]) {
        primitive = tiles.primitives[i][0];
      } else {
        primitive = dnn::MakeWordProduct(context_.load, job.arithmetic, heights[i], widths[j],
                                         job.panels.words);
      }
      if (!primitive) return std::nullopt;
      tiles.scratch_floats = std::max(tiles.scratch_floats, primitive->scratch_floats());
    }
  }
  return tiles;
}

// The sums go to a buffer first, since C may be the memory of the epilogue's addend.
void WordGemm::RunOnOneDnn(const od::Call& call, const Job& job, const FixedTiles& tiles) const {
  const int64_t n = job.panels.n;
  const int64_t across = CeilDiv(n, tiles.cols);
  const WorkerScratch staging(call, tiles.rows * (job.panels.words + job.workspace));
  const WorkerScratch sums(call, tiles.rows * tiles.cols);
  const WorkerScratch scratch(call, tiles.scratch_floats);
  const std::span<int64_t> staged_rows = call.Scratch<int64_t>(call.threads());
  std::ranges::fill(staged_rows, -1);
  call.ParallelFor(
      CeilDiv(job.m, tiles.rows) * across, 1, [&](int64_t task, int64_t /*end*/, int worker) {
        const int64_t row = task / across * tiles.rows;
        const int64_t col = task % across * tiles.cols;
        const int64_t rows = std::min(tiles.rows, job.m - row);
        const int64_t cols = std::min(tiles.cols, n - col);
        if (std::exchange(staged_rows[worker], row) != row)
          job.stage({row, row + rows}, staging[worker]);
        tiles.primitives[row + rows == job.m ? 1 : 0][col + cols == n ? 1 : 0]->Run(
            {staging[worker], job.b + job.panels.At(0, col)}, sums[worker], scratch[worker]);
        const Block block{
            row * n + col, n, rows, cols, {sums[worker], cols}, {job.c[row] + col, job.c.stride}};
        if (job.offsets != nullptr) return FinishIntegers(job, block);
        if (!job.epilogue.empty()) return job.epilogue.Apply(block);
        context_.elementwise.apply_epilogue(block.x, {}, block.y, rows, cols);
      });
}

}  // namespace tuned
