#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

// Registers every Apply* op: dense and sparse, on refs and on resources, in all its dtypes.
void RegisterOptimizers(od::Plugin& plugin);

}  // namespace portable
