// Sums by segment id.
#include "common/blocks.h"
#include "drivers/sort.h"

namespace gpu {
namespace {

// A row with a negative id is left out.
void UnsortedSegmentSum(od::Call& call, od::Tensor data, od::Tensor ids, od::Tensor segments) {
  const od::Dims row = common::SegmentRowDims(data, ids);
  segments.RequireRank(0, "num_segments");
  const int64_t count = segments.Index(0);
  od::Require(count >= 0, "num_segments ", count, " is negative");
  for (int64_t i = 0; i < ids.size(); ++i) {
    od::Require(ids.Index(i) < count, "segment_ids[", i, "] = ", ids.Index(i),
                " is not below num_segments = ", count);
  }
  const od::Tensor output = call.Output(0, JoinDims(std::array{count}, row));
  if (data.size() == 0 || output.size() == 0) return Zero(call, output);

  const SortArgs sorted = Sort(call, Upload(call, ids), count);
  const SegmentSumArgs args{.data = ArrayOf(data),
                            .output = ArrayOf(output),
                            .keys = sorted.keys,
                            .rows = ids.size(),
                            .position_bits = sorted.position_bits,
                            .width = od::Product(row),
                            .count = output.size()};
  const Lanes lanes = LanesFor(data.dtype(), args.width.value(), {args.data, args.output});
  Launch(call, SegmentSumKernel(lanes), BlocksFor(args.count / CountOf(lanes)), args);
}

}  // namespace

void RegisterSegments(od::Plugin& plugin, const Settings& /*settings*/) {
  plugin.Kernel<UnsortedSegmentSum>("UnsortedSegmentSum",
                                    {kFloats, od::Where<int32_t, int64_t>("Tindices")},
                                    OnGpu(od::Args(1, 2)));
}

}  // namespace gpu
