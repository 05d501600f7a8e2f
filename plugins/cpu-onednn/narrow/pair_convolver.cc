#include "narrow/pair_convolver.h"

#include "common/convolution.h"

namespace tuned {
namespace {

using od::Interval;
using od::WindowGeometry;

// Writes the window of each of these output pixels as one row, with zeros for the padding.
void CopyWindows(const WindowGeometry& g, Rows<const float> x, Interval pixels, float* rows) {
  const int64_t channels = x.stride;
  const int64_t line_floats = g.cols.window * channels;
  for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
    const int64_t col = pixel % g.cols.output;
    const int64_t row = pixel / g.cols.output % g.rows.output;
    const int64_t image = pixel / g.cols.output / g.rows.output;
    const Interval down = g.rows.Taps(row);
    const Interval across = g.cols.Taps(col);
    if (down.size() < g.rows.window || across.size() < g.cols.window)
      std::fill_n(rows, g.rows.window * line_floats, 0.F);
    const int64_t run = g.cols.dilation == 1 ? across.size() : 1;  // of adjacent cells
    for (int64_t i = down.begin; i < down.end; ++i) {
      const int64_t line = image * g.rows.input + g.rows.Start(row) + i * g.rows.dilation;
      for (int64_t j = across.begin; j < across.end; j += run) {
        const int64_t cell = line * g.cols.input + g.cols.Start(col) + j * g.cols.dilation;
        std::copy_n(x[cell], run * channels, rows + i * line_floats + j * channels);
      }
    }
    rows += g.rows.window * line_floats;
  }
}

PairedMatrix MatrixOf(const WindowGeometry& g, od::Tensor filter) {
  return {filter, g.rows.window * g.cols.window, g.in_channels, g.out_channels};
}

}  // namespace

bool PairConvolver::Suits(const WindowGeometry& g, od::Tensor filter) const {
  return g.groups == 1 && g.in_channels > 1 &&
         PairGemm::Suits(context_, filter.dtype(), filter.dtype(),
                         g.rows.window * g.cols.window * g.in_channels, g.out_channels);
}

bool PairConvolver::MultipliesPadding(const WindowGeometry& geometry) const {
  return common::HasPadding(geometry) && PrefersOneDnn(context_, Arithmetic::kBFloat16Pairs);
}

Rows<const float> PairConvolver::PairChannels(const od::Call& call, const WindowGeometry& g,
                                              Rows<const float> x) const {
  const int64_t cells = g.batch * g.rows.input * g.cols.input;
  const int64_t width = CeilDiv(g.in_channels, 2);
  const Rows<float> words{call.Scratch<float>(cells * width).data(), width};
  ForEachShare(call, cells, cells * g.in_channels / (kGrainElements / 4),
               [&](int64_t begin, int64_t end) {
                 context_.conversions.pair_columns({x[begin], x.stride}, words[begin], end - begin,
                                                   g.in_channels);
               });
  return {words.first, width};
}

// The words of the cells that a 1x1 window with strides reads for these output pixels.
void PairConvolver::PairPicked(const WindowGeometry& g, Rows<const float> x, Interval pixels,
                               float* words) const {
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const int64_t line = pixel / g.cols.output;
    const int64_t col = pixel % g.cols.output;
    const int64_t count = std::min(g.cols.output - col, pixels.end - pixel);
    const int64_t row = line / g.rows.output * g.rows.input + g.rows.Start(line % g.rows.output);
    context_.conversions.pair_columns(
        {x[row * g.cols.input + g.cols.Start(col)], x.stride * g.cols.stride}, words, count,
        g.in_channels);
    words += count * CeilDiv(g.in_channels, 2);
    pixel += count;
  }
}

Convolver::Operands PairConvolver::InWords(const od::Call& call, const WindowGeometry& g,
                                           od::Tensor filter, Convolver::Operands operands) {
  operands.first = PairChannels(call, g, operands.first);
  operands.second = gemm_.Pack(call, MatrixOf(g, filter), g.out_channels);
  operands.arithmetic = Arithmetic::kBFloat16Pairs;
  return operands;
}

void PairConvolver::Run(const od::Call& call, const WindowGeometry& g, od::Tensor filter,
                        const Convolver::Operands& operands) {
  const PairedMatrix b = MatrixOf(g, filter);
  const int64_t pixels = g.batch * g.rows.output * g.cols.output;
  const auto& [prologue, epilogue] = operands.absorbed;
  if (IsPointwise(g))
    return gemm_.Run(call, {pixels, operands.first, b, operands.result, prologue, epilogue});

  const auto multiply = [&](const auto& stage) {
    const Panels panels{b.words(), b.n, context_.matrix.panel_width};
    gemm_.words().Run(call, {.arithmetic = Arithmetic::kBFloat16Pairs,
                             .m = pixels,
                             .panels = panels,
                             .b = gemm_.Pack(call, b, panels.width),
                             .c = operands.result,
                             .epilogue = operands.absorbed.epilogue,
                             .stage = std::cref(stage)});
  };
  if (b.runs == 1 && !common::HasPadding(g))
    return multiply([&](Interval band, float* rows) { PairPicked(g, operands.first, band, rows); });
  if (PrefersOneDnn(context_, Arithmetic::kBFloat16Pairs) &&
      (operands.filter_is_finite || !common::HasPadding(g))) {
    const Rows<const float> words = PairChannels(call, g, operands.first);
    return multiply([&](Interval band, float* rows) { CopyWindows(g, words, band, rows); });
  }
  convolvers_.Get(g, [&] { return MakeWindowed(context_, g); })
      ->Run(call, InWords(call, g, filter, operands));
}

}  // namespace tuned
