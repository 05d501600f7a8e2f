// The kernels of the collective ops.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace mpi {

void RegisterAllReduce(od::Plugin& plugin);
void RegisterCopies(od::Plugin& plugin);

}  // namespace mpi
