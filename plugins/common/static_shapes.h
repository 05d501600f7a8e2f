// Guesses from static shapes, by which fusions choose their nodes.
#pragma once

#include <opdock/plugin/node.hpp>

namespace common {

// Whether the other inputs of a node broadcast this one to more elements.
inline bool LooksEnlarged(const od::Node& node, int input) {
  const od::Shape own = node.input(input).shape();
  const od::Shape result = node.output(0).shape();
  if (!own.has_rank() || !result.has_rank()) return false;
  if (own.rank() != result.rank()) return true;
  for (int axis = 0; axis < own.rank(); ++axis) {
    if (own.dim(axis) == 1 && result.dim(axis) != 1) return true;
  }
  return false;
}

}  // namespace common
