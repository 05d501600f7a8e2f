#include "drivers/sort.h"

namespace gpu {

// A bitonic sort. Steps within a tile share one launch, and each longer step has its own.
SortArgs Sort(const od::Call& call, od::Tensor indices, int64_t limit) {
  const int64_t bits = std::bit_width<uint64_t>(indices.size() - 1);
  if (bits + std::bit_width<uint64_t>(limit) > 64) {
    od::Fail(OD_UNIMPLEMENTED, "the GPU cannot sort ", indices.size(), " indices into ", limit,
             " rows; place this node on cpu-portable");
  }
  const int64_t padded = int64_t{1} << bits;
  const int64_t tile = std::min(padded, kSortTile);
  SortArgs args{
      .indices = ArrayOf(indices),
      .keys = reinterpret_cast<uint64_t*>(Address(call.Temporary(OD_UINT64, std::array{padded}))),
      .count = indices.size(),
      .position_bits = bits,
      .size = tile};
  Launch(call, SortTilesKernel(), padded / tile, args);
  args.indices = {};
  for (args.size = 2 * tile; args.size <= padded; args.size *= 2) {
    for (args.stride = args.size / 2; args.stride >= tile; args.stride /= 2) {
      Launch(call, SortStepKernel(), BlocksFor(padded / 2), args);
    }
    Launch(call, SortTilesKernel(), padded / tile, args);
  }
  return args;
}

}  // namespace gpu
