// The optimizers' update rules, each as a function of one element.
//
// A rule is a class template over S, the type of its scalars. Its constructor takes the op's scalar
// inputs in order, then the op's boolean attribute if it has one. Its operator() takes the gradient
// and the state, in the op's order, as values of type V: S itself, or a SIMD vector of S. So what
// depends on an element is chosen with `?:`, never with `if`.
//
// To add a rule, write it here and list it in AllRules. Every backend then has all its forms.
//
// This file has no guard and no namespace, since a backend may compile it once for each instruction
// set. All others include update_rules.h.

template <class V, class S>
OD_RULE V Splat(S value) {
  return value - V{};
}

// Zero and NaN stay as they are.
template <class V>
OD_RULE V Sign(V x) {
  return x > V{} ? V{} + 1 : (x < V{} ? V{} - 1 : x);
}

// NaN if `b` is.
template <class V>
OD_RULE V Max(V a, V b) {
  return a > b ? a : b;
}

// Moves `x` toward zero by `amount`, and no further.
template <class V, class Amount>
OD_RULE V Shrink(V x, Amount amount) {
  return Sign(x) * Max(V{}, Math<V>::Abs(x) - amount);
}

template <class S>
struct GradientDescent {
  static constexpr Family kFamily{"GradientDescent", "var", "alpha delta", kAllTypes};
  S alpha;

  template <class V>
  OD_RULE void operator()(V g, V& var) const {
    var -= alpha * g;
  }
};

template <class S>
struct ProximalGradientDescent {
  static constexpr Family kFamily{"ProximalGradientDescent", "var", "alpha l1 l2 grad indices",
                                  kNoEmptyRows};
  OD_RULE ProximalGradientDescent(S alpha, S l1, S l2)
      : alpha(alpha), l1(l1), scale(1 / (1 + alpha * l2)) {}
  S alpha, l1, scale;

  template <class V>
  OD_RULE void operator()(V g, V& var) const {
    var -= alpha * g;
    if (l1 > 0) var = Shrink(var, alpha * l1);
    var *= scale;
  }
};

template <class S>
struct Adadelta {
  static constexpr Family kFamily{"Adadelta", "var accum accum_update",
                                  "lr rho epsilon grad indices", kAllTypes};
  S lr, rho, epsilon;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& accum, V& accum_update) const {
    accum = rho * accum + (S(1) - rho) * (g * g);
    const V step = Math<V>::OverSqrt(g * Math<V>::Sqrt(accum_update + epsilon), accum + epsilon);
    var -= lr * step;
    accum_update = rho * accum_update + (S(1) - rho) * (step * step);
  }
};

template <class S>
struct Adagrad {
  static constexpr Family kFamily{"Adagrad", "var accum", "lr grad indices",
                                  kAllTypes | kNoEmptyRows, "update_slots"};
  S lr;
  bool update_slots;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& accum) const {
    if (update_slots) accum += g * g;
    var = accum == V{} && g == V{} ? var : var - Math<V>::OverSqrt(lr * g, accum);
  }
};

template <class S>
struct AdagradV2 {
  static constexpr Family kFamily{"AdagradV2", "var accum", "lr epsilon grad indices",
                                  kAllTypes | kNoEmptyRows, "update_slots"};
  S lr, epsilon;
  bool update_slots;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& accum) const {
    if (update_slots) accum += g * g;
    var -= lr * g / (Math<V>::Sqrt(accum) + epsilon);
  }
};

template <class S>
struct ProximalAdagrad {
  static constexpr Family kFamily{"ProximalAdagrad", "var accum", "lr l1 l2 grad indices",
                                  kNoEmptyRows | kDenseChecksRanges | kSparseChecksRanges};
  S lr, l1, l2;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& accum) const {
    accum += g * g;
    const V rate = Math<V>::OverSqrt(Splat<V>(lr), accum);
    V moved = var - rate * g;
    if (l1 > 0) moved = Shrink(moved, rate * l1);
    var = accum == V{} && g == V{} ? var : moved / (1 + rate * l2);
  }
};

