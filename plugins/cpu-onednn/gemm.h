// General matrix multiplication: shares a batch of products out to the threads.
#pragma once

#include "context.h"

namespace tuned {

class Gemm {
 public:
  // Products of one shape, on a grid. The strides are in floats.
  struct Batch {
    void Add(int64_t size, int64_t a_stride, int64_t b_stride, int64_t c_stride);

    od::DimVector sizes, a_strides, b_strides, c_strides;
  };

  explicit Gemm(const Context& context) : context_(context), weights_(*context.packed) {}

  // No size is zero. `b` is the tensor that holds all the Bs.
  void Run(const od::Call& call, Product whole, const Batch& batch, od::Tensor b);

 private:
  void UsePackedB(Product& whole, od::Tensor b);
  void MultiplyTile(const Product& tile, bool uses_onednn) const;
  void MultiplySplitK(const od::Call& call, const Product& whole, int64_t splits,
                      bool uses_onednn) const;

  const Context& context_;
  PackedWeights weights_;
};

}  // namespace tuned
