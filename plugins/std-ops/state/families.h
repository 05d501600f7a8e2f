// The op families that keep or show state: arrays, tables, files and checks.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineEffects(od::Plugin& plugin);
void DefineTables(od::Plugin& plugin);
void DefineTensorArrays(od::Plugin& plugin);

}  // namespace std_ops
