// Picking elements by index.
#include "drivers/basics.h"
#include "families.h"

namespace portable {
namespace {

// The first `batch_dims` axes of `params` and `indices` run in step.
void GatherAlong(od::Call& call, od::Tensor params, od::Tensor indices, int axis,
                 int64_t batch_dims) {
  od::Require(batch_dims >= -indices.rank() && batch_dims <= indices.rank(), "batch_dims ",
              batch_dims, " does not suit indices of shape ", indices.dims());
  if (batch_dims < 0) batch_dims += indices.rank();
  od::Require(batch_dims <= axis, "batch_dims ", batch_dims, " must not exceed axis ", axis);
  const od::Dims batch = indices.dims().first(batch_dims);
  od::Require(od::SameDims(params.dims().first(batch_dims), batch), "params, of shape ",
              params.dims(), ", must start with the batch sizes of the indices, ", batch);
  const std::span<const int64_t> picks = IndicesBelow(call, indices, params.dim(axis), "indices");

  od::DimVector dims(params.dims().first(axis));
  dims.append(indices.dims().subspan(batch_dims));
  dims.append(params.dims().subspan(axis + 1));
  const od::MutableTensor output = call.Output(0, dims);
  if (output.size() == 0) return;

  const AroundAxis shape(params.dims(), axis);
  const int64_t width = shape.inner * ElementSize(params);
  const int64_t per_slab = indices.size() / od::Product(batch);
  const int64_t slabs_per_batch = shape.outer / od::Product(batch);
  // A row that misses the cache costs about as much as copying this many more bytes.
  constexpr int64_t kFetchCost = 64;
  call.ParallelFor(shape.outer * per_slab, Grain(width + kFetchCost, kChunkBytes),
                   [&](int64_t begin, int64_t end) {
                     std::byte* target = output.mutable_bytes() + begin * width;
                     for (int64_t slab = begin / per_slab; slab * per_slab < end; ++slab) {
                       const std::byte* source = params.bytes() + slab * shape.size * width;
                       const int64_t* pick = picks.data() + slab / slabs_per_batch * per_slab;
                       const int64_t last = std::min(per_slab, end - slab * per_slab);
                       for (int64_t i = std::max<int64_t>(0, begin - slab * per_slab); i < last;
                            ++i) {
                         std::memcpy(target, source + pick[i] * width, width);
                         target += width;
                       }
                     }
                   });
}

void Gather(od::Call& call, od::Tensor params, od::Tensor indices) {
  RequireMinRank(params, 1, "params");
  GatherAlong(call, params, indices, 0, 0);
}

class GatherV2 {
 public:
  explicit GatherV2(const od::Node& node) : batch_dims_(node.Int("batch_dims")) {}

  void operator()(od::Call& call, od::Tensor params, od::Tensor indices, od::Tensor axis) const {
    GatherAlong(call, params, indices, Axis(OneIndex(axis, "axis"), params.rank()), batch_dims_);
  }

 private:
  int64_t batch_dims_;
};

class ResourceGather {
 public:
  explicit ResourceGather(const od::Node& node)
      : batch_dims_(node.Int("batch_dims")), dtype_(node.Type("dtype")) {}

  void operator()(od::Call& call, od::Tensor /*handle*/, od::Tensor indices) const {
    const od::Record variable = call.Handle(0);
    call.Lock(variable, od::Access::kRead);
    const od::Tensor params = ReadVariable(variable, dtype_);
    const int64_t axis = batch_dims_ < 0 ? batch_dims_ + indices.rank() : batch_dims_;
    GatherAlong(call, params, indices, Axis(axis, params.rank()), batch_dims_);
  }

 private:
  int64_t batch_dims_;
  od_dtype dtype_;
};

// A later row replaces an earlier one of the same index, and rows that nobody names are zero.
void DynamicStitch(od::Call& call, od::Tensor first_indices) {
  const int count = call.input_count() / 2;
  RequireMinRank(call.input(count), first_indices.rank(), "data[0]");
  const od::Dims row = call.input(count).dims().subspan(first_indices.rank());
  od::DimVector dims{0};
  dims.append(row);
  for (int i = 0; i < count; ++i) {
    const od::Tensor indices = call.input(i);
    od::DimVector wanted(indices.dims());
    wanted.append(row);
    RequireDims(call.input(count + i), wanted, "the data for each indices");
    for (int64_t k = 0; k < indices.size(); ++k) {
      od::Require(indices.Index(k) >= 0, "indices[", i, "] holds the negative index ",
                  indices.Index(k));
      dims[0] = std::max(dims[0], indices.Index(k) + 1);
    }
  }
  const od::MutableTensor merged = ZeroOutput(call, 0, dims);
  if (merged.size() == 0) return;
  const int64_t width = od::Product(row) * ElementSize(merged);
  for (int i = 0; i < count; ++i) {
    for (int64_t k = 0; k < call.input(i).size(); ++k) {
      std::memcpy(merged.mutable_bytes() + call.input(i).Index(k) * width,
                  call.input(count + i).bytes() + k * width, width);
    }
  }
}

}  // namespace

void RegisterGather(od::Plugin& plugin) {
  plugin.Kernel<Gather>("Gather");
  plugin.Kernel<GatherV2>("GatherV2");
  plugin.Kernel<ResourceGather>("ResourceGather");
  plugin.Kernel<DynamicStitch>("DynamicStitch");
  plugin.Kernel<DynamicStitch>("ParallelDynamicStitch");
}

}  // namespace portable
