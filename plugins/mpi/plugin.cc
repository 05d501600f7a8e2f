// Collective ops over MPI. docs/distributed.md is the manual.

#include <opdock/plugin.hpp>

#include "kernels.h"
#include "world.h"

namespace mpi {
namespace {

constexpr uint32_t kCollective = OD_OP_STATEFUL | OD_OP_EXTERNAL;

void Scalars(od::Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, od::Shape::Scalar());
}

void SameShapes(od::Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, node.shape(i));
}

void GatheredShape(od::Inference& node) {
  if (!node.shape(0).has_rank()) return;
  std::vector<int64_t> dims = node.shape(0).dims();
  od::Require(!dims.empty(), "input must have rows, but is a scalar");
  dims[0] = od::kUnknown;
  node.Set(0, dims);
}

void Rank(od::Call& call) {
  call.Output<int32_t>(0, {})[0] = World::Join().rank;
  call.Output<int32_t>(1, {})[0] = World::Join().size;
}

void Register(od::Plugin& plugin) {
  plugin.Options({});
  World::Join();
  plugin.Op("MpiRank() -> (rank: int32, size: int32)",
            {"Gives this process's number in its job, and the number of processes.", Scalars,
             nullptr, OD_OP_STATEFUL});
  plugin.Op(
      "MpiAllReduce(inputs: N*T) -> (outputs: N*T) {N: int >= 1; "
      "T: type in [float,double,half,bfloat16,int32,int64]; "
      "reduction: string in ['sum','mean','min','max'] = 'sum'}",
      {"Combines each input over all ranks, in one exchange.", SameShapes, nullptr, kCollective});
  plugin.Op("MpiBroadcast(inputs: T) -> (outputs: T) {T: list(type) >= 1; root: int >= 0 = 0}",
            {"Gives every rank the inputs of rank `root`.", SameShapes, nullptr, kCollective});
  plugin.Op("MpiAllGather(input: T) -> (output: T) {T: type in [numeric,bool]}",
            {"Joins the rows of all ranks, in the order of the ranks.", GatheredShape, nullptr,
             kCollective});
  plugin.Kernel<Rank>("MpiRank");
  RegisterAllReduce(plugin);
  RegisterCopies(plugin);
}

}  // namespace
}  // namespace mpi

// MPI's own libraries cannot be unloaded, and the process calls into the first build as it exits.
OD_PLUGIN("mpi", OPDOCK_VERSION, mpi::Register, OD_PLUGIN_RESIDENT)
