// The kernel of MatMul and BatchMatMul.
#pragma once

#include "fused_result.h"

namespace tuned {

class MatMul {
 public:
  // `a` and `b` are inputs of the kernel.
  MatMul(const od::Node& node, const Context& context, int a = 0, int b = 1,
         FusedResult result = {});

  void operator()(od::Call& call);

 private:
  void RequireRanks(od::Tensor a, od::Tensor b) const;
  static Gemm::Batch BatchOf(od::Tensor a, od::Tensor b, od::Dims batch_dims,
                             const Product& product);

  const Context& context_;
  int a_, b_;
  FusedResult result_;
  Gemm gemm_;
  bool is_batched_;
  bool broadcasts_;
  bool transpose_a_;
  bool transpose_b_;
};

}  // namespace tuned
