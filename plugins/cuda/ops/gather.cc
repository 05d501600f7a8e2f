// Picking slices by index.
#include "common/op_shapes.h"
#include "drivers/copy.h"

namespace gpu {
namespace {

// Gather, GatherV2 and ResourceGather.
class Gather {
 public:
  explicit Gather(const od::Node& node)
      : batch_dims_(node.Has("batch_dims") ? node.Int("batch_dims") : 0),
        dtype_(node.output(0).dtype()) {}

  void operator()(od::Call& call, od::Tensor params, od::Tensor indices) const {
    if (params.dtype() == OD_RESOURCE) {
      params = ReadVariable(LockVariable(call, od::Access::kRead), dtype_);
    }
    const common::GatherShape gather(call, params, indices, batch_dims_);
    const od::Tensor output = call.Output(0, gather.result);
    const od::Tensor picks = UploadIndices(call, indices, params.dim(gather.axis), "indices");
    if (output.size() == 0) return;

    const size_t row_bytes =
        od::Product(params.dims().subspan(gather.axis + 1)) * od::SizeOf(dtype_);
    const size_t unit = WidestUnit(row_bytes | BitsOf(Address(params)) | BitsOf(Address(output)));
    const GatherArgs args{.source = Address(params),
                          .target = Address(output),
                          .indices = ArrayOf(picks),
                          .rows = params.dim(gather.axis),
                          .picks = gather.picks_per_batch,
                          .inner = static_cast<int64_t>(row_bytes / unit),
                          .outer_per_batch = gather.slabs_per_batch,
                          .count = static_cast<int64_t>(output.byte_size() / unit)};
    Launch(call, GatherKernel(unit), BlocksFor(args.count), args);
  }

 private:
  int64_t batch_dims_;
  od_dtype dtype_;
};

}  // namespace

void RegisterGather(od::Plugin& plugin, const Settings& /*settings*/) {
  constexpr od_constraint kIndices = od::Where<int32_t, int64_t>("Tindices");
  constexpr od_constraint kParams = od::Where("Tparams", od::kFloats);
  plugin.Kernel<Gather>("Gather", {kParams, kIndices}, OnGpu(od::Args(1)));
  plugin.Kernel<Gather>("GatherV2", {kParams, kIndices}, OnGpu(od::Args(1, 2)));
  plugin.Kernel<Gather>("ResourceGather", {od::Where("dtype", od::kFloats), kIndices},
                        OnGpu(od::Args(1)));
}

}  // namespace gpu
