// Picking slices by index.
#include "drivers/basics.h"

namespace gpu {
namespace {

// Gather, GatherV2 and ResourceGather. The first `batch_dims` axes of params and indices run in
// step.
class Gather {
 public:
  explicit Gather(const od::Node& node)
      : batch_dims_(node.Has("batch_dims") ? node.Int("batch_dims") : 0),
        dtype_(node.output(0).dtype()) {}

  void operator()(od::Call& call, od::Tensor params, od::Tensor indices) const {
    if (params.dtype() == OD_RESOURCE) {
      const od::Record variable = call.Handle(0);
      call.Lock(variable, od::Access::kRead);
      params = ReadVariable(variable, dtype_);
    }
    RequireMinRank(params, 1, "params");
    od::Require(batch_dims_ >= -indices.rank() && batch_dims_ <= indices.rank(), "batch_dims ",
                batch_dims_, " does not suit indices of shape ", indices.dims());
    const int64_t batch_dims = batch_dims_ < 0 ? batch_dims_ + indices.rank() : batch_dims_;
    const int axis =
        Axis(call.input_count() > 2 ? OneIndex(call.input(2)) : batch_dims, params.rank(), "axis");
    od::Require(batch_dims <= axis, "batch_dims ", batch_dims, " must not exceed axis ", axis);
    const od::Dims batch = indices.dims().first(batch_dims);
    od::Require(od::SameDims(params.dims().first(batch_dims), batch), "params, of shape ",
                params.dims(), ", must start with the batch sizes of the indices, ", batch);

    od::DimVector dims(params.dims().first(axis));
    dims.append(indices.dims().subspan(batch_dims));
    dims.append(params.dims().subspan(axis + 1));
    const od::Tensor output = call.Output(0, dims);
    const od::Tensor picks = UploadIndices(call, indices, params.dim(axis), "indices");
    if (output.size() == 0) return;

    // Rows move in the widest pieces that their size and addresses allow.
    const size_t row_bytes = od::Product(params.dims().subspan(axis + 1)) * od::SizeOf(dtype_);
    size_t piece = 16;
    while (row_bytes % piece != 0 || !IsAligned(Address(params), piece) ||
           !IsAligned(Address(output), piece)) {
      piece /= 2;
    }
    const GatherArgs args{
        .source = Address(params),
        .target = Address(output),
        .indices = ArrayOf(picks),
        .rows = params.dim(axis),
        .picks = od::Product(indices.dims().subspan(batch_dims)),
        .inner = static_cast<int64_t>(row_bytes / piece),
        .outer_per_batch = od::Product(params.dims().first(axis).subspan(batch_dims)),
        .count = static_cast<int64_t>(output.byte_size() / piece)};
    Launch(call, GatherKernel(piece), BlocksFor(args.count), args);
  }

 private:
  static int64_t OneIndex(od::Tensor axis) {
    od::Require(axis.size() == 1, "axis must be a scalar, but has shape ", axis.dims());
    return axis.Index(0);
  }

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
