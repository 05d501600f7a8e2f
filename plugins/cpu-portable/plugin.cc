// A plain CPU kernel for every op: the fallback, and the reference for other plugins.
#include "families.h"
#include "optimizers.h"

namespace portable {
namespace {

void Register(od::Plugin& plugin) {
  RegisterAccumulators(plugin);
  RegisterActivations(plugin);
  RegisterArithmetic(plugin);
  RegisterBatchNorm(plugin);
  RegisterCast(plugin);
  RegisterConcat(plugin);
  RegisterConvolution(plugin);
  RegisterCross(plugin);
  RegisterFill(plugin);
  RegisterGather(plugin);
  RegisterLists(plugin);
  RegisterLogic(plugin);
  RegisterMatMul(plugin);
  RegisterOptimizers(plugin);
  RegisterPatterns(plugin);
  RegisterPooling(plugin);
  RegisterRandom(plugin);
  RegisterRearrange(plugin);
  RegisterReduce(plugin);
  RegisterScan(plugin);
  RegisterSegments(plugin);
  RegisterShapes(plugin);
  RegisterSoftmax(plugin);
  RegisterStacks(plugin);
  RegisterStrings(plugin);
  RegisterTraining(plugin);
  RegisterUnary(plugin);
  RegisterVariables(plugin);
  RegisterVariants(plugin);
  RegisterVocabulary(plugin);
}

}  // namespace
}  // namespace portable

OD_PLUGIN("cpu-portable", OPDOCK_VERSION, portable::Register)
