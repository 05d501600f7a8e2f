// The gradient of a While.
#pragma once

#include "autodiff/builder.h"

namespace opdock::internal {

// Gives a gradient, or null, for each input of `loop`. `arriving` has one, or null, for each
// output. `depth` counts the loops around this one. Needs the library's mutex.
Edges LoopGradient(const od_builder& builder, const Node& loop, const Edges& arriving,
                   std::span<const uint8_t> wanted, int depth);

}  // namespace opdock::internal
