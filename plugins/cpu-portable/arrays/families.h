// The op families that index, search and rearrange tensors.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterBlocks(od::Plugin& plugin);
void RegisterDiagonals(od::Plugin& plugin);
void RegisterScatters(od::Plugin& plugin);
void RegisterSearches(od::Plugin& plugin);
void RegisterUnique(od::Plugin& plugin);

}  // namespace portable
