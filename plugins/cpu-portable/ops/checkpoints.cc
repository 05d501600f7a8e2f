// The names of shards. The checkpoint plugin has the kernels that read and write them.
#include "drivers/text.h"

namespace portable {
namespace {

// As printf's %05d.
std::string FiveDigits(int32_t number) {
  std::string digits = od::Text(number);
  if (digits.size() < 5) digits.insert(number < 0 ? 1 : 0, 5 - digits.size(), '0');
  return digits;
}

void OutputShardName(od::Call& call, Strings basename, std::string_view shard,
                     od::In<int32_t> shards) {
  call.Output<od::String>(0, {})[0] =
      call.Keep(od::Text(basename.Scalar("basename").view(), "-", shard, "-of-",
                         FiveDigits(shards.Scalar("num_shards"))));
}

void ShardedFilename(od::Call& call, Strings basename, od::In<int32_t> shard,
                     od::In<int32_t> shards) {
  OutputShardName(call, basename, FiveDigits(shard.Scalar("shard")), shards);
}

void ShardedFilespec(od::Call& call, Strings basename, od::In<int32_t> shards) {
  OutputShardName(call, basename, "?????", shards);
}

}  // namespace

void RegisterCheckpoints(od::Plugin& plugin) {
  plugin.Kernel<ShardedFilename>("ShardedFilename");
  plugin.Kernel<ShardedFilespec>("ShardedFilespec");
}

}  // namespace portable
