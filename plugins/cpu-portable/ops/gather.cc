// Picking slices by index, and dealing rows out and together again.
#include <numeric>

#include "drivers/coordinates.h"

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
    const od::Tensor params = ReadVariable(LockVariable(call, od::Access::kRead), dtype_);
    const int64_t axis = batch_dims_ < 0 ? batch_dims_ + indices.rank() : batch_dims_;
    GatherAlong(call, params, indices, Axis(axis, params.rank()), batch_dims_);
  }

 private:
  int64_t batch_dims_;
  od_dtype dtype_;
};

class GatherNd {
 public:
  explicit GatherNd(const od::Node& node)
      : is_variable_(node.op() == "ResourceGatherNd"),
        ignores_bad_(IgnoresBadIndices(node)),
        dtype_(node.output(0).dtype()) {}

  void operator()(od::Call& call, od::Tensor params, od::Tensor indices) const {
    if (is_variable_) params = ReadVariable(LockVariable(call, od::Access::kRead), dtype_);
    RequireMinRank(params, 1, "params");
    const Coordinates at(call, indices, params.dims(), ignores_bad_);
    const od::DimVector dims = JoinDims(at.batch, at.slice);
    const od::MutableTensor output =
        ignores_bad_ ? ZeroOutput(call, 0, dims) : call.Output(0, dims);
    PickRows(call, params.bytes(), at.rows, od::Product(at.slice) * ElementSize(params),
             output.mutable_bytes());
  }

 private:
  bool is_variable_;
  bool ignores_bad_;
  od_dtype dtype_;
};

void DynamicPartition(od::Call& call, od::Tensor data, od::Tensor partitions) {
  RequireMinRank(data, partitions.rank(), "data");
  RequireDims(partitions, data.dims().first(partitions.rank()), "partitions");
  const std::span<const int64_t> parts =
      IndicesBelow(call, partitions, call.output_count(), "partitions");
  const std::span<int64_t> ends = ZeroScratch<int64_t>(call, call.output_count() + 1);
  for (const int64_t part : parts) ++ends[part + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const std::span<int64_t> rows = call.Scratch<int64_t>(parts.size());
  for (int64_t i = 0; i < std::ssize(parts); ++i) rows[ends[parts[i]]++] = i;
  for (int part = 0; part < call.output_count(); ++part) {
    const int64_t begin = part == 0 ? 0 : ends[part - 1];
    const od::MutableTensor output = call.Output(
        part, JoinDims(Sizes(ends[part] - begin), data.dims().subspan(partitions.rank())));
    PickRows(call, data.bytes(), rows.subspan(begin, ends[part] - begin), RowBytes(output),
             output.mutable_bytes());
  }
}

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
  plugin.Kernel<GatherNd>("GatherNd");
  plugin.Kernel<GatherNd>("ResourceGatherNd");
  plugin.Kernel<DynamicPartition>("DynamicPartition");
  plugin.Kernel<DynamicStitch>("DynamicStitch");
  plugin.Kernel<DynamicStitch>("ParallelDynamicStitch");
}

}  // namespace portable
