// A For is a While that runs over a range, and has that role too.
//
// Its first inputs are the range's start, limit and delta, and the rest are its variables. It has
// no condition. Its body takes the index, and then the variables.
#pragma once

#include "ir/node.h"

namespace opdock::internal {

inline bool IsFor(const Node& loop) { return loop.op_name == "For"; }

// The input that is a loop's first variable.
inline size_t FirstVariableOf(const Node& loop) { return IsFor(loop) ? 3 : 0; }

}  // namespace opdock::internal
