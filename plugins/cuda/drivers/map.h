// Single element-wise ops.
#pragma once

#include "drivers/formula.h"

namespace gpu {

// The operands must broadcast to the output.
void Map(const od::Call& call, MapOp op, std::initializer_list<Operand> operands,
         od::Tensor output);
void FillWith(const od::Call& call, float number, od::Tensor output);

// Of the ops that are nothing but a MapOp, the gradients alone want inputs of one shape.
inline bool Broadcasts(const od::Node& node) { return !node.op().ends_with("Grad"); }
inline bool IgnoresBadShapes(const od::Node& node) {
  return node.Has("incompatible_shape_error") && !node.Bool("incompatible_shape_error");
}
// Applies a node's op to its inputs, and then to its attribute `alpha` if it has one.
Formula::Value ApplyNode(Formula& formula, MapOp op, const od::Node& node,
                         std::span<const Formula::Value> inputs);

void RegisterMaps(od::Plugin& plugin, const Settings& settings,
                  std::initializer_list<std::pair<const char*, MapOp>> entries);

}  // namespace gpu
