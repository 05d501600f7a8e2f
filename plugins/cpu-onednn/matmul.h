// The kernel of MatMul and BatchMatMul.
#pragma once

#include "context.h"

namespace tuned {

class MatMul {
 public:
  MatMul(const od::Node& node, const Context& context, Fusion fusion = {});

  void operator()(od::Call& call) const;

 private:
  void RequireRanks(od::Tensor a, od::Tensor b) const;
  void MultiplyTile(const Product& tile) const;
  void MultiplyInLayers(const od::Call& call, const Product& whole, int64_t layers) const;

  const Context& context_;
  Fusion fusion_;
  bool is_batched_;
  bool broadcasts_;
  bool transpose_a_;
  bool transpose_b_;
};

}  // namespace tuned
