// The op families, one to a file. To add an op, give its signature, shape function and gradient in
// its family's file, and add a row to each table in tests/std-ops.
#pragma once

#include <opdock/plugin.hpp>

namespace std_ops {

void DefineActivations(od::Plugin& plugin);
void DefineBinaryOps(od::Plugin& plugin);
void DefineCheckpointOps(od::Plugin& plugin);
void DefineContainers(od::Plugin& plugin);
void DefineControlFlow(od::Plugin& plugin);
void DefineGathers(od::Plugin& plugin);
void DefineJoins(od::Plugin& plugin);
void DefineLayoutOps(od::Plugin& plugin);
void DefineMatrixProducts(od::Plugin& plugin);
void DefineNormalizations(od::Plugin& plugin);
void DefineOptimizers(od::Plugin& plugin);
void DefineReductions(od::Plugin& plugin);
void DefineSlices(od::Plugin& plugin);
void DefineSources(od::Plugin& plugin);
void DefineStringOps(od::Plugin& plugin);
void DefineTrainingOps(od::Plugin& plugin);
void DefineUnaryOps(od::Plugin& plugin);
void DefineVariables(od::Plugin& plugin);
void DefineWindowOps(od::Plugin& plugin);

// The flags of an op that changes a variable or an accumulator.
inline constexpr uint32_t kWrites = OD_OP_STATEFUL | OD_OP_WRITES;

}  // namespace std_ops
