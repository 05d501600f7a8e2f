// How large a value of the graph is, for sharing out work.
#pragma once

#include <opdock/graph.h>

namespace opdock::train {

// An unknown size counts as 1.
inline int64_t KnownBytes(Output value) {
  auto bytes = static_cast<int64_t>(SizeOf(value.dtype()));
  for (const int64_t size : value.shape().dims()) bytes *= size == Shape::kUnknown ? 1 : size;
  return bytes;
}

}  // namespace opdock::train
