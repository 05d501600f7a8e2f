// The op families of element-wise maths, linear algebra and signals.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineEinsum(od::Plugin& plugin);
void DefineFunctions(od::Plugin& plugin);
void DefineLinearSystems(od::Plugin& plugin);
void DefineSignals(od::Plugin& plugin);
void DefineStatelessRandom(od::Plugin& plugin);

}  // namespace std_ops
