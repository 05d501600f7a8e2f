// What the standard ops are: signatures, shape functions and gradients. Kernels live elsewhere.
#include "families.h"

namespace std_ops {
namespace {

void Register(od::Plugin& plugin) {
  DefineActivations(plugin);
  DefineBinaryOps(plugin);
  DefineCheckpointOps(plugin);
  DefineContainers(plugin);
  DefineControlFlow(plugin);
  DefineGathers(plugin);
  DefineJoins(plugin);
  DefineLayoutOps(plugin);
  DefineMatrixProducts(plugin);
  DefineNormalizations(plugin);
  DefineOptimizers(plugin);
  DefineReductions(plugin);
  DefineSlices(plugin);
  DefineSources(plugin);
  DefineStringOps(plugin);
  DefineTrainingOps(plugin);
  DefineUnaryOps(plugin);
  DefineVariables(plugin);
  DefineWindowOps(plugin);
}

}  // namespace
}  // namespace std_ops

OD_PLUGIN("std-ops", OPDOCK_VERSION, std_ops::Register)