template <class S>
struct AdagradDA {
  static constexpr Family kFamily{"AdagradDA",
                                  "var gradient_accumulator gradient_squared_accumulator",
                                  "grad indices lr l1 l2 global_step", kNoEmptyRows};
  S lr, l1, l2, global_step;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& sum, V& squares) const {
    sum += g;
    squares += g * g;
    const V pull = l1 > 0 ? Shrink(sum, global_step * l1) : sum;
    var = pull == V{} ? V{} : -lr * pull / (l2 * global_step * lr + Math<V>::Sqrt(squares));
  }
};

template <class S>
struct FtrlV2 {
  static constexpr Family kFamily{
      "FtrlV2", "var accum linear", "grad indices lr l1 l2 l2_shrinkage lr_power",
      kHalf | kBFloat16 | kNoEmptyRows | kSparseChecksRanges, "multiply_linear_by_lr"};
  // The attribute scales `linear`, and both sides of the quotient that gives `var`, by lr.
  OD_RULE FtrlV2(S lr, S l1, S l2, S l2_shrinkage, S lr_power, bool multiply_linear_by_lr)
      : scale(multiply_linear_by_lr ? lr : 1),
        scale_over_lr(multiply_linear_by_lr ? 1 : 1 / lr),
        threshold(l1 * scale),
        ridge(2 * l2 * scale),
        shrinkage(2 * l2_shrinkage),
        power(-lr_power) {}
  S scale, scale_over_lr, threshold, ridge, shrinkage, power;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& accum, V& linear) const {
    const V before = Raise(accum);
    accum += g * g;
    const V after = Raise(accum);
    const V shrunk = shrinkage == 0 ? g : g + shrinkage * var;
    linear += shrunk * scale - (after - before) * scale_over_lr * var;
    const V curvature = after * scale_over_lr + ridge;
    var = Math<V>::Abs(linear) <= threshold || curvature == V{}
              ? V{}
              : (threshold * Sign(linear) - linear) / curvature;
  }

  template <class V>
  OD_RULE V Raise(V x) const {
    if (power == S(0.5)) [[likely]]
      return Math<V>::Sqrt(x);
    return Math<V>::Pow(x, power);
  }
};

template <class S>
struct Ftrl : FtrlV2<S> {
  static constexpr Family kFamily{"Ftrl", "var accum linear", "grad indices lr l1 l2 lr_power",
                                  FtrlV2<S>::kFamily.traits, "multiply_linear_by_lr"};
  OD_RULE Ftrl(S lr, S l1, S l2, S lr_power, bool multiply_linear_by_lr)
      : FtrlV2<S>(lr, l1, l2, 0, lr_power, multiply_linear_by_lr) {}
};

template <class S>
struct Momentum {
  static constexpr Family kFamily{"Momentum", "var accum", "lr grad indices momentum", kAllTypes,
                                  "use_nesterov"};
  S lr, momentum;
  bool use_nesterov;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& accum) const {
    accum = momentum * accum + g;
    var -= lr * (use_nesterov ? momentum * accum + g : accum);
  }
};

template <class S>
struct KerasMomentum {
  static constexpr Family kFamily{"KerasMomentum", "var accum", "lr grad indices momentum",
                                  kAllTypes | kResourceOnly, "use_nesterov"};
  S lr, momentum;
  bool use_nesterov;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& accum) const {
    accum = momentum * accum - lr * g;
    var += use_nesterov ? momentum * accum - lr * g : accum;
  }
};

template <class S>
struct Adam {
  static constexpr Family kFamily{"Adam", "var m v",
                                  "beta1_power beta2_power lr beta1 beta2 epsilon grad", kAllTypes,
                                  "use_nesterov"};
  OD_RULE Adam(S beta1_power, S beta2_power, S lr, S beta1, S beta2, S epsilon, bool use_nesterov)
      : rate(lr * Math<S>::Sqrt(S(1) - beta2_power) / (S(1) - beta1_power)),
        beta1(beta1),
        beta2(beta2),
        epsilon(epsilon),
        use_nesterov(use_nesterov) {}
  S rate, beta1, beta2, epsilon;
  bool use_nesterov;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& m, V& v) const {
    Average(g, m, v);
    var -= Step(use_nesterov ? (S(1) - beta1) * g + beta1 * m : m, v);
  }

  template <class V>
  OD_RULE void Average(V g, V& m, V& v) const {
    m += (g - m) * (S(1) - beta1);
    v += (g * g - v) * (S(1) - beta2);
  }
  template <class V>
  OD_RULE V Step(V m, V v) const {
    return rate * m / (Math<V>::Sqrt(v) + epsilon);
  }
};

