// Conversions between dtypes.
#include "kernels/elements.h"

namespace gpu {
namespace {

// As on the CPU, a float that does not fit gives the lowest integer.
template <class Integer, class Wide>
OD_KERNEL int64_t ToInteger(Wide value) {
  if constexpr (std::is_integral_v<Wide>) {
    return value;
  } else {
    constexpr auto kLowest = static_cast<Wide>(std::numeric_limits<Integer>::min());
    return static_cast<Integer>(std::abs(value) < -kLowest ? value : kLowest);
  }
}

template <class Wide>
struct Cast {
  using Args = CastArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    thread.ForEachIndex(args.count, [&](int64_t i) {
      const auto value = Load<Wide>(args.input, i);
      switch (args.output.dtype) {
        case OD_BOOL: return Store<int64_t>(args.output, i, value != 0);
        case OD_INT64: return Store(args.output, i, ToInteger<int64_t>(value));
        case OD_UINT8:
        case OD_INT32: return Store(args.output, i, ToInteger<int32_t>(value));
        case OD_FLOAT16:  // rounding to float first would round twice
        case OD_FLOAT64: return Store(args.output, i, static_cast<double>(value));
        default: return Store(args.output, i, static_cast<float>(value));
      }
    });
  }
};

}  // namespace

Kernel CastKernel(od_dtype from) {
  if (from == OD_FLOAT64) return KernelOf<Cast<double>>();
  return IsFloat(from) ? KernelOf<Cast<float>>() : KernelOf<Cast<int64_t>>();
}

}  // namespace gpu
