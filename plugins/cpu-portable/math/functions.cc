// The rarer element-wise functions: of angles, of statistics, of bits and of complex numbers.
#include <cmath>
#include <numbers>

#include "common/broadcast.h"
#include "drivers/combine.h"
#include "drivers/rows.h"
#include "math/families.h"

namespace portable {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The x at which the standard normal distribution has mass `p` below, by Halley's method from the
// estimate of Abramowitz and Stegun, 26.2.23. `centred` is 2p - 1, which is exact near the middle.
double NormalQuantile(double p, double centred) {
  if (!(p > 0 && p < 1)) return p == 0 ? -kInfinity : p == 1 ? kInfinity : std::nan("");
  const double tail = std::min(p, 1 - p);
  const double t = std::sqrt(-2 * std::log(tail));
  double x = std::abs(centred) < 0.01
                 ? 0
                 : t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                           (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  for (int i = 0; i < 3; ++i) {
    const double z = x / std::numbers::sqrt2;
    const double excess = tail < 0.25 ? 2 * tail - std::erfc(z) : std::erf(z) - std::abs(centred);
    const double step =
        excess / (std::exp(-z * z) * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    x -= step / (1 + x * step / 2);
  }
  return std::copysign(x, centred);
}

// The recurrence lifts x to where the asymptotic series is exact, and reflection serves x <= 0.
double Digamma(double x) {
  if (x <= 0)
    return x == std::floor(x) ? std::nan("")
                              : Digamma(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * x);
  double sum = 0;
  while (x < 16) sum -= 1 / x++;
  const double s = 1 / (x * x);
  return sum + std::log(x) - 0.5 / x -
         s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s / 132))));
}

// The count is clamped to the type's width.
template <class T>
int ShiftCount(T count) {
  return static_cast<int>(std::clamp<T>(count, 0, 8 * sizeof(T) - 1));
}

void PopulationCount(od::Call& call, od::Tensor x) {
  const od::Out<uint8_t> counts = ZeroOutput(call, 0, x.dims());
  for (size_t i = 0; i < x.byte_size(); ++i)
    counts[i / ElementSize(x)] += std::popcount(Elements<uint8_t>(x)[i]);
}

class ApproximateEqual {
 public:
  explicit ApproximateEqual(const od::Node& node) : tolerance_(node.Float("tolerance")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
    RequireDims(y, x.dims(), "y");
    const double* a = ElementsAs<double>(call, x);
    std::transform(a, a + x.size(), ElementsAs<double>(call, y),
                   call.Output<bool>(0, x.dims()).begin(),
                   [&](double u, double v) { return std::abs(u - v) < tolerance_; });
  }

 private:
  double tolerance_;
};

void Clip(od::Call& call, od::Tensor x, od::Tensor low, od::Tensor high) {
  for (const od::Tensor bound : {low, high}) {
    if (bound.rank() > 0) RequireDims(bound, x.dims(), "a bound that is no scalar");
  }
  const od::MutableTensor y = call.Output(0, x.dims(), od::Reuse(0));
  Map(call, CombinerLoop(Combiner::kMin, x.dtype()), {{x}, {high}}, y);
  Map(call, CombinerLoop(Combiner::kMax, x.dtype()), {{y}, {low}}, y);
}

using Complex = std::complex<double>;

template <double (*kPart)(Complex)>
void ComplexPart(od::Call& call, od::Tensor x) {
  const Complex* z = ElementsAs<Complex>(call, x);
  const ResultAs<double> parts(call, call.Output(0, x.dims()));
  std::transform(z, z + x.size(), parts.data(), kPart);
  parts.Finish();
}
double Real(Complex z) { return z.real(); }
double Imaginary(Complex z) { return z.imag(); }
double Magnitude(Complex z) { return std::abs(z); }
double Angle(Complex z) { return std::arg(z); }

template <class T>
void JoinParts(const Run& run) {
  for (int64_t i = 0; i < run.count; ++i) {
    static_cast<std::complex<T>*>(run.output)[i] = {static_cast<const T*>(run.inputs[0])[i],
                                                    static_cast<const T*>(run.inputs[1])[i]};
  }
}

void MakeComplex(od::Call& call, od::Tensor real, od::Tensor imag) {
  const od::MutableTensor z = call.Output(0, common::BroadcastDims(real.dims(), imag.dims()));
  od::Require(ElementSize(z) == 2 * ElementSize(real), "Tout does not suit T");
  Map(call, real.dtype() == OD_FLOAT32 ? JoinParts<float> : JoinParts<double>, {{real}, {imag}}, z);
}

class Bitcast {
 public:
  explicit Bitcast(const od::Node& node)
      : size_(static_cast<int64_t>(od::SizeOf(node.Type("type")))) {}

  void operator()(od::Call& call, od::Tensor x) const {
    od::DimVector dims(x.dims());
    if (size_ < ElementSize(x)) dims.push_back(ElementSize(x) / size_);
    if (size_ > ElementSize(x)) {
      od::Require(x.rank() > 0 && dims.back() * ElementSize(x) == size_, "shape ", x.dims(),
                  " must end in ", size_ / ElementSize(x));
      dims = x.dims().first(x.rank() - 1);
    }
    std::copy_n(x.bytes(), x.byte_size(), call.Output(0, dims).mutable_bytes());
  }

 private:
  int64_t size_;
};

