// Element-wise ops and casts. Memory sets their speed, so one kernel serves all ops and picks among
// them as it runs: every thread takes the same branch.
#include "kernels/elements.h"

namespace gpu {
namespace {

// A gradient of an activation takes dy, then x or y. Other gradients take y, then dy.
template <class T>
OD_KERNEL T ApplyToFloats(MapOp op, T a, T b, T alpha) {
  constexpr T kSeluScale = static_cast<T>(1.0507009873554804934);
  constexpr T kSeluScaledAlpha = static_cast<T>(1.7580993408473768599);
  switch (op) {
    case MapOp::kDiv: return a / b;
    case MapOp::kDivNoNan: return b == 0 ? 0 : a / b;
    case MapOp::kMulNoNan: return b == 0 ? 0 : a * b;
    case MapOp::kPow: return std::pow(a, b);
    case MapOp::kMaximum: return Larger(a, b);
    case MapOp::kMinimum: return Smaller(a, b);
    case MapOp::kSquaredDifference: return (a - b) * (a - b);
    case MapOp::kAbs: return std::abs(a);
    case MapOp::kNeg: return -a;
    case MapOp::kSign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case MapOp::kSquare: return a * a;
    case MapOp::kReciprocal: return 1 / a;
    case MapOp::kSqrt: return std::sqrt(a);
    case MapOp::kRsqrt: return 1 / std::sqrt(a);
    case MapOp::kFloor: return std::floor(a);
    case MapOp::kCeil: return std::ceil(a);
    case MapOp::kExp: return std::exp(a);
    case MapOp::kLog: return std::log(a);
    case MapOp::kLog1p: return std::log1p(a);
    case MapOp::kErf: return std::erf(a);
    case MapOp::kTanh: return std::tanh(a);
    case MapOp::kSigmoid: return 1 / (1 + std::exp(-a));
    case MapOp::kRelu: return a < 0 ? 0 : a;
    case MapOp::kRelu6: return a < 0 ? 0 : a > 6 ? 6 : a;
    case MapOp::kLeakyRelu: return a > 0 ? a : a * alpha;
    case MapOp::kElu: return a < 0 ? std::expm1(a) : a;
    case MapOp::kSelu: return a < 0 ? kSeluScaledAlpha * std::expm1(a) : kSeluScale * a;
    case MapOp::kSoftplus: return (a < 0 ? 0 : a) + std::log1p(std::exp(-std::abs(a)));
    case MapOp::kReciprocalGrad: return b == 0 ? 0 : -b * (a * a);
    case MapOp::kSqrtGrad: return b == 0 ? 0 : T{0.5} * b / a;
    case MapOp::kRsqrtGrad: return b == 0 ? 0 : T{-0.5} * (b * a) * (a * a);
    case MapOp::kTanhGrad: return b * (1 - a * a);
    case MapOp::kSigmoidGrad: return b * (a * (1 - a));
    case MapOp::kReluGrad: return b > 0 ? a : 0;
    case MapOp::kRelu6Grad: return b > 0 && b < 6 ? a : 0;
    case MapOp::kLeakyReluGrad: return b > 0 ? a : a * alpha;
    case MapOp::kEluGrad: return b < 0 ? a * (b + 1) : a;
    case MapOp::kSeluGrad: return a * (b < 0 ? b + kSeluScaledAlpha : kSeluScale);
    case MapOp::kSoftplusGrad: return a / (1 + std::exp(-b));
    default: return a;
  }
}

template <class T>
OD_KERNEL T Apply(MapOp op, T a, T b, T c, [[maybe_unused]] float alpha) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  switch (op) {
    case MapOp::kOne: return 1;
    case MapOp::kAdd: return static_cast<Wrapping>(a) + static_cast<Wrapping>(b);
    case MapOp::kSub: return static_cast<Wrapping>(a) - static_cast<Wrapping>(b);
    case MapOp::kMul: return static_cast<Wrapping>(a) * static_cast<Wrapping>(b);
    case MapOp::kEqual: return a == b;
    case MapOp::kNotEqual: return a != b;
    case MapOp::kLess: return a < b;
    case MapOp::kLessEqual: return a <= b;
    case MapOp::kGreater: return a > b;
    case MapOp::kGreaterEqual: return a >= b;
    case MapOp::kSelect: return a != 0 ? b : c;
    default:
      if constexpr (std::is_integral_v<T>) {
        return a;
      } else {
        return ApplyToFloats<T>(op, a, b, alpha);
      }
  }
}

template <class Wide, int N>
struct Map {
  using Args = MapArgs;

  OD_KERNEL static Pack<Wide, N> Operand(const Args& args, int input, int64_t at) {
    Pack<Wide, N> values{};
    if (args.inputs[input].data == nullptr) return values;
    if (N == 1 || args.walk.strides[0][input] != 0) {
      return LoadPack<Wide, N>(args.inputs[input], at);
    }
    const auto repeated = Load<Wide>(args.inputs[input], at);
    OD_UNROLL
    for (int lane = 0; lane < N; ++lane) values[lane] = repeated;
    return values;
  }

  OD_KERNEL static void Run(const Args& args, Block block) {
    const auto alpha = BitCast<float>(static_cast<uint32_t>(args.alpha_bits));
    block.ForEachIndex(args.count / N, [&](int64_t i) {
      const auto offsets = args.walk.At(i * N);
      Pack<Wide, N> a = Operand(args, 0, offsets[0]);
      const Pack<Wide, N> b = Operand(args, 1, offsets[1]);
      const Pack<Wide, N> c = Operand(args, 2, offsets[2]);
      OD_UNROLL
      for (int lane = 0; lane < N; ++lane)
        a[lane] = Apply(args.op, a[lane], b[lane], c[lane], alpha);
      StorePack(args.output, i * N, a);
    });
  }
};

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

  OD_KERNEL static void Run(const Args& args, Block block) {
    block.ForEachIndex(args.count, [&](int64_t i) {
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

Kernel MapKernel(od_dtype dtype, bool vectors) {
  if (dtype == OD_FLOAT64) return KernelOf<Map<double, 1>>();
  if (!IsFloat(dtype)) return KernelOf<Map<int64_t, 1>>();
  return vectors ? KernelOf<Map<float, kLanes>>() : KernelOf<Map<float, 1>>();
}

Kernel CastKernel(od_dtype from) {
  if (from == OD_FLOAT64) return KernelOf<Cast<double>>();
  return IsFloat(from) ? KernelOf<Cast<float>>() : KernelOf<Cast<int64_t>>();
}

}  // namespace gpu
