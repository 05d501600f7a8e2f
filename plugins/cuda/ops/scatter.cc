// Updating rows of variables by index.
#include "drivers/update.h"

namespace gpu {
namespace {

template <KernelFinder kFind>
void Scatter(od::Call& call, od::Tensor /*handle*/, od::Tensor indices, od::Tensor updates) {
  const od::Record variable = LockVariable(call, od::Access::kWrite);
  RequireMinRank(ReadVariable(variable, updates.dtype()), 1, "the variable");
  const od::DimVector dims(variable.Read().dims());
  const od::DimVector wanted = JoinDims(indices.dims(), od::Dims(dims).subspan(1));
  if (updates.rank() > 0) RequireDims(updates, wanted, "updates");
  const od::Tensor rows = UploadIndices(call, indices, dims[0], "indices");
  ForwardRef(call);
  if (indices.size() == 0 || od::Product(dims) == 0) return;
  UpdateBuilder builder(updates);
  builder.AddState(variable);
  builder.LaunchSparse(call, kFind(updates.dtype()), rows, dims, updates.rank() == 0);
}

}  // namespace

void RegisterScatter(od::Plugin& plugin, const Settings& /*settings*/) {
  constexpr od::Residence kScatter = OnGpu(od::Args(1));
  constexpr od_constraint kHeld = od::Where("dtype", od::kFloats);
  plugin.Kernel<Scatter<ScatterAddKernel>>("ScatterAdd", {kFloats}, kScatter);
  plugin.Kernel<Scatter<ScatterSubKernel>>("ScatterSub", {kFloats}, kScatter);
  plugin.Kernel<Scatter<ScatterUpdateKernel>>("ScatterUpdate", {kFloats}, kScatter);
  plugin.Kernel<Scatter<ScatterAddKernel>>("ResourceScatterAdd", {kHeld}, kScatter);
  plugin.Kernel<Scatter<ScatterSubKernel>>("ResourceScatterSub", {kHeld}, kScatter);
  plugin.Kernel<Scatter<ScatterUpdateKernel>>("ResourceScatterUpdate", {kHeld}, kScatter);
}

}  // namespace gpu
