// Hashing strings.
#include <farmhash.h>

#include "drivers/murmur.h"
#include "drivers/rows.h"
#include "drivers/siphash.h"
#include "drivers/text.h"

namespace portable {
namespace {

class HashBucket {
 public:
  explicit HashBucket(const od::Node& node)
      : buckets_(node.Int("num_buckets")), is_fast_(node.op().ends_with("Fast")) {
    if (!node.Has("key")) return;
    const od::Dims key = node.Ints("key");
    od::Require(key.size() == 2, "key must have two elements");
    key_ = {static_cast<uint64_t>(key[0]), static_cast<uint64_t>(key[1])};
  }

  void operator()(od::Call& call, Strings input) const {
    const od::Out<int64_t> output = call.Output<int64_t>(0, input.dims());
    call.ParallelFor(input.size(), Grain(2 * kFunctionCost), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) output[i] = Hash(input[i]) % buckets_;
    });
  }

 private:
  uint64_t Hash(std::string_view text) const {
    if (is_fast_) return util::Fingerprint64(text);
    return key_ ? SipHash(*key_, text) : Murmur(text);
  }

  uint64_t buckets_;
  bool is_fast_;
  std::optional<std::array<uint64_t, 2>> key_;
};

// A row of several strings is hashed by way of their fingerprints.
void Fingerprint(od::Call& call, od::Tensor data, Strings method) {
  od::Require(method.Scalar("method").view() == "farmhash64", "method must be farmhash64");
  od::Require(data.dtype() != OD_RESOURCE && data.dtype() != OD_VARIANT,
              "handles have no fingerprint");
  RequireMinRank(data, 1, "data");
  uint64_t* prints = MutableElements<uint64_t>(call.Output(0, Sizes(data.dim(0), 8)));
  const char* rows = Elements<char>(data);
  int64_t width = RowBytes(data);
  if (data.dtype() == OD_STRING) {
    const bool is_single = data.size() == data.dim(0);
    uint64_t* each = is_single ? prints : call.Scratch<uint64_t>(data.size()).data();
    for (int64_t i = 0; i < data.size(); ++i)
      each[i] = util::Fingerprint64(Elements<od::String>(data)[i].view());
    if (is_single) return;
    rows = reinterpret_cast<const char*>(each);
    width = od::Product(data.dims().subspan(1)) * sizeof(uint64_t);
  }
  for (int64_t i = 0; i < data.dim(0); ++i)
    prints[i] = util::Fingerprint64(rows + i * width, width);
}

}  // namespace

void RegisterStringsHash(od::Plugin& plugin) {
  plugin.Kernel<HashBucket>("StringToHashBucketFast");
  plugin.Kernel<HashBucket>("StringToHashBucket");
  plugin.Kernel<HashBucket>("StringToHashBucketStrong");
  plugin.Kernel<Fingerprint>("Fingerprint");
}

}  // namespace portable
