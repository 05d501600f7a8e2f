// Indices that pick slices by their coordinates, for GatherNd and the scatters.
#pragma once

#include "drivers/rows.h"

namespace portable {

// Whether a node skips coordinates that lie outside its tensor.
inline bool IgnoresBadIndices(const od::Node& node) {
  if (!node.Has("bad_indices_policy")) return false;
  const std::string_view policy = node.Str("bad_indices_policy");
  od::Require(policy.empty() || policy == "DEFAULT" || policy == "ERROR" || policy == "IGNORE",
              "bad_indices_policy must be DEFAULT, ERROR or IGNORE, but is '", policy, "'");
  return policy == "IGNORE";
}

// Indices whose last axis holds coordinates along the first axes of a tensor of shape `dims`.
struct Coordinates {
  // Coordinates outside the tensor fail, or give the row -1 if `ignores_bad`.
  Coordinates(od::Call& call, od::Tensor indices, od::Dims dims, bool ignores_bad,
              bool vector_is_column = false) {
    RequireMinRank(indices, 1, "indices");
    const bool is_column = vector_is_column && indices.rank() == 1;
    const int64_t depth = is_column ? 1 : indices.dims().back();
    od::Require(depth <= std::ssize(dims), "indices of ", depth,
                " coordinates are too long for shape ", dims);
    batch = is_column ? indices.dims() : indices.dims().first(indices.rank() - 1);
    slice = dims.subspan(depth);
    rows = call.Scratch<int64_t>(od::Product(batch));
    const int64_t* next = ElementsAs<int64_t>(call, indices);
    for (size_t i = 0; i < rows.size(); ++i, next += depth) {
      int64_t row = 0;
      for (int64_t axis = 0; axis < depth && row >= 0; ++axis) {
        row = next[axis] >= 0 && next[axis] < dims[axis] ? row * dims[axis] + next[axis] : -1;
      }
      od::Require(row >= 0 || ignores_bad, "indices[", i, "] = ", od::Dims(next, depth),
                  " is outside shape ", dims);
      rows[i] = row;
    }
  }

  od::Dims batch;
  od::Dims slice;
  std::span<int64_t> rows;
};

}  // namespace portable
