// The ops of TensorFlow that opdock leaves out on purpose, or leaves to a plugin of their own.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace opdock::internal {

// What to say of an op that no loaded plugin defines.
std::string ExplainUnknownOp(std::string_view op);

// A further sentence, with the full stop before it, if the op's kernel is in a default plugin that
// is not among the `loaded`. Else empty.
std::string SuggestAddOn(std::string_view op, std::span<const std::string> loaded);

}  // namespace opdock::internal
