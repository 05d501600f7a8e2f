// The kernel of MatMul and BatchMatMul.
#pragma once

#include "fusion/epilogue.h"
#include "gemm.h"

namespace tuned {

class MatMul {
 public:
  MatMul(const od::Node& node, const Context& context, FusedEpilogue epilogue = {});

  void operator()(od::Call& call);

 private:
  void RequireRanks(od::Tensor a, od::Tensor b) const;
  void Multiply(const od::Call& call, od::In<float> a, od::In<float> b,
                FusedEpilogue::Target target);

  const Context& context_;
  FusedEpilogue epilogue_;
  Gemm gemm_;
  bool is_batched_;
  bool broadcasts_;
  bool transpose_a_;
  bool transpose_b_;
};

}  // namespace tuned
