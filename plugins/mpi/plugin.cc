// Collective ops over MPI. docs/distributed.md is the manual.
#include "mpi/op_files.h"
#include "world.h"

namespace mpi {
namespace {

void Register(od::Plugin& plugin) {
  plugin.Options({});
  World::Join();
  RegisterOps(plugin);
}

}  // namespace
}  // namespace mpi

// MPI's own libraries cannot be unloaded, and the process calls into the first build as it exits.
OD_PLUGIN("mpi", OPDOCK_VERSION, mpi::Register, OD_PLUGIN_RESIDENT)
