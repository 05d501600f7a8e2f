// The op families of sparse and ragged tensors, and of segments.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterCounts(od::Plugin& plugin);
void RegisterRagged(od::Plugin& plugin);
void RegisterSparseArithmetic(od::Plugin& plugin);
void RegisterSparseLayout(od::Plugin& plugin);

}  // namespace portable
