// Functions of one number, and their gradients.
#include <cmath>

#include "drivers/elementwise.h"
#include "families.h"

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
constexpr auto kSign = []<class T>(T x) { return x > 0 ? T{1} : x < 0 ? T{-1} : x; };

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

void RegisterUnary(od::Plugin& plugin) {
  Cheap(plugin, "Abs", kSignedReals, []<class T>(T x) {
    if constexpr (std::is_integral_v<T>) {
      return x < 0 ? -x : x;
    } else {
      return std::abs(x);
    }
  });
  Cheap(plugin, "Neg", kSignedReals + od::kComplex, [](auto x) { return -x; });
  Cheap(plugin, "Conj", od::kComplex, [](auto x) { return std::conj(x); });
  Cheap(plugin, "Sign", kSignedReals, kSign);
  Cheap(plugin, "Square", kNumbers, [](auto x) { return x * x; });
  Cheap(plugin, "Reciprocal", kFractions, kReciprocal);
  Cheap(plugin, "Inv", kFractions, kReciprocal);
  Cheap(plugin, "Sqrt", kFractions, [](auto x) { return std::sqrt(x); });
  Cheap(plugin, "Rsqrt", kFractions, []<class T>(T x) { return T{1} / std::sqrt(x); });
  Cheap(plugin, "Floor", od::kFloats, [](auto x) { return std::floor(x); });
  Cheap(plugin, "Ceil", od::kFloats, [](auto x) { return std::ceil(x); });
  Cheap(plugin, "Round", kSignedReals, kRound);
  Cheap(plugin, "Rint", od::kFloats, kRound);
  Cheap(plugin, "IsFinite", od::kFloats, [](auto x) { return std::isfinite(x); });
  Cheap(plugin, "IsInf", od::kFloats, [](auto x) { return std::isinf(x); });
  Cheap(plugin, "IsNan", od::kFloats, [](auto x) { return std::isnan(x); });

  Costly(plugin, "Exp", kFractions, [](auto x) { return std::exp(x); });
  Costly(plugin, "Expm1", od::kFloats, [](auto x) { return std::expm1(x); });
  Costly(plugin, "Log", kFractions, [](auto x) { return std::log(x); });
  Costly(plugin, "Log1p", od::kFloats, [](auto x) { return std::log1p(x); });
  Costly(plugin, "Sin", kFractions, [](auto x) { return std::sin(x); });
  Costly(plugin, "Cos", kFractions, [](auto x) { return std::cos(x); });
  Costly(plugin, "Tanh", kFractions, [](auto x) { return std::tanh(x); });
  Costly(plugin, "Erf", od::kFloats, [](auto x) { return std::erf(x); });
  Costly(plugin, "Erfc", od::kFloats, [](auto x) { return std::erfc(x); });
  Costly(plugin, "Sigmoid", kFractions, []<class T>(T x) { return T{1} / (T{1} + std::exp(-x)); });

  Gradient(plugin, "ReciprocalGrad", kReciprocalGrad);
  Gradient(plugin, "InvGrad", kReciprocalGrad);
  Gradient(plugin, "SqrtGrad", kSqrtGrad);
  Gradient(plugin, "RsqrtGrad", kRsqrtGrad);
  // Unlike the others, these two are given the conjugate of y.
  Gradient(plugin, "TanhGrad", []<class T>(T y, T dy) { return dy * (T{1} - y * y); });
  Gradient(plugin, "SigmoidGrad", []<class T>(T y, T dy) { return dy * (y * (T{1} - y)); });
}

}  // namespace portable
