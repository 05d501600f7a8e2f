// The op families of strings, and of records that are parsed from them.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterCaseMapping(od::Plugin& plugin);
void RegisterCodecs(od::Plugin& plugin);
void RegisterConversions(od::Plugin& plugin);
void RegisterExamples(od::Plugin& plugin);
void RegisterJoins(od::Plugin& plugin);
void RegisterPatterns(od::Plugin& plugin);

}  // namespace portable
