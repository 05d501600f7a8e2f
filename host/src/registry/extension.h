// When one definition of an op extends another, so that plugins with either can work together.
#pragma once

#include <opdock/signature.h>

namespace opdock::internal {

// Whether every node of `older` is one of `newer`, with the same meaning: `newer` may add
// attributes that have defaults, and allow more dtypes and strings.
bool Extends(const Signature& newer, const Signature& older);

// For the attributes of a node of `newer`: one whose value `older` cannot express, or null.
const AttrSpec* FindNewAttr(const Signature& newer, const Signature& older, const Attrs& attrs);

}  // namespace opdock::internal
