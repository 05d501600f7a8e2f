// The op families that index, search and rearrange tensors.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineBlocks(od::Plugin& plugin);
void DefineDiagonals(od::Plugin& plugin);
void DefineScatters(od::Plugin& plugin);
void DefineSearches(od::Plugin& plugin);

}  // namespace std_ops
