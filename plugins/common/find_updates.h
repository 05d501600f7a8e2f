// Optimizers that are spelled as element-wise nodes and assignments, as Keras 3 does. Each can run
// in one pass and in place.
#pragma once

#include "common/fuser.h"

namespace common {

// Of a resource variable of float32.
bool IsAssignment(const od::Node& node);
bool IsRead(const od::Node& node);

// What a backend's kernel can hold.
struct UpdateLimits {
  std::function<bool(int node)> computes;  // whether it can compute this node
  std::function<int(const od::Node&)> cost;
  int most_cost;
};

// The nodes of each update, in order: reads, assignments, and what lies between them. Nothing
// outside an update reads its tensors.
std::vector<std::vector<int>> FindUpdates(const Fuser& fuser, const UpdateLimits& limits);

}  // namespace common
