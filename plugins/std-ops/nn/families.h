// The op families of layers beyond 2-D convolution and pooling.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineLayers(od::Plugin& plugin);
void DefineVolumes(od::Plugin& plugin);

}  // namespace std_ops
