// Hashing strings.
#include "definitions.h"

namespace std_ops {
namespace {

void FingerprintShape(Inference& node) {
  node.Set(0, {WithRankAtLeast(node.shape(0), 1, "data").dim(0), 8});
}

}  // namespace

void RegisterStringsHash(od::Plugin& plugin) {
  plugin.Op("StringToHashBucketFast(input: string) -> (output: int64) {num_buckets: int >= 1}",
            {"Each string's fingerprint, modulo num_buckets.", SameShape, NoGradient});
  plugin.Op("StringToHashBucket(string_tensor: string) -> (output: int64) {num_buckets: int >= 1}",
            {"Each string's MurmurHash, modulo num_buckets.", SameShape, NoGradient});
  plugin.Op(
      "StringToHashBucketStrong(input: string) -> (output: int64) {num_buckets: int >= 1; "
      "key: list(int)}",
      {"Each string's SipHash under a key, modulo num_buckets.", SameShape, NoGradient});
  plugin.Op("Fingerprint(data: T, method: string) -> (fingerprint: uint8) {T: type}",
            {"Eight bytes of FarmHash for each row.", FingerprintShape, NoGradient});
}

}  // namespace std_ops
