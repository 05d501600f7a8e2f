// Arithmetic on two or more tensors.
#include <cmath>

#include "drivers/combine.h"
#include "drivers/wide.h"
#include "families.h"

namespace portable {
namespace {

constexpr auto kAdd = [](auto x, auto y) { return x + y; };
constexpr auto kSubtract = [](auto x, auto y) { return x - y; };
constexpr LoopTable kAddLoops = MakeLoops<std::decay_t<decltype(kAdd)>, 2>(kNumbers);
constexpr LoopTable kSubtractLoops = MakeLoops<std::decay_t<decltype(kSubtract)>, 2>(kNumbers);

template <class T>
constexpr bool kIsSignedInteger = std::is_integral_v<T> && std::is_signed_v<T>;

// The processor traps on the lowest integer over -1, so -1 is a case apart.
constexpr auto kDivide = []<class T>(T x, T y) -> T {
  if constexpr (kIsSignedInteger<T>) {
    if (y == -1) return -x;
  }
  return x / y;
};

// It has the sign of x.
constexpr auto kRemainder = []<class T>(T x, T y) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(x, y);
  } else {
    return kIsSignedInteger<T> && y == static_cast<T>(-1) ? 0 : x % y;
  }
};

// Whether a division that leaves `remainder` was rounded up by truncation.
template <class T>
bool RoundedUp(T remainder, T y) {
  if constexpr (std::is_unsigned_v<T>) {
    return false;
  } else {
    return remainder != 0 && (remainder < 0) != (y < 0);
  }
}

constexpr auto kFloorDivide = []<class T>(T x, T y) -> T {
  if constexpr (std::is_floating_point_v<T>) {
    return std::floor(x / y);
  } else {
    return kDivide(x, y) - (RoundedUp(kRemainder(x, y), y) ? 1 : 0);
  }
};

constexpr auto kFloorModulo = []<class T>(T x, T y) -> T {
  const T remainder = kRemainder(x, y);
  return RoundedUp(remainder, y) ? remainder + y : remainder;
};

constexpr auto kPower = []<class T>(T base, T exponent) -> T {
  if constexpr (std::is_integral_v<T>) {
    T result = 1;
    for (; exponent > 0; exponent /= 2, base *= base) {
      if (exponent % 2 != 0) result *= base;
    }
    return result;
  } else {
    return std::pow(base, exponent);
  }
};

constexpr auto kSquaredDifference = []<class T>(T x, T y) -> T {
  if constexpr (kIsComplex<T>) {
    return std::norm(x - y);
  } else {
    return (x - y) * (x - y);
  }
};

// NaN on either side wins.
constexpr auto kMaximum = [](auto x, auto y) { return x < y || std::isnan(y) ? y : x; };
constexpr auto kMinimum = [](auto x, auto y) { return y < x || std::isnan(y) ? y : x; };

constexpr auto kMultiply = [](auto x, auto y) { return x * y; };

template <class Types, class Function>
constexpr LoopTable BinaryLoops(Types types, Function /*function*/) {
  return MakeLoops<Function, 2>(types);
}

// Whether `y` is an integer tensor with an element that passes `test`.
template <class Test>
bool AnyInteger(od::Tensor y, const Test& test) {
  bool found = false;
  if ((od::Where("", kIntegers).dtypes & OD_DTYPE_BIT(y.dtype())) != 0) {
    Dispatch(y.dtype(), kIntegers, [&]<class T>() {
      for (int64_t i = 0; i < y.size(); ++i) found |= test(Elements<T>(y)[i]);
    });
  }
  return found;
}

struct DivisionKernel : BinaryKernel {
  using BinaryKernel::BinaryKernel;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
    if (x.size() > 0) RequireDivisors(y);
    BinaryKernel::operator()(call, x, y);
  }
};

struct PowerKernel : BinaryKernel {
  using BinaryKernel::BinaryKernel;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method)
  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
    od::Require(x.size() == 0 || !AnyInteger(y, [](auto value) { return std::cmp_less(value, 0); }),
                "an integer cannot be raised to a negative power; cast to a float first");
    BinaryKernel::operator()(call, x, y);
  }
};

