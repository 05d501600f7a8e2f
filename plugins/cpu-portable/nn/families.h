// The op families of layers beyond 2-D convolution and pooling.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterLayers(od::Plugin& plugin);
void RegisterVolumes(od::Plugin& plugin);

}  // namespace portable
