// The functions that plugins call. Each layer fills in its own, beside the code that they expose.
#pragma once

#include <opdock/plugin.h>

namespace opdock::internal {

// The one table that all plugins get.
const od_host& HostTable();

}  // namespace opdock::internal
