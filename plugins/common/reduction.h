// What the axes of Sum, Mean and their kin do to a shape.
#pragma once

#include <opdock/plugin/call.hpp>

namespace common {

struct ReducedShape {
  // Fails if an axis is out of range or listed twice. A negative one counts from the back.
  ReducedShape(od::Dims input, od::Tensor axes, bool keep_dims)
      : ReducedShape(input, axes.Indices(), keep_dims) {}
  ReducedShape(od::Dims input, od::Dims axes, bool keep_dims) : is_reduced(input.size(), 0) {
    const int64_t rank = std::ssize(input);
    for (const int64_t listed : axes) {
      od::Require(listed >= -rank && listed < rank, "reduction axis ", listed, " is not in [",
                  -rank, ", ", rank, ")");
      const int64_t axis = listed < 0 ? listed + rank : listed;
      od::Require(is_reduced[axis] == 0, "reduction axis ", axis, " is listed twice");
      is_reduced[axis] = 1;
      terms *= input[axis];
    }
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (is_reduced[axis] == 0) {
        result.push_back(input[axis]);
      } else if (keep_dims) {
        result.push_back(1);
      }
    }
  }

  od::DimVector is_reduced;  // 1 or 0, for each axis of the input
  od::DimVector result;
  int64_t terms = 1;  // the elements behind each output; with 1, only the shape changes
};

}  // namespace common
