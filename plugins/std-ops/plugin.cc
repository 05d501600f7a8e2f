// What the standard ops are: signatures, shape functions and gradients. Kernels live elsewhere.
#include "arrays/families.h"
#include "families.h"
#include "images/families.h"
#include "math/families.h"
#include "nn/families.h"
#include "sparse/families.h"
#include "state/families.h"
#include "text/families.h"

namespace std_ops {
namespace {

void Register(od::Plugin& plugin) {
  DefineActivations(plugin);
  DefineBinaryOps(plugin);
  DefineBlocks(plugin);
  DefineCheckpointOps(plugin);
  DefineContainers(plugin);
  DefineControlFlow(plugin);
  DefineConversions(plugin);
  DefineDiagonals(plugin);
  DefineEffects(plugin);
  DefineEinsum(plugin);
  DefineFunctions(plugin);
  DefineGathers(plugin);
  DefineImageOps(plugin);
  DefineJoins(plugin);
  DefineLayers(plugin);
  DefineLayoutOps(plugin);
  DefineLinearSystems(plugin);
  DefineMatrixProducts(plugin);
  DefineNormalizations(plugin);
  DefineOptimizers(plugin);
  DefineParsers(plugin);
  DefineReductions(plugin);
  DefineScatters(plugin);
  DefineSearches(plugin);
  DefineSignals(plugin);
  DefineSlices(plugin);
  DefineSources(plugin);
  DefineSparseArithmetic(plugin);
  DefineSparseLayout(plugin);
  DefineStatelessRandom(plugin);
  DefineStringOps(plugin);
  DefineTables(plugin);
  DefineTensorArrays(plugin);
  DefineTokenOps(plugin);
  DefineTrainingOps(plugin);
  DefineUnaryOps(plugin);
  DefineVariables(plugin);
  DefineVolumes(plugin);
  DefineWindowOps(plugin);
}

}  // namespace
}  // namespace std_ops

OD_PLUGIN("std-ops", OPDOCK_VERSION, std_ops::Register)
