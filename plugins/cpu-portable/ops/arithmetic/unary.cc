// Functions of one number, and their gradients.
#include <cmath>
#include <numbers>

#include "drivers/complex_functions.h"
#include "drivers/elementwise.h"

namespace portable {
namespace {

constexpr auto kSignedReals = od::kFloats + od::kSigned;

template <class T>
T Conjugate(T x) {
  if constexpr (kIsComplex<T>) {
    return std::conj(x);
  } else {
    return x;
  }
}

// Zeros and NaN pass through.
constexpr auto kSign = []<class T>(T x) {
  const T unless_positive = x < 0 ? T{-1} : x;
  return x > 0 ? T{1} : unless_positive;
};

// Halves go to the even neighbour.
constexpr auto kRound = []<class T>(T x) {
  if constexpr (std::is_integral_v<T>) {
    return x;
  } else {
    return std::nearbyint(x);
  }
};

constexpr auto kReciprocal = []<class T>(T x) { return T{1} / x; };

// These slopes are infinite where the input is 0. As in TensorFlow, a gradient of 0 stays 0 there,
// so an element that a mask has dropped gives no NaN.
constexpr auto kReciprocalGrad = []<class T>(T y, T dy) {
  return dy == T{} ? T{} : -dy * Conjugate(y * y);
};
constexpr auto kSqrtGrad = []<class T>(T y, T dy) {
  return dy == T{} ? T{} : T{0.5} * dy / Conjugate(y);
};
constexpr auto kRsqrtGrad = []<class T>(T y, T dy) {
  return dy == T{} ? T{} : T{-0.5} * (dy * Conjugate(y)) * Conjugate(y * y);
};

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The x at which the standard normal distribution has mass `p` below, by Halley's method from the
// estimate of Abramowitz and Stegun, 26.2.23. `centred` is 2p - 1, which is exact near the middle.
double NormalQuantile(double p, double centred) {
  if (p == 0) return -kInfinity;
  if (p == 1) return kInfinity;
  if (!(p > 0 && p < 1)) return std::nan("");
  const double tail = std::min(p, 1 - p);
  const double t = std::sqrt(-2 * std::log(tail));
  const double numerator = 2.515517 + t * (0.802853 + t * 0.010328);
  const double denominator = 1 + t * (1.432788 + t * (0.189269 + t * 0.001308));
  double x = std::abs(centred) < 0.01 ? 0 : t - numerator / denominator;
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
  if (x <= 0 && x == std::floor(x)) return std::nan("");
  if (x <= 0) return Digamma(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * x);
  double sum = 0;
  while (x < 16) sum -= 1 / x++;
  const double s = 1 / (x * x);
  return sum + std::log(x) - 0.5 / x -
         s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s / 132))));
}

template <class Types, class Function>
void Cheap(od::Plugin& plugin, const char* name, Types types, Function function) {
  Elementwise<UnaryKernel>(plugin, name, types, function);
}
template <class Types, class Function>
void Costly(od::Plugin& plugin, const char* name, Types types, Function function) {
  Elementwise<UnaryKernel, kFunctionCost>(plugin, name, types, function);
}
// `function` takes the op's result and the gradient that arrives there.
template <class Function>
void Gradient(od::Plugin& plugin, const char* name, Function function) {
  Elementwise<PairKernel>(plugin, name, kFractions, function);
}

}  // namespace

void RegisterArithmeticUnary(od::Plugin& plugin) {
  Cheap(plugin, "Abs", kSignedReals, []<class T>(T x) {
    if constexpr (std::is_integral_v<T>) {
      return x < 0 ? -x : x;
    } else {
      return std::abs(x);
    }
  });
  Cheap(plugin, "Neg", kSignedReals + od::kComplex, [](auto x) { return -x; });
  Cheap(plugin, "Sign", kSignedReals, kSign);
  Costly(plugin, "Sign", od::kComplex, []<class T>(T z) { return z == T{} ? z : z / std::abs(z); });
  Cheap(plugin, "Square", kNumbers, [](auto x) { return x * x; });
  Cheap(plugin, "Reciprocal", kFractions, kReciprocal);
  Cheap(plugin, "Inv", kFractions, kReciprocal);
  Cheap(plugin, "Sqrt", kFractions, [](auto x) { return std::sqrt(x); });
  Cheap(plugin, "Rsqrt", kFractions, []<class T>(T x) { return T{1} / std::sqrt(x); });
  Cheap(plugin, "Floor", od::kFloats, [](auto x) { return std::floor(x); });
  Cheap(plugin, "Ceil", od::kFloats, [](auto x) { return std::ceil(x); });
  Cheap(plugin, "Round", kSignedReals, kRound);
  Cheap(plugin, "Rint", od::kFloats, kRound);

  Costly(plugin, "Exp", kFractions, [](auto x) { return std::exp(x); });
  Costly(plugin, "Expm1", od::kFloats, [](auto x) { return std::expm1(x); });
  Costly(plugin, "Expm1", od::kComplex, [](auto z) { return ComplexExpm1(z); });
  Costly(plugin, "Log", kFractions, [](auto x) { return std::log(x); });
  Costly(plugin, "Log1p", od::kFloats, [](auto x) { return std::log1p(x); });
  Costly(plugin, "Log1p", od::kComplex, [](auto z) { return ComplexLog1p(z); });
  Costly(plugin, "Sin", kFractions, [](auto x) { return std::sin(x); });
  Costly(plugin, "Cos", kFractions, [](auto x) { return std::cos(x); });
  Costly(plugin, "Erf", od::kFloats, [](auto x) { return std::erf(x); });
  Costly(plugin, "Erfc", od::kFloats, [](auto x) { return std::erfc(x); });
  Costly(plugin, "Acos", kFractions, [](auto x) { return std::acos(x); });
  Costly(plugin, "Acosh", kFractions, [](auto x) { return std::acosh(x); });
  Costly(plugin, "Asin", kFractions, [](auto x) { return std::asin(x); });
  Costly(plugin, "Asinh", kFractions, [](auto x) { return std::asinh(x); });
  Costly(plugin, "Atan", kFractions, [](auto x) { return std::atan(x); });
  Costly(plugin, "Atanh", kFractions, [](auto x) { return std::atanh(x); });
  Costly(plugin, "Cosh", kFractions, [](auto x) { return std::cosh(x); });
  Costly(plugin, "Sinh", kFractions, [](auto x) { return std::sinh(x); });
  Costly(plugin, "Tan", kFractions, [](auto x) { return std::tan(x); });
  Costly(plugin, "Digamma", od::kFloats, [](double x) { return Digamma(x); });
  Costly(plugin, "Ndtri", od::kFloats, [](double p) { return NormalQuantile(p, 2 * p - 1); });
  Costly(plugin, "Erfinv", od::kFloats, [](double y) {
    return std::copysign(NormalQuantile((1 - std::abs(y)) / 2, y), y) / std::numbers::sqrt2;
  });
  Costly(plugin, "Lgamma", od::kFloats, [](double x) {
    int sign = 0;
    return lgamma_r(x, &sign);
  });

  Gradient(plugin, "ReciprocalGrad", kReciprocalGrad);
  Gradient(plugin, "InvGrad", kReciprocalGrad);
  Gradient(plugin, "SqrtGrad", kSqrtGrad);
  Gradient(plugin, "RsqrtGrad", kRsqrtGrad);
}

}  // namespace portable
