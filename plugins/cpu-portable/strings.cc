// Ops that make or hash text.
#include <farmhash.h>

#include "common/broadcast.h"
#include "drivers/text.h"
#include "families.h"

namespace portable {
namespace {

// Sets each element to the pieces that `pieces(i, emit)` emits for it, all in one block of scratch.
template <class Pieces>
void Compose(od::Call& call, od::Dims dims, const Pieces& pieces) {
  const od::Out<od::String> output = call.Output<od::String>(0, dims);
  size_t bytes = 0;
  for (int64_t i = 0; i < output.size(); ++i) {
    pieces(i, [&](std::string_view piece) { bytes += piece.size(); });
  }
  char* next = call.Scratch<char>(bytes).data();
  for (int64_t i = 0; i < output.size(); ++i) {
    const char* start = next;
    pieces(i, [&](std::string_view piece) { next = std::copy(piece.begin(), piece.end(), next); });
    output[i] = std::string_view(start, next - start);
  }
}

class StringJoin {
 public:
  explicit StringJoin(const od::Node& node) : separator_(node.Str("separator")) {}

  void operator()(od::Call& call) const {
    od::Dims dims;
    for (int k = 0; k < call.input_count(); ++k) {
      if (dims.empty()) dims = call.input(k).dims();
      if (call.input(k).rank() > 0) RequireDims(call.input(k), dims, "each input but a scalar");
    }
    Compose(call, dims, [&](int64_t i, const auto& emit) {
      for (int k = 0; k < call.input_count(); ++k) {
        if (k > 0) emit(separator_);
        emit(Elements<od::String>(call.input(k))[call.input(k).rank() > 0 ? i : 0]);
      }
    });
  }

 private:
  std::string separator_;
};

void AddStrings(od::Call& call, Strings x, Strings y) {
  const common::Broadcast<2> walk({x.dims(), y.dims()});
  Compose(call, walk.result(), [&](int64_t i, const auto& emit) {
    walk.ForEachRow(i, i + 1, [&](int64_t /*at*/, const auto& offsets, int64_t /*one*/) {
      emit(x[offsets[0]]);
      emit(y[offsets[1]]);
    });
  });
}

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

constexpr int64_t kHashGrain = Grain(2 * kFunctionCost);

class HashBucket {
 public:
  explicit HashBucket(const od::Node& node) : buckets_(node.Int("num_buckets")) {}

  void operator()(od::Call& call, Strings input) const {
    const od::Out<int64_t> output = call.Output<int64_t>(0, input.dims());
    call.ParallelFor(input.size(), kHashGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        output[i] = util::Fingerprint64(input[i].view()) % buckets_;
    });
  }

 private:
  uint64_t buckets_;
};

void SdcaFprint(od::Call& call, Strings input) {
  input.RequireRank(1, "input");
  const od::Out<int64_t> output = call.Output<int64_t>(0, std::array<int64_t, 2>{input.size(), 2});
  call.ParallelFor(input.size(), kHashGrain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto fingerprint = util::Fingerprint128(input[i].view());
      const uint64_t low = util::Uint128Low64(fingerprint);
      // The tables that hold these keep 0 and 1 for their empty and deleted keys.
      output[2 * i] = low < 2 ? low - 2 : low;
      output[2 * i + 1] = util::Uint128High64(fingerprint);
    }
  });
}

class Assert {
 public:
  explicit Assert(const od::Node& node) : summarize_(node.Int("summarize")) {}

  void operator()(od::Call& call, od::In<bool> condition) const {
    if (condition.Scalar("condition")) return;
    std::string message = "assertion failed:";
    for (int i = 1; i < call.input_count(); ++i)
      message += od::Text(" [", Summary(call.input(i), summarize_), "]");
    od::Fail(OD_INVALID_ARGUMENT, message);
  }

 private:
  int64_t summarize_;
};

}  // namespace

void RegisterStrings(od::Plugin& plugin) {
  plugin.Kernel<StringJoin>("StringJoin");
  plugin.Kernel<AddStrings>("Add", {od::Where<od::String>("T")});
  plugin.Kernel<ShardedFilename>("ShardedFilename");
  plugin.Kernel<ShardedFilespec>("ShardedFilespec");
  plugin.Kernel<HashBucket>("StringToHashBucketFast");
  plugin.Kernel<SdcaFprint>("SdcaFprint");
  plugin.Kernel<Assert>("Assert");
}

}  // namespace portable