void AddN(od::Call& call, od::Tensor first) {
  for (int i = 1; i < call.input_count(); ++i)
    RequireDims(call.input(i), first.dims(), "each input");
  if (call.input_count() == 1) return call.Share(0, first);
  const od_dtype wide = WideDType(first.dtype());
  const WideResult sum(call, call.Output(0, first.dims(), od::Reuse(0, 1)));
  const std::byte* so_far = Widen(call, first);
  for (int i = 1; i < call.input_count(); ++i) {
    MapDense(call, AddLoop(wide), so_far, Widen(call, call.input(i)), sum.data(), first.size(),
             od::SizeOf(wide));
    so_far = sum.data();
  }
  sum.Finish();
}

class BiasAdd {
 public:
  explicit BiasAdd(const od::Node& node)
      : channels_first_(node.op() == "BiasAdd" && node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor value, od::Tensor bias) const {
    RequireMinRank(value, 2, "value");
    const int axis = channels_first_ ? 1 : value.rank() - 1;
    RequireDims(bias, value.dims().subspan(axis, 1), "bias");
    od::DimVector aligned(value.rank() - axis, 1);
    aligned[0] = bias.size();
    Map(call, AddLoop(value.dtype()), {{value}, {bias, aligned}},
        call.Output(0, value.dims(), od::Reuse(0)));
  }

 private:
  bool channels_first_;
};

}  // namespace

Loop AddLoop(od_dtype dtype) { return kAddLoops[dtype]; }
Loop SubtractLoop(od_dtype dtype) { return kSubtractLoops[dtype]; }

Loop CombinerLoop(Combiner combiner, od_dtype dtype) {
  static constexpr std::array kLoops = {LoopTable(),
                                        kAddLoops,
                                        kSubtractLoops,
                                        BinaryLoops(kNumbers, kMultiply),
                                        BinaryLoops(kNumbers, kDivide),
                                        BinaryLoops(kReals, kMaximum),
                                        BinaryLoops(kReals, kMinimum)};
  const Loop loop = kLoops[static_cast<size_t>(combiner)][dtype];
  od::Require(loop != nullptr, "tensors of ", od::NameOf(dtype), " are not supported");
  return loop;
}

void RequireDivisors(od::Tensor divisors) {
  od::Require(!AnyInteger(divisors, [](auto value) { return value == 0; }),
              "integer division by zero");
}

void RegisterArithmetic(od::Plugin& plugin) {
  Elementwise<BinaryKernel>(plugin, "Add", kNumbers, kAdd);
  Elementwise<BinaryKernel>(plugin, "AddV2", kNumbers, kAdd);
  Elementwise<BinaryKernel>(plugin, "Sub", kNumbers, kSubtract);
  Elementwise<BinaryKernel>(plugin, "Mul", kNumbers, kMultiply);
  Elementwise<BinaryKernel>(plugin, "MulNoNan", kFractions,
                            []<class T>(T x, T y) { return y == T{} ? T{} : x * y; });
  Elementwise<BinaryKernel>(plugin, "DivNoNan", kFractions,
                            []<class T>(T x, T y) { return y == T{} ? T{} : x / y; });
  Elementwise<BinaryKernel>(plugin, "SquaredDifference", od::kFloats + od::kSigned + od::kComplex,
                            kSquaredDifference);
  Elementwise<BinaryKernel>(plugin, "Maximum", kReals, kMaximum);
  Elementwise<BinaryKernel>(plugin, "Minimum", kReals, kMinimum);
  Elementwise<DivisionKernel>(plugin, "Div", kNumbers, kDivide);
  Elementwise<DivisionKernel>(plugin, "RealDiv", kNumbers, kDivide);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "FloorDiv", kReals, kFloorDivide);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "FloorMod", kReals, kFloorModulo);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "Mod", kReals, kRemainder);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "TruncateMod", kReals, kRemainder);
  Elementwise<DivisionKernel>(plugin, "TruncateDiv", kIntegers, kDivide);
  Elementwise<BinaryKernel>(plugin, "TruncateDiv", od::kFloats,
                            [](auto x, auto y) { return std::trunc(x / y); });
  Elementwise<PowerKernel, kFunctionCost>(plugin, "Pow", kFractions + od::kSigned, kPower);
  plugin.Kernel<AddN>("AddN", {od::Where("T", kNumbers)});
  plugin.Kernel<AddN>("AccumulateNV2", {od::Where("T", kNumbers)});
  plugin.Kernel<BiasAdd>("BiasAdd", {od::Where("T", kNumbers)});
  plugin.Kernel<BiasAdd>("BiasAddV1", {od::Where("T", kNumbers)});
}

}  // namespace portable
