// The gradients of a depthwise convolution. They take only the terms that the op has.

#include "convolvers/convolver.h"

namespace tuned {
namespace {

using od::WindowAxis;
using od::WindowGeometry;

// A multiply-add loads its own operands, and so costs some eight times a product's.
constexpr int64_t kGrainTerms = kGrainMultiplyAdds / 8;

// Calls `body(row, output, input, tap)` for each tap in one row of the filter. The three are where
// the tap's floats start: in a row of the output, in a row of the input, and in that of the filter.
template <class Body>
void ForEachTap(const WindowGeometry& g, const Body& body) {
  const WindowAxis& cols = g.cols;
  const int64_t channels = g.in_channels;
  for (int64_t tap = 0; tap < cols.window; ++tap) {
    const int64_t shift = tap * cols.dilation - cols.pad_before;
    const auto first_from = [&](int64_t cell) {
      return std::min(CeilDiv(std::max<int64_t>(cell - shift, 0), cols.stride), cols.output);
    };
    const int64_t first = first_from(0);
    const TapRow row{first_from(cols.input) - first, channels, cols.stride * channels};
    if (row.pixels > 0)
      body(row, first * channels, (first * cols.stride + shift) * channels, tap * channels);
  }
}

class InputGradient : public Convolver {
 public:
  InputGradient(const Context& context, const WindowGeometry& geometry)
      : context_(context), g_(geometry) {}

  void Run(const od::Call& call, const Operands& operands) override {
    const int64_t terms = g_.batch * g_.rows.output * g_.cols.output * FilterFloats(g_);
    ForEachShare(call, g_.batch * g_.rows.input, terms / kGrainTerms,
                 [&](int64_t line, int64_t end) {
                   for (; line < end; ++line) FillRow(operands, line);
                 });
  }

 private:
  void FillRow(const Operands& operands, int64_t line) const {
    const WindowAxis& rows = g_.rows;
    float* dx = operands.result[line * g_.cols.input];
    std::fill_n(dx, g_.cols.input * g_.in_channels, 0.F);
    for (int64_t tap_row = 0; tap_row < rows.window; ++tap_row) {
      const int64_t start = line % rows.input + rows.pad_before - tap_row * rows.dilation;
      if (start < 0 || start % rows.stride != 0 || start / rows.stride >= rows.output) continue;
      const int64_t output_line = line / rows.input * rows.output + start / rows.stride;
      const float* dy = operands.first[output_line * g_.cols.output];
      const float* filter = operands.second + tap_row * g_.cols.window * g_.in_channels;
      ForEachTap(g_, [&](const TapRow& row, int64_t output, int64_t input, int64_t tap) {
        context_.spread_tap(row, dy + output, filter + tap, dx + input);
      });
    }
  }

  const Context& context_;
  WindowGeometry g_;
};

class FilterGradient : public Convolver {
 public:
  FilterGradient(const Context& context, const WindowGeometry& geometry)
      : context_(context), g_(geometry) {}

  void Run(const od::Call& call, const Operands& operands) override {
    constexpr int64_t kMostSlices = 64;
    const int64_t size = FilterFloats(g_);
    const int64_t lines = g_.batch * g_.rows.output;
    const int64_t grain =
        std::max(CeilDiv(lines, kMostSlices), CeilDiv(kGrainTerms, g_.cols.output * size));
    const int64_t slices = CeilDiv(lines, grain);
    float* partials = call.Scratch<float>(slices * size).data();
    call.ParallelFor(lines, grain, [&](int64_t line, int64_t end) {
      float* sums = partials + line / grain * size;
      std::fill_n(sums, size, 0.F);
      for (; line < end; ++line) AddRow(operands, line, sums);
    });
    SumRows(call, context_, partials, slices, operands.result.first, size);
  }

 private:
  void AddRow(const Operands& operands, int64_t line, float* sums) const {
    const WindowAxis& rows = g_.rows;
    const float* dy = operands.second + line * g_.cols.output * g_.in_channels;
    const int64_t first_line = line / rows.output * rows.input + rows.Start(line % rows.output);
    const od::Interval taps = rows.Taps(line % rows.output);
    for (int64_t tap_row = taps.begin; tap_row < taps.end; ++tap_row) {
      const float* x = operands.first[(first_line + tap_row * rows.dilation) * g_.cols.input];
      float* filter = sums + tap_row * g_.cols.window * g_.in_channels;
      ForEachTap(g_, [&](const TapRow& row, int64_t output, int64_t input, int64_t tap) {
        context_.correlate_tap(row, dy + output, x + input, filter + tap);
      });
    }
  }

  const Context& context_;
  WindowGeometry g_;
};

}  // namespace

std::unique_ptr<Convolver> MakeDepthwiseInputGradient(const Context& context,
                                                      const WindowGeometry& geometry) {
  return std::make_unique<InputGradient>(context, geometry);
}

std::unique_ptr<Convolver> MakeDepthwiseFilterGradient(const Context& context,
                                                       const WindowGeometry& geometry) {
  return std::make_unique<FilterGradient>(context, geometry);
}

}  // namespace tuned