void LinSpace(od::Call& call, od::Tensor start, od::Tensor stop, od::Tensor num) {
  const double first = RealScalar(call, start, "start");
  const double last = RealScalar(call, stop, "stop");
  const int64_t count = OneIndex(num, "num");
  od::Require(count > 0, "num must be positive, but is ", count);
  const ResultAs<double> values(call, call.Output(0, Sizes(count)));
  for (int64_t i = 0; i < count; ++i)
    values[i] = std::lerp(
        first, last, static_cast<double>(i) / static_cast<double>(std::max<int64_t>(count - 1, 1)));
  values.Finish();
}

void Empty(od::Call& call, od::Tensor shape) { ZeroOutput(call, 0, ShapeArgument(shape, "shape")); }

// A stand-in for a value that one branch of a conditional lacks. Nothing reads its elements.
void FakeParam(od::Call& call) { call.Output(0, Sizes(0)); }

void ToBool(od::Call& call, od::Tensor x) {
  call.Output<bool>(0, {})[0] = x.rank() > 0             ? x.size() > 0
                                : x.dtype() == OD_STRING ? !Elements<od::String>(x)->view().empty()
                                                         : *ElementsAs<bool>(call, x);
}

template <class Function>
void Unary(od::Plugin& plugin, const char* name, Function function) {
  Elementwise<UnaryKernel, kFunctionCost>(plugin, name, od::kFloats, function);
}
template <class Function>
void Binary(od::Plugin& plugin, const char* name, Function function) {
  Elementwise<BinaryKernel, kFunctionCost>(plugin, name, od::kFloats, function);
}
template <class Function>
void Bitwise(od::Plugin& plugin, const char* name, Function function) {
  Elementwise<BinaryKernel>(plugin, name, kIntegers, function);
}

}  // namespace

void RegisterFunctions(od::Plugin& plugin) {
  Unary(plugin, "Acos", [](auto x) { return std::acos(x); });
  Unary(plugin, "Acosh", [](auto x) { return std::acosh(x); });
  Unary(plugin, "Asin", [](auto x) { return std::asin(x); });
  Unary(plugin, "Asinh", [](auto x) { return std::asinh(x); });
  Unary(plugin, "Atan", [](auto x) { return std::atan(x); });
  Unary(plugin, "Atanh", [](auto x) { return std::atanh(x); });
  Unary(plugin, "Cosh", [](auto x) { return std::cosh(x); });
  Unary(plugin, "Sinh", [](auto x) { return std::sinh(x); });
  Unary(plugin, "Tan", [](auto x) { return std::tan(x); });
  Unary(plugin, "Digamma", [](double x) { return Digamma(x); });
  Unary(plugin, "Ndtri", [](double p) { return NormalQuantile(p, 2 * p - 1); });
  Unary(plugin, "Erfinv", [](double y) {
    return std::copysign(NormalQuantile((1 - std::abs(y)) / 2, y), y) / std::numbers::sqrt2;
  });
  Unary(plugin, "Lgamma", [](double x) {
    int sign = 0;
    return lgamma_r(x, &sign);
  });
  Binary(plugin, "Atan2", [](auto y, auto x) { return std::atan2(y, x); });
  Elementwise<BinaryKernel>(plugin, "Xdivy", kFractions,
                            []<class T>(T x, T y) { return x == T{} ? T{} : x / y; });
  Elementwise<BinaryKernel, kFunctionCost>(plugin, "Xlogy", kFractions, []<class T>(T x, T y) {
    return x == T{} ? T{} : x * std::log(y);
  });
  Binary(plugin, "Xlog1py", [](auto x, auto y) { return x == 0 ? 0 : x * std::log1p(y); });
  Elementwise<BinaryKernel>(plugin, "NextAfter", od::Types<float, double>{},
                            [](auto x, auto y) { return std::nextafter(x, y); });

  Elementwise<UnaryKernel>(plugin, "Invert", kIntegers, [](auto x) { return ~x; });
  Bitwise(plugin, "BitwiseAnd", [](auto x, auto y) { return x & y; });
  Bitwise(plugin, "BitwiseOr", [](auto x, auto y) { return x | y; });
  Bitwise(plugin, "BitwiseXor", [](auto x, auto y) { return x ^ y; });
  Bitwise(plugin, "LeftShift", [](auto x, auto y) { return x << ShiftCount(y); });
  Bitwise(plugin, "RightShift", [](auto x, auto y) { return x >> ShiftCount(y); });
  plugin.Kernel<PopulationCount>("PopulationCount");
  plugin.Kernel<Bitcast>("Bitcast");

  plugin.Kernel<MakeComplex>("Complex");
  plugin.Kernel<ComplexPart<Real>>("Real");
  plugin.Kernel<ComplexPart<Imaginary>>("Imag");
  plugin.Kernel<ComplexPart<Magnitude>>("ComplexAbs");
  plugin.Kernel<ComplexPart<Angle>>("Angle");

  plugin.Kernel<ApproximateEqual>("ApproximateEqual", {od::Where("T", kReals)});
  plugin.Kernel<Clip>("ClipByValue", {od::Where("T", kReals)});
  plugin.Kernel<LinSpace>("LinSpace");
  plugin.Kernel<Empty>("Empty");
  plugin.Kernel<FakeParam>("FakeParam");
  plugin.Kernel<ToBool>("ToBool");
}

}  // namespace portable
