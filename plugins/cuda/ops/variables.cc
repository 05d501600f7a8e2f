// Adding to variables, and subtracting from them.
#include "drivers/update.h"

namespace gpu {
namespace {

template <KernelFinder kFind>
void Assign(od::Call& call, od::Tensor /*handle*/, od::Tensor value) {
  const od::Record variable = LockVariable(call, od::Access::kWrite);
  RequireDims(value, ReadVariable(variable, value.dtype()).dims(), "value");
  ForwardRef(call);
  if (value.size() == 0) return;
  UpdateBuilder builder(value);
  builder.AddState(variable);
  builder.LaunchDense(call, kFind(value.dtype()));
}

}  // namespace

void RegisterVariables(od::Plugin& plugin, const Settings& /*settings*/) {
  constexpr od_constraint kResource = od::Where("dtype", od::kFloats);
  plugin.Kernel<Assign<AssignAddKernel>>("AssignAdd", {kFloats}, OnGpu());
  plugin.Kernel<Assign<AssignSubKernel>>("AssignSub", {kFloats}, OnGpu());
  plugin.Kernel<Assign<AssignAddKernel>>("AssignAddVariableOp", {kResource}, OnGpu());
  plugin.Kernel<Assign<AssignSubKernel>>("AssignSubVariableOp", {kResource}, OnGpu());
}

}  // namespace gpu
