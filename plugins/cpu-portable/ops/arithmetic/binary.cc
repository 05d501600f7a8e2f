// Arithmetic on two or more tensors.
#include <cmath>

#include <opdock/plugin/broadcast.hpp>
#include "common/op_shapes.h"
#include "drivers/combine.h"
#include "drivers/complex_functions.h"
#include "drivers/reduce.h"
#include "drivers/text.h"
#include "drivers/variant_math.h"
#include "drivers/wide.h"

namespace portable {
namespace {

// It has the sign of x.
// The C library's takes a step for each bit of the quotient. While that is small, doubles hold its
// product with a float exactly, and tell it from the next integer.
float FloatRemainder(float x, float y) {
  const double quotient = double{x} / y;
  if (!(std::abs(quotient) < 0x1p26) || std::isinf(y)) return std::fmod(x, y);
  return std::copysign(static_cast<float>(x - static_cast<int32_t>(quotient) * double{y}), x);
}

constexpr auto kRemainder = []<class T>(T x, T y) -> T {
  if constexpr (std::is_same_v<T, float>) {
    return FloatRemainder(x, y);
  } else if constexpr (std::is_floating_point_v<T>) {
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
    return Divide(x, y) - (RoundedUp(kRemainder(x, y), y) ? 1 : 0);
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

void AddStrings(od::Call& call, Strings x, Strings y) {
  const od::Broadcast<2> walk({x.dims(), y.dims()});
  Compose(call, walk.result(), [&](int64_t i, const auto& emit) {
    walk.ForEachRow(i, i + 1, [&](int64_t /*at*/, const auto& offsets, int64_t /*one*/) {
      emit(x[offsets[0]]);
      emit(y[offsets[1]]);
    });
  });
}

// The real and the imaginary parts each have their own bounds.
void ClipParts(od::Call& call, od::Tensor x, od::Tensor low, od::Tensor high) {
  const od::MutableTensor y = call.Output(0, x.dims());
  Dispatch(x.dtype(), od::kComplex, [&]<class T>() {
    for (int64_t i = 0; i < x.size(); ++i) {
      const T z = Elements<T>(x)[i];
      const T least = Elements<T>(low)[low.rank() > 0 ? i : 0];
      const T most = Elements<T>(high)[high.rank() > 0 ? i : 0];
      MutableElements<T>(y)[i] = {std::max(std::min(z.real(), most.real()), least.real()),
                                  std::max(std::min(z.imag(), most.imag()), least.imag())};
    }
  });
}

void Clip(od::Call& call, od::Tensor x, od::Tensor low, od::Tensor high) {
  for (const od::Tensor bound : {low, high}) {
    if (bound.rank() > 0) RequireDims(bound, x.dims(), "a bound that is no scalar");
  }
  if (IsAmong(x.dtype(), od::kComplex)) return ClipParts(call, x, low, high);
  const od::MutableTensor y = call.Output(0, x.dims(), od::Reuse(0));
  Map(call, CombinerLoop(Combiner::kMin, x.dtype()), {{x}, {high}}, y);
  Map(call, CombinerLoop(Combiner::kMax, x.dtype()), {{y}, {low}}, y);
}

class BiasAdd {
 public:
  explicit BiasAdd(const od::Node& node)
      : channels_first_(node.op() == "BiasAdd" && node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor value, od::Tensor bias) const {
    const od::DimVector aligned = common::AlignBias(value, bias, channels_first_);
    Map(call, AddLoop(value.dtype()), {{value}, {bias, aligned}},
        call.Output(0, value.dims(), od::Reuse(0)));
  }

 private:
  bool channels_first_;
};

class BiasAddGrad {
 public:
  explicit BiasAddGrad(const od::Node& node) : channels_first_(node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor gradient) const {
    const common::BiasGradientShape shape(gradient, channels_first_);
    Reduce(call, ReduceRule::kSum, gradient, gradient.dims(), shape.reduced, shape.result);
  }

 private:
  bool channels_first_;
};

// Registers an op whose loops other kernels use too, and which drivers/combine.cc therefore has.
template <class Kernel, class Types>
void Combining(od::Plugin& plugin, const char* name, Types types, Combiner combiner) {
  const ElementwiseOp& op = plugin.Keep(ElementwiseOp{CombinerLoops(combiner), kChunkCost});
  plugin.KernelWith<Kernel>(name, {od::Where("T", types)}, &op);
}

}  // namespace

void RegisterArithmeticBinary(od::Plugin& plugin) {
  Combining<BinaryKernel>(plugin, "Add", kNumbers, Combiner::kAdd);
  Combining<BinaryKernel>(plugin, "AddV2", kNumbers, Combiner::kAdd);
  Combining<BinaryKernel>(plugin, "Sub", kNumbers, Combiner::kSubtract);
  Combining<BinaryKernel>(plugin, "Mul", kNumbers, Combiner::kMultiply);
  Combining<BinaryKernel>(plugin, "Maximum", kReals, Combiner::kMax);
  Combining<BinaryKernel>(plugin, "Minimum", kReals, Combiner::kMin);
  Combining<DivisionKernel>(plugin, "Div", kNumbers, Combiner::kDivide);
  Combining<DivisionKernel>(plugin, "RealDiv", kNumbers, Combiner::kDivide);
  Combining<DivisionKernel>(plugin, "TruncateDiv", kIntegers, Combiner::kDivide);

  Elementwise<BinaryKernel>(plugin, "TruncateDiv", od::kFloats,
                            [](auto x, auto y) { return std::trunc(x / y); });
  Elementwise<BinaryKernel>(plugin, "MulNoNan", kFractions,
                            []<class T>(T x, T y) { return y == T{} ? T{} : x * y; });
  Elementwise<BinaryKernel>(plugin, "DivNoNan", kFractions,
                            []<class T>(T x, T y) { return y == T{} ? T{} : x / y; });
  Elementwise<BinaryKernel>(plugin, "SquaredDifference", od::kFloats + od::kSigned + od::kComplex,
                            kSquaredDifference);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "FloorDiv", kReals, kFloorDivide);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "FloorMod", kReals, kFloorModulo);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "Mod", kReals, kRemainder);
  Elementwise<DivisionKernel, kFunctionCost>(plugin, "TruncateMod", kReals, kRemainder);
  Elementwise<PowerKernel, kFunctionCost>(plugin, "Pow", kFractions + od::kSigned, kPower);
  Elementwise<BinaryKernel, kFunctionCost>(plugin, "Atan2", od::kFloats,
                                           [](auto y, auto x) { return std::atan2(y, x); });
  Elementwise<BinaryKernel>(plugin, "Xdivy", kFractions,
                            []<class T>(T x, T y) { return x == T{} ? T{} : x / y; });
  Elementwise<BinaryKernel, kFunctionCost>(plugin, "Xlogy", kFractions, []<class T>(T x, T y) {
    return x == T{} ? T{} : x * std::log(y);
  });
  Elementwise<BinaryKernel, kFunctionCost>(plugin, "Xlog1py", od::kFloats, [](auto x, auto y) {
    return x == 0 ? 0 : x * std::log1p(y);
  });
  Elementwise<BinaryKernel, kFunctionCost>(plugin, "Xlog1py", od::kComplex, []<class T>(T x, T y) {
    return x == T{} ? T{} : x * T(ComplexLog1p(y));
  });
  Elementwise<BinaryKernel>(plugin, "NextAfter", od::Types<float, double>{},
                            [](auto x, auto y) { return std::nextafter(x, y); });

  plugin.Kernel<AddStrings>("Add", {od::Where<od::String>("T")});
  plugin.Kernel<AddN>("AddN", {od::Where("T", kNumbers)});
  plugin.Kernel<AddVariants>("AddN", {{"T", OD_DTYPE_BIT(OD_VARIANT)}});
  plugin.Kernel<AddN>("AccumulateNV2", {od::Where("T", kNumbers)});
  plugin.Kernel<BiasAdd>("BiasAdd", {od::Where("T", kNumbers)});
  plugin.Kernel<BiasAdd>("BiasAddV1", {od::Where("T", kNumbers)});
  plugin.Kernel<BiasAddGrad>("BiasAddGrad", {od::Where("T", kNumbers)});
  plugin.Kernel<Clip>("ClipByValue", {od::Where("T", kNumbers)});
}

}  // namespace portable
