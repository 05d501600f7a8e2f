// The program's JSON output.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace opdock::cli {

using Json = nlohmann::ordered_json;

// Names from a model need not be valid UTF-8.
inline void Print(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace opdock::cli
