// What the plugin's kernels share.
#pragma once

#include <opdock/plugin/registration.hpp>

#include "packed_weights.h"
#include "simd/routines.h"

namespace tuned {

// Who does the work that both can do.
enum class Engine { kAuto, kOneDnn, kSimd };

// The outcome of the plugin's options on this machine.
struct Context : Routines {
  Engine engine;
  const od_load* load;
  std::shared_ptr<PackedStore> packed;
  std::vector<std::string> unfused;  // the names of the fusions that are turned off
  bool rounds_to_bfloat16 = false;   // the factors of float32 products

  bool UsesOneDnn(bool is_faster) const {
    return engine == Engine::kAuto ? is_faster : engine == Engine::kOneDnn;
  }
};

// Less than this is not worth handing to another thread: some 10 microseconds each.
inline constexpr int64_t kGrainElements = 32768;
inline constexpr int64_t kGrainMultiplyAdds = 400'000;

inline constexpr od_constraint kFloat32 = od::Where<float>("T");

inline int64_t CeilDiv(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

// Calls `body(begin, end)` on at most `most` equal shares of [0, count), for work whose bits do not
// depend on the cut. Each thread gets the same part as of the rows of a product, which it may still
// have in its cache.
template <class Body>
void ForEachShare(const od::Call& call, int64_t count, int64_t most, const Body& body) {
  constexpr int64_t kSharesOfThread = 8;
  const int64_t threads = call.threads();
  int64_t shares = std::min({count, most, kSharesOfThread * threads});
  if (shares > threads) shares -= shares % threads;
  if (shares <= 1 || threads == 1) return body(0, count);
  call.ParallelFor(shares, 1, [&](int64_t share, int64_t /*end*/) {
    body(count * share / shares, count * (share + 1) / shares);
  });
}

// Scratch memory with a separate part for each worker, on cache lines of its own.
class WorkerScratch {
 public:
  WorkerScratch(const od::Call& call, int64_t floats)
      : stride_(StrideFor(floats, call.threads())),
        memory_(floats > 0 ? call.Scratch<float>(stride_ * call.threads()).data() : nullptr) {}

  float* operator[](int worker) const { return memory_ + worker * stride_; }

 private:
  // Parts of middling size all get one stride. The host then gives the same block to one kernel
  // after another, and each worker finds its part in its own cache.
  static int64_t StrideFor(int64_t floats, int threads) {
    constexpr int64_t kSmall = 1 << 10;
    constexpr int64_t kMiddling = 80 << 10;
    if (threads > 1 && floats > kSmall && floats <= kMiddling) return kMiddling;
    return CeilDiv(floats, kMaxLanes) * kMaxLanes;
  }

  int64_t stride_;
  float* memory_;
};

// What a kernel derived from each of its last few geometries.
template <class Plan, class Key = od::WindowGeometry>
class PlanCache {
 public:
  template <class Make>
  const Plan& Get(const Key& geometry, const Make& make) {
    for (const auto& [key, plan] : plans_) {
      if (key == geometry) return plan;
    }
    if (plans_.size() == kCapacity) plans_.erase(plans_.begin());
    return plans_.emplace_back(geometry, make()).second;
  }

 private:
  static constexpr size_t kCapacity = 4;
  std::vector<std::pair<Key, Plan>> plans_;
};

// y[j] is the sum over the `rows` rows of x[i * width + j], in an order that no thread affects.
void SumRows(const od::Call& call, const Context& context, const float* x, int64_t rows, float* y,
             int64_t width);

void RegisterFusions(od::Plugin& plugin, const Context& context);

}  // namespace tuned
