// A 2-D convolution and its gradients, term by term. Images are NHWC, and filters HWIO.
//
// Padding adds no term to a sum. Faster methods multiply it as zeros, which is the same until a
// zero meets an infinity or a NaN. They then leave the work to DirectConvolution.
#pragma once

#include <opdock/plugin/window.hpp>

#include "common/window_kinds.h"

namespace common {

// Which of the three tensors is computed from the other two.
enum class Goal : uint8_t { kOutput, kInputGradient, kFilterGradient };

// Calls `visit(pixel, tap, cell, count)` for output pixels [begin, end), numbered across the batch.
// Taps from `tap` on read the `count` neighbouring input pixels from `cell` on.
template <class Visit>
void ForEachTapRun(const od::WindowGeometry& g, int64_t begin, int64_t end, const Visit& visit) {
  int64_t x = begin % g.cols.output;
  int64_t y = begin / g.cols.output % g.rows.output;
  int64_t image = begin / g.cols.output / g.rows.output;
  for (int64_t pixel = begin; pixel < end; ++pixel) {
    const od::Interval rows = g.rows.Taps(y);
    const od::Interval cols = g.cols.Taps(x);
    const int64_t run = g.cols.dilation == 1 && g.groups == 1 ? cols.size() : 1;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      const int64_t row = image * g.rows.input + g.rows.Start(y) + i * g.rows.dilation;
      for (int64_t j = cols.begin; j < cols.end; j += run) {
        visit(pixel, i * g.cols.window + j,
              row * g.cols.input + g.cols.Start(x) + j * g.cols.dilation, run);
      }
    }
    if (++x < g.cols.output) continue;
    x = 0;
    if (++y < g.rows.output) continue;
    y = 0;
    ++image;
  }
}

// The three tensors. The one that is the goal is null, and `result` stands for it.
template <class T>
struct Operands {
  const T* input;
  const T* filter;
  const T* output;
  T* result;
};

template <class T>
class DirectConvolution {
 public:
  explicit DirectConvolution(const od::WindowGeometry& g)
      : g_(g), in_(g.in_channels / g.groups), out_(g.out_channels / g.groups) {}

  int64_t pixel_cost() const { return g_.rows.window * g_.cols.window * in_ * g_.out_channels; }

  // Adds to the result what output pixels [begin, end) contribute to it.
  void Add(Goal goal, const Operands<T>& t, int64_t begin, int64_t end, int /*worker*/) const {
    ForEachTapRun(g_, begin, end, [&](int64_t pixel, int64_t tap, int64_t cell, int64_t run) {
      for (int64_t i = 0; i < run; ++i) AddTap(goal, t, pixel, tap + i, cell + i);
    });
  }

 private:
  void AddTap(Goal goal, const Operands<T>& t, int64_t pixel, int64_t tap, int64_t cell) const {
    const int64_t x = cell * g_.in_channels;
    const int64_t w = tap * in_ * g_.out_channels;
    const int64_t y = pixel * g_.out_channels;
    if (goal == Goal::kOutput) {
      ForEachTerm([=](int64_t i, int64_t f, int64_t o) {
        t.result[y + o] += t.input[x + i] * t.filter[w + f];
      });
    } else if (goal == Goal::kInputGradient) {
      ForEachTerm([=](int64_t i, int64_t f, int64_t o) {
        t.result[x + i] += t.output[y + o] * t.filter[w + f];
      });
    } else {
      ForEachTerm([=](int64_t i, int64_t f, int64_t o) {
        t.result[w + f] += t.input[x + i] * t.output[y + o];
      });
    }
  }

  // Calls `body(input channel, element of the tap, output channel)`.
  template <class Body>
  void ForEachTerm(const Body& body) const {
    const int64_t groups = g_.groups;
    if (in_ == 1 && out_ == 1) {
#pragma omp simd
      for (int64_t i = 0; i < groups; ++i) body(i, i, i);
      return;
    }
    for (int64_t group = 0; group < groups; ++group) {
      for (int64_t i = 0; i < in_; ++i) {
        for (int64_t o = group * out_; o < (group + 1) * out_; ++o)
          body(group * in_ + i, i * g_.out_channels + o, o);
      }
    }
  }

  const od::WindowGeometry& g_;
  int64_t in_;  // channels of one group
  int64_t out_;
};

}  // namespace common
