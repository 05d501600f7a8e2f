// A plain CPU kernel for every op: the fallback, and the reference for other plugins.
#include "arrays/families.h"
#include "families.h"
#include "images/families.h"
#include "math/families.h"
#include "nn/families.h"
#include "optimizers.h"
#include "sparse/families.h"
#include "state/families.h"
#include "text/families.h"

namespace portable {
namespace {

void Register(od::Plugin& plugin) {
  RegisterAccumulators(plugin);
  RegisterActivations(plugin);
  RegisterArithmetic(plugin);
  RegisterBatchNorm(plugin);
  RegisterBlocks(plugin);
  RegisterCaseMapping(plugin);
  RegisterCast(plugin);
  RegisterCodecs(plugin);
  RegisterConcat(plugin);
  RegisterConversions(plugin);
  RegisterConvolution(plugin);
  RegisterCounts(plugin);
  RegisterCrops(plugin);
  RegisterCross(plugin);
  RegisterDiagonals(plugin);
  RegisterEffects(plugin);
  RegisterEinsum(plugin);
  RegisterExamples(plugin);
  RegisterFill(plugin);
  RegisterFunctions(plugin);
  RegisterGather(plugin);
  RegisterJoins(plugin);
  RegisterLayers(plugin);
  RegisterLinearSystems(plugin);
  RegisterLists(plugin);
  RegisterLogic(plugin);
  RegisterMatMul(plugin);
  RegisterOptimizers(plugin);
  RegisterPatterns(plugin);
  RegisterPixels(plugin);
  RegisterPooling(plugin);
  RegisterRagged(plugin);
  RegisterRandom(plugin);
  RegisterRearrange(plugin);
  RegisterReduce(plugin);
  RegisterResize(plugin);
  RegisterScan(plugin);
  RegisterScatters(plugin);
  RegisterSearches(plugin);
  RegisterSegments(plugin);
  RegisterShapes(plugin);
  RegisterSignals(plugin);
  RegisterSoftmax(plugin);
  RegisterSparseArithmetic(plugin);
  RegisterSparseLayout(plugin);
  RegisterStacks(plugin);
  RegisterStrings(plugin);
  RegisterSuppression(plugin);
  RegisterTables(plugin);
  RegisterTensorArrays(plugin);
  RegisterTraining(plugin);
  RegisterUnary(plugin);
  RegisterUnique(plugin);
  RegisterVariables(plugin);
  RegisterVariants(plugin);
  RegisterVocabulary(plugin);
  RegisterVolumes(plugin);
}

}  // namespace
}  // namespace portable

OD_PLUGIN("cpu-portable", OPDOCK_VERSION, portable::Register)
