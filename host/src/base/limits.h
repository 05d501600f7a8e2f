// The limits that keep a few bytes of a model from taking all of the stack, the memory or the day.
// docs/reliability.md lists them. They may rise, but never fall.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opdock::internal {

inline constexpr uintmax_t kLargestModelFile = INT32_MAX;  // protobuf's own limit
inline constexpr int kDeepestMessage = 100;
inline constexpr int kDeepestCall = 100;  // when planned, and when run
inline constexpr int kDeepestLoop = 100;
inline constexpr int64_t kLongestList = 1 << 20;  // of a node's inputs or outputs

// A function that calls two others doubles the work at each level. These bound what one call may
// turn into: bodies for distinct arguments, nodes in a plan, and functions passed as attributes.
inline constexpr int kMostBodiesForCall = 20'000;
inline constexpr int64_t kMostInlinedNodes = 2'000'000;
inline constexpr size_t kLargestFunctionAttr = 16 << 20;

}  // namespace opdock::internal
