// The kernel of MatMul and BatchMatMul.
#pragma once

#include "fusion/epilogue.h"
#include "gemm.h"

namespace tuned {

class MatMul {
 public:
  MatMul(const od::Node& node, const Context& context, Tail tail = {});

  void operator()(od::Call& call);

 private:
  void RequireRanks(od::Tensor a, od::Tensor b) const;
  void Multiply(const od::Call& call, od::In<float> a, od::In<float> b, Tail::Target target);

  const Context& context_;
  Tail tail_;
  Multiplier multiplier_;
  bool is_batched_;
  bool broadcasts_;
  bool transpose_a_;
  bool transpose_b_;
};

}  // namespace tuned