template <class S>
struct AdamWithAmsgrad {
  static constexpr Family kFamily{"AdamWithAmsgrad", "var m v vhat", Adam<S>::kFamily.inputs,
                                  kHalf | kBFloat16 | kResourceOnly};
  OD_RULE AdamWithAmsgrad(S beta1_power, S beta2_power, S lr, S beta1, S beta2, S epsilon)
      : adam(beta1_power, beta2_power, lr, beta1, beta2, epsilon, false) {}
  Adam<S> adam;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& m, V& v, V& vhat) const {
    adam.Average(g, m, v);
    vhat = Max(vhat, v);
    var -= adam.Step(m, vhat);
  }
};

template <class S>
struct AdaMax {
  static constexpr Family kFamily{"AdaMax", "var m v", "beta1_power lr beta1 beta2 epsilon grad",
                                  kHalf | kBFloat16};
  S beta1_power, lr, beta1, beta2, epsilon;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& m, V& v) const {
    m += (g - m) * (1 - beta1);
    v = Max(beta2 * v, Math<V>::Abs(g));
    var -= lr / (1 - beta1_power) * m / (v + epsilon);
  }
};

template <class S>
struct RMSProp {
  static constexpr Family kFamily{"RMSProp", "var ms mom", "lr rho momentum epsilon grad indices",
                                  kAllTypes};
  S lr, rho, momentum, epsilon;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& ms, V& mom) const {
    ms += (g * g - ms) * (S(1) - rho);
    mom = momentum * mom + Math<V>::OverSqrt(lr * g, ms + epsilon);
    var -= mom;
  }
};

template <class S>
struct CenteredRMSProp {
  static constexpr Family kFamily{"CenteredRMSProp", "var mg ms mom", RMSProp<S>::kFamily.inputs,
                                  kAllTypes};
  S lr, rho, momentum, epsilon;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& mg, V& ms, V& mom) const {
    ms += (g * g - ms) * (S(1) - rho);
    mg += (g - mg) * (S(1) - rho);
    mom = momentum * mom + Math<V>::OverSqrt(lr * g, ms - mg * mg + epsilon);
    var -= mom;
  }
};

template <class S>
struct AddSign {
  static constexpr Family kFamily{"AddSign", "var m", "lr alpha sign_decay beta grad",
                                  kHalf | kBFloat16};
  S lr, alpha, sign_decay, beta;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& m) const {
    m = beta * m + (1 - beta) * g;
    var -= lr * (alpha + sign_decay * (Sign(g) * Sign(m))) * g;
  }
};

template <class S>
struct PowerSign {
  static constexpr Family kFamily{"PowerSign", "var m", "lr logbase sign_decay beta grad",
                                  kHalf | kBFloat16};
  // The exponent has only three values, so no element needs an exp.
  OD_RULE PowerSign(S lr, S logbase, S sign_decay, S beta)
      : lr(lr),
        lr_agreeing(lr * std::exp(logbase * sign_decay)),
        lr_opposed(lr * std::exp(-logbase * sign_decay)),
        beta(beta) {}
  S lr, lr_agreeing, lr_opposed, beta;

  template <class V>
  OD_RULE void operator()(V g, V& var, V& m) const {
    m = beta * m + (1 - beta) * g;
    const V agreement = Sign(g) * m;
    const V otherwise = agreement < V{} ? Splat<V>(lr_opposed) : lr + agreement;
    var -= (agreement > V{} ? Splat<V>(lr_agreeing) : otherwise) * g;
  }
};

using AllRules = RuleList<GradientDescent, ProximalGradientDescent, Adadelta, Adagrad, AdagradV2,
                          ProximalAdagrad, AdagradDA, Ftrl, FtrlV2, Momentum, KerasMomentum, Adam,
                          AdamWithAmsgrad, AdaMax, RMSProp, CenteredRMSProp, AddSign, PowerSign>;
