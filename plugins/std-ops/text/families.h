// The op families of strings, and of records that are parsed from them.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineConversions(od::Plugin& plugin);
void DefineParsers(od::Plugin& plugin);
void DefineTokenOps(od::Plugin& plugin);

}  // namespace std_ops
