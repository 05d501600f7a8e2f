// The op families that keep or show state: arrays, tables, files and checks.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterEffects(od::Plugin& plugin);
void RegisterTables(od::Plugin& plugin);
void RegisterTensorArrays(od::Plugin& plugin);

}  // namespace portable
