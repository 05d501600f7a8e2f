// The gradients of functions. These need the library's mutex.
#pragma once

#include "ir/library.h"

namespace opdock::internal {

// The body of g(x1..xN, dy1..dyM) -> (dx1..dxN) for a function or an op with N inputs: the one that
// the library names as its gradient, or else the function's own nodes followed by the backward
// ones.
std::shared_ptr<const Body> InstantiateGradient(Library& library, const FunctionRef& function,
                                                std::span<const ValueInfo> arguments,
                                                size_t input_count);

// A function that holds one SymbolicGradient node, for where only a function will do.
FunctionRef WrapGradient(Library& library, const FunctionRef& function,
                         const std::vector<DType>& input_types,
                         const std::vector<DType>& output_types);

bool IsCall(const Node& node);
bool IsConditional(const Node& node);
std::shared_ptr<const Body> BodyOfCall(Library& library, const Node& call);

// Throws if running the node again could give other values, or change state again. `subject` says
// whose gradient would do so.
void RequireRepeatable(Library& library, const Node& node, std::string_view subject);

}  // namespace opdock::internal
