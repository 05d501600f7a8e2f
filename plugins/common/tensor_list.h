// How a list of tensors lies in its record.
//
// The record has places only for a *window* of the elements, outside which all are unset. So a long
// list with one element set takes constant time to make and to add to another. The gradient of a
// loop over a list does both in each iteration.
#pragma once

#include <opdock/plugin/record.hpp>

namespace common {

inline constexpr const char* kListType = "list";

// The record's places. The first is empty if the elements' rank is unknown, and an element's is
// empty while it is unset.
inline constexpr int64_t kListElementShape = 0;
inline constexpr int64_t kListWindow = 1;

// The record's plain bytes.
struct ListState {
  od_dtype dtype;
  int32_t max_size;
  int64_t size;
  int64_t window_begin;  // the index of the window's first element
};

// Nothing if the element is unset, or outside the list.
inline std::optional<od::Tensor> FindInList(od::Record list, int64_t index) {
  const auto* state = list.FindState<ListState>();
  if (state == nullptr || index < state->window_begin) return std::nullopt;
  return list.Find(kListWindow + index - state->window_begin);
}

}  // namespace common
