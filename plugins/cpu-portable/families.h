// Each op family lives in the file of its name. To add an op, write its kernel there, register it
// at the end of that file, and add a row to the test of the same family.
#pragma once

#include <opdock/plugin/registration.hpp>

namespace portable {

void RegisterAccumulators(od::Plugin& plugin);
void RegisterActivations(od::Plugin& plugin);
void RegisterArithmetic(od::Plugin& plugin);
void RegisterBatchNorm(od::Plugin& plugin);
void RegisterCast(od::Plugin& plugin);
void RegisterConcat(od::Plugin& plugin);
void RegisterConvolution(od::Plugin& plugin);
void RegisterCross(od::Plugin& plugin);
void RegisterFill(od::Plugin& plugin);
void RegisterGather(od::Plugin& plugin);
void RegisterLists(od::Plugin& plugin);
void RegisterLogic(od::Plugin& plugin);
void RegisterMatMul(od::Plugin& plugin);
void RegisterPooling(od::Plugin& plugin);
void RegisterRandom(od::Plugin& plugin);
void RegisterRearrange(od::Plugin& plugin);
void RegisterReduce(od::Plugin& plugin);
void RegisterScan(od::Plugin& plugin);
void RegisterSegments(od::Plugin& plugin);
void RegisterShapes(od::Plugin& plugin);
void RegisterSoftmax(od::Plugin& plugin);
void RegisterStacks(od::Plugin& plugin);
void RegisterStrings(od::Plugin& plugin);
void RegisterTraining(od::Plugin& plugin);
void RegisterUnary(od::Plugin& plugin);
void RegisterVariables(od::Plugin& plugin);
void RegisterVariants(od::Plugin& plugin);
void RegisterVocabulary(od::Plugin& plugin);

}  // namespace portable
