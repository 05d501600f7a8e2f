// How a list of tensors lies in its record.
#pragma once

#include <cstdint>

namespace common {

inline constexpr const char* kListType = "list";

// The record's places. The first is empty if the elements' rank is unknown, and an element's is
// empty while it is unset.
inline constexpr int64_t kListElementShape = 0;
inline constexpr int64_t kListFirstElement = 1;

}  // namespace common
