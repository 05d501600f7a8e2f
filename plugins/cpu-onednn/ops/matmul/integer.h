// The kernel of BatchMatMulV3 on bytes, whose sums are exact int32s.
#pragma once

#include "common/op_shapes.h"
#include "fused_result.h"
#include "narrow/word_gemm.h"

namespace tuned {

class IntegerMatMul {
 public:
  static bool Takes(const od::Node& node);

  // `a` and `b` are inputs of the kernel. If its output has floats, it casts the sums before the
  // result's epilogue.
  IntegerMatMul(const od::Node& node, const Context& context, int a = 0, int b = 1,
                FusedResult result = {});

  void operator()(od::Call& call);

 private:
  // Of int8s or uint8s.
  struct Matrix {
    const std::byte* first;
    od_dtype dtype;
    int64_t rows, cols;
    int64_t row_stride, col_stride;
  };

  struct Sums {
    float* first;
    bool are_floats;  // else they are the bits of int32s
  };

  static Matrix FirstOf(od::Tensor matrices, bool is_transposed);
  Arithmetic ArithmeticFor(const Matrix& b) const;
  Panels PanelsFor(const Matrix& b) const;
  void Pack(const od::Call& call, const Matrix& b, float* words) const;
  void Stage(const Matrix& a, Arithmetic arithmetic, od::Interval rows, float* words) const;
  void Multiply(const od::Call& call, const Matrix& a, const Matrix& b, const float* packed,
                Sums sums);
  void MultiplyAll(const od::Call& call, const od::Broadcast<2>& batches, Sums sums);

  const Context& context_;
  common::MatMulAttrs attrs_;
  int a_, b_;
  FusedResult result_;
  WordCache cache_;
  WordGemm gemm_;
};

}  // namespace tuned
