// A node's stream of random numbers. The session keeps its position, so it goes on across kernels,
// builds and backends.
#pragma once

#include <opdock/plugin/call.hpp>
#include <opdock/plugin/node.hpp>

#include <random>
#include <string>
#include <utility>

#include "common/arguments.h"
#include "common/philox.h"

namespace common {

// The type of a record whose state is a PhiloxPosition.
inline constexpr const char* kRandomRecordType = "random stream";

class RandomStream {
 public:
  explicit RandomStream(const od::Node& node)
      : name_(node.name()), seed_(node.Int("seed")), seed2_(node.Int("seed2")) {}

  // Both move the stream past a stretch, and return where that starts.
  PhiloxPosition Reserve(od::Call& call, int64_t elements) const {
    return ReserveBlocks(call, kPhiloxBlocksPerElement * elements);
  }
  PhiloxPosition ReserveBlocks(od::Call& call, uint64_t blocks) const {
    const od::Record record = call.Open(kRandomRecordType, "", name_);
    call.Lock(record, od::Access::kWrite);
    const bool is_new = record.FindState<PhiloxPosition>() == nullptr;
    auto& position = record.WriteState<PhiloxPosition>();
    if (is_new) position = Start();
    return std::exchange(position, position.Skip(blocks));
  }

 private:
  PhiloxPosition Start() const {
    if (seed_ != 0 || seed2_ != 0) return {seed_, seed2_, 0};
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    return {any(entropy), any(entropy), 0};
  }

  std::string name_;
  uint64_t seed_;
  uint64_t seed2_;
};

inline constexpr int32_t kPhiloxAlgorithm = 1;

inline void RequirePhilox(od::Tensor alg) {
  constexpr int32_t kAnyAlgorithm = 3;
  const int64_t algorithm = OneIndex(alg, "alg");
  od::Require(algorithm == kPhiloxAlgorithm || algorithm == kAnyAlgorithm,
              "alg must be Philox, which is 1, but is ", algorithm);
}

// The stream of a stateless op, whose key, counter and algorithm are inputs 1 to 3.
struct KeyedStream {
  static PhiloxPosition Reserve(od::Call& call, int64_t /*elements*/) {
    const od::In<uint64_t> key = call.input(1);
    const od::In<uint64_t> counter = call.input(2);
    RequirePhilox(call.input(3));
    od::Require(key.size() == 1 && counter.size() >= 2,
                "key must have one element, and counter two");
    return {key[0], counter[1], counter[0]};
  }
  static PhiloxPosition ReserveBlocks(od::Call& call, int64_t /*blocks*/) {
    return Reserve(call, 0);
  }
};

}  // namespace common
