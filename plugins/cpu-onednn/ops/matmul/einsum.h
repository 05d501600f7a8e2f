// Einsum, for the equations that are matrix products of the operands as they lie in memory. That
// covers dense layers and attention, with no transposed copy.
#pragma once

#include "equation.h"
#include "fused_result.h"

namespace tuned {

// An equation as a batch of products C = A B.
struct Contraction {
  // Nothing if the rows of B, or those of C, would not be contiguous.
  static std::optional<Contraction> Of(Equation equation);

  Equation labels;
  bool is_swapped = false;  // A is the equation's second operand
  std::string m, n, k;      // of the rows, the columns and the sum; the rest are the batch's
};

class Einsum {
 public:
  Einsum(const od::Node& node, const Context& context);
  // `first` and `second` are inputs of the kernel.
  Einsum(Contraction contraction, const Context& context, int first, int second,
         FusedResult result);

  void operator()(od::Call& call);

 private:
  const Context& context_;
  Contraction contraction_;
  int first_, second_;
  FusedResult result_;
  Gemm gemm_;
};

}  // namespace tuned
