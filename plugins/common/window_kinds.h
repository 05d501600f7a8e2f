// The kinds of convolution that every backend treats apart.
#pragma once

#include <opdock/plugin/window.hpp>

namespace common {

inline bool HasPadding(const od::WindowGeometry& g) {
  return g.rows.pad_before + g.rows.pad_after + g.cols.pad_before + g.cols.pad_after > 0;
}

// Whether it is one product of the pixels with the filter.
inline bool IsPointwise(const od::WindowGeometry& g) {
  const auto is_one_to_one = [](const od::WindowAxis& axis) {
    return axis.window == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           axis.input == axis.output;
  };
  return g.groups == 1 && is_one_to_one(g.rows) && is_one_to_one(g.cols);
}

}  // namespace common
