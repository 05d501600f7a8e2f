// A depthwise convolution of some channels of one image, with its epilogue, a row at a time.
#pragma once

#include "convolvers/convolver.h"

namespace tuned {

class DepthwiseImage {
 public:
  // See Depthwise.
  struct Input {
    const float* x;
    int64_t first_row;
    int64_t rows;
  };

  // It reads nothing of the operands' `first`.
  DepthwiseImage(const Context& context, const od::WindowGeometry& geometry,
                 const Convolver::Operands& operands, int64_t image, od::Interval channels)
      : context_(context),
        g_(geometry),
        operands_(operands),
        channels_(channels),
        first_(image * g_.rows.output * g_.cols.output * g_.out_channels + channels.begin) {}

  void Run(int64_t row, const Input& input) const {
    const BlockFormula& epilogue = operands_.absorbed.epilogue;
    const int64_t all = g_.out_channels;
    float* y = operands_.result.first + first_;
    context_.depthwise(
        {g_.rows, g_.cols, channels_.size(), all, operands_.second + channels_.begin,
         operands_.filter_is_finite, epilogue.in_registers().From(channels_.begin, first_), y,
         input.x, input.first_row, input.rows},
        row);
    const int64_t before = row * g_.cols.output * all;
    epilogue.ApplyRest({first_ + before,
                        all,
                        g_.cols.output,
                        channels_.size(),
                        {y + before, all},
                        {y + before, all}});
  }

 private:
  const Context& context_;
  const od::WindowGeometry& g_;
  const Convolver::Operands& operands_;
  od::Interval channels_;
  int64_t first_;  // its first element in the output
};

}  // namespace tuned
