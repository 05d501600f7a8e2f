// MpiAllReduce. MPI's own promises neither an order of the sum nor equal bits on all ranks. Here
// each rank combines one stretch of the elements, in the order of the ranks, and sends the result
// to the others. That moves as few bytes as a ring does.

#include <opdock/plugin.hpp>

#include <cmath>

#include "collective.h"

namespace mpi {
namespace {

enum class Reduction : uint8_t { kSum, kMean, kMin, kMax };

Reduction ReductionOf(std::string_view name) {
  if (name == "sum") return Reduction::kSum;
  if (name == "mean") return Reduction::kMean;
  return name == "min" ? Reduction::kMin : Reduction::kMax;
}

template <class T>
T WrappingAdd(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

// `parts` holds one row for each rank, each as long as `result`, which stands in for row `own`.
template <class T>
void Combine(Reduction reduction, const T* parts, int own, int ranks, std::span<T> result) {
  using Wide = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  constexpr size_t kBlock = 1024;
  std::array<Wide, kBlock> totals{};
  for (size_t first = 0; first < result.size(); first += kBlock) {
    const size_t count = std::min(kBlock, result.size() - first);
    const auto fold = [&](int rank, auto combine) {
      const T* part = (rank == own ? result.data() : parts + rank * result.size()) + first;
      for (size_t i = 0; i < count; ++i) totals[i] = combine(totals[i], static_cast<Wide>(part[i]));
    };
    fold(0, [](Wide /*total*/, Wide x) { return x; });
    for (int rank = 1; rank < ranks; ++rank) {
      if (reduction == Reduction::kMin) {
        fold(rank, [](Wide total, Wide x) { return x < total || std::isnan(x) ? x : total; });
      } else if (reduction == Reduction::kMax) {
        fold(rank, [](Wide total, Wide x) { return x > total || std::isnan(x) ? x : total; });
      } else {
        fold(rank, [](Wide total, Wide x) { return WrappingAdd(total, x); });
      }
    }
    const auto divisor = static_cast<Wide>(reduction == Reduction::kMean ? ranks : 1);
    for (size_t i = 0; i < count; ++i) result[first + i] = static_cast<T>(totals[i] / divisor);
  }
}

template <class T>
class AllReduce {
 public:
  explicit AllReduce(const od::Node& node)
      : site_(node, od::Text("(", node.Str("reduction"), ")")),
        reduction_(ReductionOf(node.Str("reduction"))) {}

  void operator()(od::Call& call) {
    Collective job(call, site_);
    const int ranks = job.size();
    size_t count = 0;
    for (int i = 0; i < call.input_count(); ++i) count += call.input(i).size();
    const auto start = [&](int rank) { return count * rank / ranks; };
    const size_t own = start(job.rank() + 1) - start(job.rank());

    T* const all = reinterpret_cast<T*>(job.Stage((count + own * ranks) * sizeof(T)).data());
    T* const parts = all + count;
    const auto stretch = [&](int rank) {
      return std::span(all + start(rank), all + start(rank + 1));
    };
    const auto part = [&](int rank) { return std::span(parts + own * rank, own); };
    T* next = all;
    for (int i = 0; i < call.input_count(); ++i) {
      next = std::ranges::copy(od::In<T>(call.input(i)), next).out;
    }

    // Each rank begins with another neighbour, so that no link takes all the traffic at once.
    const auto exchange = [&](const auto& incoming, const auto& outgoing) {
      for (int distance = 1; distance < ranks; ++distance) {
        const int from = (job.rank() + ranks - distance) % ranks;
        const int to = (job.rank() + distance) % ranks;
        job.Receive(std::as_writable_bytes(incoming(from)), from);
        job.Send(std::as_bytes(outgoing(to)), to);
      }
      job.Await();
    };
    exchange(part, stretch);
    Combine<T>(reduction_, parts, job.rank(), ranks, stretch(job.rank()));
    exchange(stretch, [&](int /*to*/) { return stretch(job.rank()); });
    job.Finish();

    next = all;
    for (int i = 0; i < call.input_count(); ++i) {
      const od::Out<T> output = call.Output<T>(i, call.input(i).dims(), i < 64 ? od::Reuse(i) : 0);
      std::copy_n(next, output.size(), output.begin());
      next += output.size();
    }
  }

 private:
  Site site_;
  Reduction reduction_;
};

}  // namespace

void RegisterCollectivesAllReduce(od::Plugin& plugin) {
  plugin.Op(
      "MpiAllReduce(inputs: N*T) -> (outputs: N*T) {N: int >= 1; "
      "T: type in [float,double,half,bfloat16,int32,int64]; "
      "reduction: string in ['sum','mean','min','max'] = 'sum'}",
      {"Combines each input over all ranks, in one exchange.", SameShapes, nullptr, kCollective});
  plugin.Kernel<AllReduce>("MpiAllReduce", "T",
                           od::Types<float, double, od::Half, od::BFloat16, int32_t, int64_t>{});
}

}  // namespace mpi
