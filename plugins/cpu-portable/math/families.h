// The op families of element-wise maths, linear algebra and signals.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterEinsum(od::Plugin& plugin);
void RegisterFunctions(od::Plugin& plugin);
void RegisterLinearSystems(od::Plugin& plugin);
void RegisterSignals(od::Plugin& plugin);

}  // namespace portable
