// The op families of sparse and ragged tensors, and of segments.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineSparseArithmetic(od::Plugin& plugin);
void DefineSparseLayout(od::Plugin& plugin);

}  // namespace std_ops
