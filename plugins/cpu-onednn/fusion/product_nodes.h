// A MatMul, a BatchMatMul or an Einsum as an equation, together with the Transposes around it.
#pragma once

#include "equation.h"
#include "fusion/fuser.h"

namespace tuned {

bool IsFloatProduct(const od::Node& node);

struct ProductNodes {
  // Nothing if the operands' ranks cannot even be guessed.
  static std::optional<ProductNodes> Of(const Fuser& fuser, int node);

  // Each returns the same with one more Transpose, if there is one that only this product needs.
  std::optional<ProductNodes> WithTransposeOf(const Fuser& fuser, int operand) const;
  std::optional<ProductNodes> WithTransposeOfResult(const Fuser& fuser) const;

  Equation equation;
  std::vector<int> nodes;
  std::array<od_edge, 2> operands;  // {node, input}
  int last;
};

}  // namespace tuned
