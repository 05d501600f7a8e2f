// Picking slices by index, and dealing rows out and together again.
#include <numeric>

#include "common/op_shapes.h"
#include "drivers/coordinates.h"

namespace portable {
namespace {

// Gather, GatherV2 and ResourceGather.
class Gather {
 public:
  explicit Gather(const od::Node& node)
      : is_variable_(node.op() == "ResourceGather"),
        batch_dims_(node.Has("batch_dims") ? node.Int("batch_dims") : 0),
        dtype_(node.output(0).dtype()) {}

  void operator()(od::Call& call, od::Tensor params, od::Tensor indices) const {
    if (is_variable_) params = ReadVariable(LockVariable(call, od::Access::kRead), dtype_);
    const common::GatherShape gather(call, params, indices, batch_dims_);
    const AroundAxis shape(params.dims(), gather.axis);
    const std::span<const int64_t> picks = IndicesBelow(call, indices, shape.size, "indices");
    const od::MutableTensor output = call.Output(0, gather.result);
    if (output.size() == 0) return;

    const int64_t width = shape.inner * ElementSize(params);
    const int64_t per_slab = gather.picks_per_batch;
    call.ParallelFor(shape.outer * per_slab, PickGrain(width), [&](int64_t begin, int64_t end) {
      for (int64_t slab = begin / per_slab; begin < end; ++slab) {
        const int64_t first = begin - slab * per_slab;
        const int64_t count = std::min(per_slab - first, end - begin);
        PickRowsHere(params.bytes() + slab * shape.size * width,
                     picks.subspan(slab / gather.slabs_per_batch * per_slab + first, count), width,
                     output.mutable_bytes() + begin * width);
        begin += count;
      }
    });
  }

 private:
  bool is_variable_;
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
  od::DimVector dims = JoinDims(Sizes(0), row);
  for (int i = 0; i < count; ++i) {
    const od::Tensor indices = call.input(i);
    RequireDims(call.input(count + i), JoinDims(indices.dims(), row), "the data for each indices");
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
  plugin.Kernel<Gather>("GatherV2");
  plugin.Kernel<Gather>("ResourceGather");
  plugin.Kernel<GatherNd>("GatherNd");
  plugin.Kernel<GatherNd>("ResourceGatherNd");
  plugin.Kernel<DynamicPartition>("DynamicPartition");
  plugin.Kernel<DynamicStitch>("DynamicStitch");
  plugin.Kernel<DynamicStitch>("ParallelDynamicStitch");
}

}  // namespace portable
