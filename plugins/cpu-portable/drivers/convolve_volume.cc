// For each group, the windows of a block of pixels become the rows of a matrix, the patches, which
// is multiplied by the group's columns of the filter.
#include "drivers/convolve_volume.h"

#include <cmath>

#include "drivers/gemm.h"

namespace portable {
namespace {

using common::Goal;

template <class T>
struct Convolver {
  static constexpr int64_t kBlock = 64;

  // The zeros that stand for padding in a patch must meet no infinity and no NaN.
  bool MustSkipPadding() const {
    const auto is_finite = [](const T* first, int64_t count) {
      return std::all_of(first, first + count, [](T value) { return std::isfinite(value); });
    };
    if (goal == Goal::kOutput) return !is_finite(t.filter, depth * stride);
    return goal == Goal::kFilterGradient && !is_finite(t.output, g.batch * g.pixels() * stride);
  }

  void AddBlock(int64_t first, int64_t count, int64_t group, T* patches) const {
    const int64_t column = group * out;
    const int64_t pixels = first * stride + column;
    if (goal == Goal::kInputGradient) {
      Gemm<T>({count, depth, out}, {t.output + pixels, stride},
              Matrix<T>{t.filter + column, stride}.Transposed(), patches, depth);
    } else {
      std::fill_n(patches, count * depth, 0);
    }
    for (int64_t i = 0; i < count; ++i) {
      g.ForEachTap(first + i, [&](int64_t tap, int64_t cell) {
        T* patch = patches + i * depth + tap * in;
        const int64_t at = cell * g.channels + group * in;
        if (goal == Goal::kInputGradient) return AddRow(patch, in, t.result + at);
        std::copy_n(t.input + at, in, patch);
      });
    }
    if (goal == Goal::kOutput) {
      Gemm<T>({count, out, depth}, {patches, depth}, {t.filter + column, stride}, t.result + pixels,
              stride);
    } else if (goal == Goal::kFilterGradient) {
      Gemm<T>({depth, out, count}, Matrix<T>{patches, depth}.Transposed(),
              {t.output + pixels, stride}, t.result + column, stride, GemmMode::kAdd);
    }
  }

  // Term by term, for the output or the filter's gradient.
  void AddTaps(int64_t pixel) const {
    g.ForEachTap(pixel, [&](int64_t tap, int64_t cell) {
      for (int64_t c = 0; c < g.channels; ++c) {
        const int64_t weights = (tap * in + c % in) * stride + c / in * out;
        const int64_t outputs = pixel * stride + c / in * out;
        const T x = t.input[cell * g.channels + c];
        if (goal == Goal::kOutput) {
          AddRow(t.filter + weights, out, t.result + outputs, x);
        } else {
          AddRow(t.output + outputs, out, t.result + weights, x);
        }
      }
    });
  }

  const Volume& g;
  Goal goal;
  common::Operands<T> t;
  int64_t in;      // channels of one group
  int64_t stride;  // the output channels of all groups
  int64_t groups = g.channels / in;
  int64_t out = stride / groups;
  int64_t depth = g.taps() * in;  // of a patch
};

}  // namespace

template <class T>
void ConvolveVolume(od::Call& call, const Volume& g, od::Dims filter, Goal goal,
                    const common::Operands<T>& tensors) {
  // An empty filter's other sizes may be anything.
  if (g.channels == 0 || filter.back() == 0) return;
  constexpr int64_t kBlock = Convolver<T>::kBlock;
  const Convolver<T> convolver{g, goal, tensors, filter[filter.size() - 2], filter.back()};
  const PerWorker<T> patches(call, kBlock * convolver.depth);
  const bool skips_padding = convolver.MustSkipPadding();
  // No two tasks may add to one element.
  const int64_t pixels = g.batch * g.pixels();
  int64_t grain = pixels;
  if (goal == Goal::kInputGradient) grain = g.pixels();
  if (goal == Goal::kOutput) grain = kBlock * Grain(kBlock * convolver.depth * filter.back() / 4);
  CancellableFor(call, pixels, grain, [&](int64_t begin, int64_t end, int worker) {
    if (skips_padding) {
      for (int64_t pixel = begin; pixel < end; ++pixel) convolver.AddTaps(pixel);
      return;
    }
    for (int64_t first = begin; first < end; first += kBlock) {
      for (int64_t group = 0; group < convolver.groups; ++group)
        convolver.AddBlock(first, std::min(kBlock, end - first), group, patches.Of(worker));
    }
  });
}

template void ConvolveVolume(od::Call&, const Volume&, od::Dims, Goal,
                             const common::Operands<float>&);
template void ConvolveVolume(od::Call&, const Volume&, od::Dims, Goal,
                             const common::Operands<double>&);

}  // namespace portable
