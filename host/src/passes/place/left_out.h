// The ops of TensorFlow that opdock leaves out on purpose.
#pragma once

#include <string>
#include <string_view>

namespace opdock::internal {

// What to say of an op that no loaded plugin defines.
std::string ExplainUnknownOp(std::string_view op);

}  // namespace opdock::internal
