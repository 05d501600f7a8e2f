// Lets code that is written for NHWC serve NCHW too, through copies in scratch memory.
#pragma once

#include "context.h"

namespace tuned {

class ChannelsLast {
 public:
  ChannelsLast(const od::Call& call, const Context& context, bool channels_first)
      : call_(call), context_(context), channels_first_(channels_first) {}

  const float* Read(od::In<float> x) const {
    if (!IsReordered(x)) return x.data();
    float* copy = call_.Scratch<float>(x.size()).data();
    Transpose(x.data(), copy, x.dim(0), x.dim(1), x.dim(2) * x.dim(3));
    return copy;
  }

  // Fills `y` with what `produce(float*)` writes in NHWC.
  template <class Produce>
  void Write(od::Out<float> y, const Produce& produce) const {
    if (!IsReordered(y)) return produce(y.data());
    float* copy = call_.Scratch<float>(y.size()).data();
    produce(copy);
    Transpose(copy, y.data(), y.dim(0), y.dim(2) * y.dim(3), y.dim(1));
  }

 private:
  bool IsReordered(od::Tensor images) const { return channels_first_ && images.dim(1) > 1; }

  void Transpose(const float* x, float* y, int64_t batch, int64_t rows, int64_t cols) const {
    const int64_t size = rows * cols;
    call_.ParallelFor(batch, CeilDiv(kGrainElements, size), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        context_.matrix.transpose(x + i * size, cols, y + i * size, rows, rows, cols);
      }
    });
  }

  const od::Call& call_;
  const Context& context_;
  bool channels_first_;
};

}  // namespace tuned
