// The op families of strings, and of records that are parsed from them.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterJoins(od::Plugin& plugin);

}  // namespace portable
