// Philox4x32-10, drawn as cpu-portable draws it. Each thread makes the elements of one block.
#include "kernels/elements.h"

namespace gpu {
namespace {

using Words = common::PhiloxPosition::Words;

template <class Wide>
struct Random {
  using Args = RandomArgs;
  static constexpr int kPerBlock = sizeof(Words) / sizeof(Wide);
  using Values = std::array<Wide, kPerBlock>;

  OD_KERNEL static Values Uniform(const Words& words, [[maybe_unused]] int bits) {
    Values values;
    OD_UNROLL
    for (int i = 0; i < kPerBlock; ++i) {
      if constexpr (std::is_same_v<Wide, double>) {
        const uint64_t high = words[2 * i] & 0xfffffU;
        values[i] = static_cast<double>(high << 32U | words[2 * i + 1]) * 0x1p-52;
      } else {
        values[i] = static_cast<float>(words[i] & ((1U << bits) - 1)) / (1U << bits);
      }
    }
    return values;
  }

  // The Box-Muller transform.
  OD_KERNEL static Values Normal(const Words& words) {
    Values values = Uniform(words, 23);
    OD_UNROLL
    for (int i = 0; i < kPerBlock; i += 2) {
      const Wide radius = std::sqrt(-2 * std::log(std::max(values[i], static_cast<Wide>(1e-7))));
      const auto angle = static_cast<Wide>(6.283185307179586477 * values[i + 1]);
      values[i] = radius * std::sin(angle);
      values[i + 1] = radius * std::cos(angle);
    }
    return values;
  }

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    const int64_t dtype = args.output.dtype;
    const int bits = dtype == OD_FLOAT16 ? 10 : dtype == OD_BFLOAT16 ? 7 : 23;
    const bool truncates = args.distribution == Distribution::kTruncatedNormal;
    thread.ForEachIndex(CeilDiv(args.count, kPerBlock), [&](int64_t group) {
      int64_t at = group * kPerBlock;
      const int64_t end = std::min(at + kPerBlock, args.count);
      // Rejection takes an unknown number of blocks, so there each group has its own stretch.
      for (uint64_t next = truncates ? at * common::kPhiloxBlocksPerElement / 4 : group; at < end;
           ++next) {
        const Words words = args.start->Skip(next).Compute();
        for (const Wide value :
             args.distribution == Distribution::kUniform ? Uniform(words, bits) : Normal(words)) {
          if (at < end && (!truncates || std::abs(value) < 2)) Store(args.output, at++, value);
        }
      }
    });
  }
};

}  // namespace

Kernel RandomKernel(od_dtype dtype) {
  return dtype == OD_FLOAT64 ? KernelOf<Random<double>>() : KernelOf<Random<float>>();
}

}  // namespace gpu
