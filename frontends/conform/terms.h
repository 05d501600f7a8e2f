// From the text of a recipe's terms and settings to tensors and attributes.
#pragma once

#include "conform/sizes.h"

namespace opdock::conform {

// Dtypes for the `type` attributes of the op under test. The first is the one that matters most.
using Types = std::vector<std::pair<std::string, DType>>;

// All of these throw INVALID_ARGUMENT for text that makes no sense.

DType DTypeNamed(const std::string& name);
// The bytes of 'text'. A word without quotes stands for itself.
std::string Unquoted(const std::string& text);

// From text such as 3, {{1,a},{2,b}} or [2,1]{1,2}.
Tensor MakeConstant(DType dtype, std::string_view text, Sizes& sizes);
// `range` is what follows the term's ~, or nothing.
Tensor MakeRandom(DType dtype, const Shape& shape, const std::string& range, Sizes& sizes,
                  Random& random);
// A type may also be given as the name of one of `types`.
AttrValue MakeAttr(const AttrSpec& spec, const std::string& text, Sizes& sizes,
                   const Types& types = {});

inline bool Allows(const AttrSpec& attr, DType dtype) {
  return attr.allowed_types.empty() || std::ranges::count(attr.allowed_types, dtype) > 0;
}

}  // namespace opdock::conform
