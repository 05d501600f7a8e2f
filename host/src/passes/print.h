// Work graphs and plans as text, for `opdock explain --passes` and for the passes' tests.
#pragma once

#include "passes/plan.h"

namespace opdock::internal {

// A line for each item, in the order of execution once there is one, and a last one for the
// results:
//
//   %3 = MatMul(%0, %1:1) after %2  # dense, on cpu-portable, invariant
//   fetch %3
//
// %1:1 is the second output of item 1. An op in lower case is the host's own.
std::string Print(const WorkGraph& graph);

// A line for each step, over numbered slots, such as "$3 = MatMul($0, $2)  # dense, frees $0".
std::string Print(const Plan& plan);
// One line of that, with a note of the caller's.
std::string Print(const Step& step, const std::string& note);

}  // namespace opdock::internal
