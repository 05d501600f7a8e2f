// MpiRank, which tells a process its place in the job.
#include <opdock/plugin.hpp>

#include "world.h"

namespace mpi {
namespace {

void Scalars(od::Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, od::Shape::Scalar());
}

void Rank(od::Call& call) {
  call.Output<int32_t>(0, {})[0] = World::Join().rank;
  call.Output<int32_t>(1, {})[0] = World::Join().size;
}

}  // namespace

void RegisterCollectivesRank(od::Plugin& plugin) {
  plugin.Op("MpiRank() -> (rank: int32, size: int32)",
            {"Gives this process's number in its job, and the number of processes.", Scalars,
             nullptr, OD_OP_STATEFUL});
  plugin.Kernel<Rank>("MpiRank");
}

}  // namespace mpi
