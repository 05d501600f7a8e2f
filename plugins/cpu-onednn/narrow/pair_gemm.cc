#include "narrow/pair_gemm.h"

#include "narrow/widening.h"

namespace tuned {

bool PairGemm::Suits(const Context& context, od_dtype a, od_dtype b, int64_t k, int64_t n) {
  constexpr int64_t kLeastSide = 8;
  const bool may_round = a == OD_BFLOAT16 || (a == OD_FLOAT32 && context.rounds_to_bfloat16);
  return context.matrix.has_pairs && a == b && may_round && std::min(k, n) >= kLeastSide;
}

const float* PairGemm::Pack(const od::Call& call, const PairedMatrix& b, int64_t width) {
  const Panels panels{b.words(), b.n, width};
  const auto pack = [&](float* words) {
    const float* floats = Widened(call, context_, b.tensor).data();
    if (b.is_transposed) {
      float* turned = call.Scratch<float>(b.depth * b.n).data();
      context_.matrix.transpose(floats, b.depth, turned, b.n, b.n, b.depth);
      floats = turned;
    }
    const int64_t in_run = CeilDiv(b.depth, 2);
    call.ParallelFor(panels.words, CeilDiv(kGrainElements, b.n), [&](int64_t row, int64_t end) {
      for (; row < end; ++row) {
        const int64_t term = row % in_run * 2;
        const float* first = floats + (row / in_run * b.depth + term) * b.n;
        for (int64_t col = 0; col < b.n; col += width) {
          context_.conversions.pair_rows(first + col,
                                         term + 1 < b.depth ? first + b.n + col : nullptr,
                                         words + panels.At(row, col), std::min(width, b.n - col));
        }
      }
    });
  };
  const auto layout = width == b.n ? PackedWeights::kPairRows : PackedWeights::kPairPanels;
  return cache_.Get(call, b.tensor, {layout, b.is_transposed ? -b.depth : b.depth, b.n},
                    panels.floats(), pack);
}

void PairGemm::Run(const od::Call& call, const Job& job) {
  const int64_t k = job.b.depth;
  const Panels panels{job.b.words(), job.b.n, context_.matrix.panel_width};
  const auto stage = [&](od::Interval rows, float* words) {
    Rows<const float> a{job.a[rows.begin], job.a.stride};
    if (!job.prologue.empty()) {
      float* prepared = words + rows.size() * panels.words;
      job.prologue.Apply({rows.begin * k, k, rows.size(), k, a, {prepared, k}});
      a = {prepared, k};
    }
    context_.conversions.pair_columns(a, words, rows.size(), k);
  };
  gemm_.Run(call, {.arithmetic = Arithmetic::kBFloat16Pairs,
                   .m = job.m,
                   .panels = panels,
                   .b = Pack(call, job.b, panels.width),
                   .c = job.c,
                   .epilogue = job.epilogue,
                   .stage = std::cref(stage),
                   .workspace = job.prologue.empty() ? 0 : k,
                   .keeps_rows_apart = job.keeps_rows_apart});
}

}  // namespace tuned
