#include "rules.h"

namespace opdock::train {
namespace {

using enum Parameter::Role;
using enum SparseForm;

constexpr Parameter Slot(std::string_view name, double start = 0) { return {kSlot, name, start}; }
constexpr Parameter Setting(std::string_view name, double value) { return {kSetting, name, value}; }
constexpr Parameter Power(std::string_view name) { return {kPower, name}; }
constexpr Parameter Decay(double value) { return {kDecay, "weight_decay", value}; }
constexpr Parameter Rate(double value) { return Setting("lr", value); }

constexpr Parameter kGrad = {kGradient};
constexpr Parameter kAccum = Slot("accum", 0.1);
constexpr Parameter kBeta1 = Setting("beta1", 0.9);
constexpr Parameter kBeta2 = Setting("beta2", 0.999);
constexpr Parameter kEpsilon = Setting("epsilon", 1e-7);
constexpr Parameter kL1 = Setting("l1", 0);
constexpr Parameter kL2 = Setting("l2", 0);
constexpr Parameter kLrPower = Setting("lr_power", -0.5);

}  // namespace

std::span<const Rule> Rules() {
  // clang-format off
  static const std::vector<Rule> kRules = {
      {"AdaMax", kNone,
       {Slot("m"), Slot("v"), Power("beta1"), Rate(0.001), kBeta1, kBeta2, kEpsilon, kGrad}},
      {"Adadelta", kOp,
       {Slot("accum"), Slot("accum_update"), Rate(1), Setting("rho", 0.95), kEpsilon, kGrad}},
      {"Adagrad", kOp, {kAccum, Rate(0.01), kGrad}},
      {"AdagradDA", kOp,
       {Slot("gradient_accumulator"), Slot("gradient_squared_accumulator", 0.1), kGrad, Rate(0.01),
        kL1, kL2, {kStep}}},
      {"AdagradV2", kOp, {kAccum, Rate(0.01), kEpsilon, kGrad}},
      {"Adam", kNone,
       {Slot("m"), Slot("v"), Power("beta1"), Power("beta2"), Rate(0.001), kBeta1, kBeta2, kEpsilon,
        kGrad}},
      {"AdamW", kNone,
       {Slot("m"), Slot("v"), Power("beta1"), Power("beta2"), Rate(0.001), kBeta1, kBeta2, kEpsilon,
        kGrad, Decay(0.004)}, "Adam"},
      {"AdamWithAmsgrad", kNone,
       {Slot("m"), Slot("v"), Slot("vhat"), Power("beta1"), Power("beta2"), Rate(0.001), kBeta1,
        kBeta2, kEpsilon, kGrad}},
      {"AddSign", kNone,
       {Slot("m"), Rate(0.01), Setting("alpha", 1), Setting("sign_decay", 1), Setting("beta", 0.9),
        kGrad}},
      {"CenteredRMSProp", kOp,
       {Slot("mg"), Slot("ms", 1), Slot("mom"), Rate(0.001), Setting("rho", 0.9),
        Setting("momentum", 0), kEpsilon, kGrad}},
      {"Ftrl", kOp, {kAccum, Slot("linear"), kGrad, Rate(0.01), kL1, kL2, kLrPower}},
      {"FtrlV2", kOp,
       {kAccum, Slot("linear"), kGrad, Rate(0.01), kL1, kL2, Setting("l2_shrinkage", 0), kLrPower}},
      {"GradientDescent", kScatter, {Rate(0.01), kGrad}},
      {"KerasMomentum", kOp, {Slot("accum"), Rate(0.01), kGrad, Setting("momentum", 0.9)}},
      {"LazyAdam", kLazyAdam,
       {Slot("m"), Slot("v"), Power("beta1"), Power("beta2"), Rate(0.001), kBeta1, kBeta2, kEpsilon,
        kGrad, Decay(0)}, "Adam"},
      {"Momentum", kOp, {Slot("accum"), Rate(0.01), kGrad, Setting("momentum", 0.9)}},
      {"PowerSign", kNone,
       {Slot("m"), Rate(0.01), Setting("logbase", 1), Setting("sign_decay", 1),
        Setting("beta", 0.9), kGrad}},
      {"ProximalAdagrad", kOp, {kAccum, Rate(0.01), kL1, kL2, kGrad}},
      {"ProximalGradientDescent", kOp, {Rate(0.01), kL1, kL2, kGrad}},
      {"RMSProp", kOp,
       {Slot("ms", 1), Slot("mom"), Rate(0.001), Setting("rho", 0.9), Setting("momentum", 0),
        kEpsilon, kGrad}},
  };
  // clang-format on
  return kRules;
}

}  // namespace opdock::train
