// Activation functions and their gradients. NaN passes through every activation.
#include <cmath>

#include "drivers/elementwise.h"

namespace portable {
namespace {

template <class T>
constexpr T kSeluScale = static_cast<T>(1.0507009873554804934);
template <class T>
constexpr T kSeluScaledAlpha = static_cast<T>(1.7580993408473768599);

struct LeakyRelu {
  float alpha = 0;
  template <class T>
  T operator()(T x) const {
    return x > 0 ? x : x * alpha;
  }
};

struct LeakyReluGrad {
  float alpha = 0;
  template <class T>
  T operator()(T dy, T x) const {
    return x > 0 ? dy : dy * alpha;
  }
};

template <int64_t kCost = 1, class Types, class Forward, class Backward>
void Activation(od::Plugin& plugin, const std::string& name, Types types, Forward forward,
                Backward backward) {
  Elementwise<UnaryKernel, kCost>(plugin, name.c_str(), types, forward);
  Elementwise<PairKernel, kCost>(plugin, (name + "Grad").c_str(), types, backward);
}

}  // namespace

// A gradient takes the incoming gradient, then the input x or the result y.
void RegisterActivations(od::Plugin& plugin) {
  Activation(
      plugin, "Relu", kReals, []<class T>(T x) { return std::max(x, T{0}); },
      []<class T>(T dy, T x) { return x > 0 ? dy : T{0}; });
  Activation(
      plugin, "Relu6", kReals, []<class T>(T x) { return std::min(std::max(x, T{0}), T{6}); },
      []<class T>(T dy, T x) { return x > 0 && x < 6 ? dy : T{0}; });
  Activation(plugin, "LeakyRelu", od::kFloats, LeakyRelu{}, LeakyReluGrad{});
  Activation<kFunctionCost>(
      plugin, "Elu", od::kFloats, [](auto x) { return x < 0 ? std::expm1(x) : x; },
      [](auto dy, auto y) { return y < 0 ? dy * (y + 1) : dy; });
  Activation<kFunctionCost>(
      plugin, "Selu", od::kFloats,
      []<class T>(T x) { return x < 0 ? kSeluScaledAlpha<T> * std::expm1(x) : kSeluScale<T> * x; },
      []<class T>(T dy, T y) { return dy * (y < 0 ? y + kSeluScaledAlpha<T> : kSeluScale<T>); });
  Activation<kFunctionCost>(
      plugin, "Softplus", od::kFloats,
      []<class T>(T x) { return std::max(x, T{0}) + std::log1p(std::exp(-std::abs(x))); },
      [](auto dy, auto x) { return dy / (1 + std::exp(-x)); });
  Activation(
      plugin, "Softsign", od::kFloats, [](auto x) { return x / (1 + std::abs(x)); },
      [](auto dy, auto x) { return dy / ((1 + std::abs(x)) * (1 + std::abs(x))); });

  // These two gradients take the conjugate of the result first, and then the incoming gradient.
  Elementwise<UnaryKernel, kFunctionCost>(
      plugin, "Sigmoid", kFractions, []<class T>(T x) { return T{1} / (T{1} + std::exp(-x)); });
  Elementwise<PairKernel>(plugin, "SigmoidGrad", kFractions,
                          []<class T>(T y, T dy) { return dy * (y * (T{1} - y)); });
  Elementwise<UnaryKernel, kFunctionCost>(plugin, "Tanh", kFractions,
                                          [](auto x) { return std::tanh(x); });
  Elementwise<PairKernel>(plugin, "TanhGrad", kFractions,
                          []<class T>(T y, T dy) { return dy * (T{1} - y * y); });
}

}  // namespace portable
