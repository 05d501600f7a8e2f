// What a save op is asked to write, checked before any file is touched.
#pragma once

#include <map>

#include "slice.h"

namespace checkpoint {

struct SaveRequest {
  struct Item {
    std::string_view name;
    Slice slice;
    bool is_whole;
    od::Tensor tensor;
  };

  explicit SaveRequest(std::string path) : path(std::move(path)) {}

  // `spec` is a `shape_and_slices` entry. The name and the tensor are borrowed.
  void Add(std::string_view name, std::string_view spec, od::Tensor tensor);
  // Must follow the last Add.
  void RequireDisjoint() const;

  std::string path;
  std::vector<Item> items;  // in the order added
  std::map<std::string_view, Layout> layouts;
};

}  // namespace checkpoint
