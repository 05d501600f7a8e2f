// Element-wise maths, sums of several tensors, and biases.
#include "common/op_shapes.h"
#include "drivers/map.h"
#include "drivers/reduce.h"

namespace gpu {
namespace {

// Each launch adds as many as a formula takes. 16-bit floats are rounded once, at the end.
void AddN(od::Call& call, od::Tensor first) {
  const int count = call.input_count();
  for (int i = 1; i < count; ++i) RequireDims(call.input(i), first.dims(), "each input");
  if (count == 1) return call.Share(0, first);
  const od::Tensor output = call.Output(0, first.dims(), od::Reuse(0));
  const od::Tensor partial = count > Program::kMaxInputs && od::SizeOf(first.dtype()) == 2
                                 ? call.Temporary(OD_FLOAT32, first.dims())
                                 : output;
  for (int next = 1; next < count;) {
    Formula formula;
    std::vector<Operand> addends = {next == 1 ? first : partial};
    Formula::Value sum = formula.Input();
    while (next < count && addends.size() < Program::kMaxInputs) {
      addends.emplace_back(call.input(next++));
      sum = sum + formula.Input();
    }
    formula.Output(sum);
    const Array target = ArrayOf(next == count ? output : partial);
    Evaluate(call, formula.CompileSmall(), addends, {&target, 1}, first.dims());
  }
}

class BiasAdd {
 public:
  explicit BiasAdd(const od::Node& node) : channels_first_(node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor value, od::Tensor bias) const {
    const od::DimVector aligned = common::AlignBias(value, bias, channels_first_);
    Map(call, MapOp::kAdd, {value, {bias, aligned}}, call.Output(0, value.dims(), od::Reuse(0)));
  }

 private:
  bool channels_first_;
};

class BiasAddGrad {
 public:
  explicit BiasAddGrad(const od::Node& node) : channels_first_(node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor gradient) const {
    const common::BiasGradientShape shape(gradient, channels_first_);
    Reduce(call, {}, gradient, shape.reduced, ArrayOf(call.Output(0, shape.result)));
  }

 private:
  bool channels_first_;
};

}  // namespace

void RegisterArithmetic(od::Plugin& plugin, const Settings& settings) {
  using enum MapOp;
  // clang-format off
  RegisterMaps(plugin, settings, {
      {"Add", kAdd}, {"AddV2", kAdd}, {"Sub", kSub}, {"Mul", kMul}, {"Div", kDiv},
      {"RealDiv", kDiv}, {"DivNoNan", kDivNoNan},
      {"MulNoNan", kMulNoNan}, {"Pow", kPow}, {"Maximum", kMaximum}, {"Minimum", kMinimum},
      {"SquaredDifference", kSquaredDifference}, {"Abs", kAbs}, {"Neg", kNeg}, {"Sign", kSign},
      {"Square", kSquare}, {"Floor", kFloor}, {"Ceil", kCeil}, {"Exp", kExp}, {"Log", kLog},
      {"Log1p", kLog1p}, {"Erf", kErf}, {"Erfc", kErfc}, {"Reciprocal", kReciprocal},
      {"ReciprocalGrad", kReciprocalGrad}, {"Sqrt", kSqrt}, {"SqrtGrad", kSqrtGrad},
      {"Rsqrt", kRsqrt}, {"RsqrtGrad", kRsqrtGrad},
  });
  // clang-format on
  plugin.Kernel<AddN>("AddN", {kFloats}, OnGpu());
  plugin.Kernel<BiasAdd>("BiasAdd", {kFloats}, OnGpu());
  plugin.Kernel<BiasAddGrad>("BiasAddGrad", {kFloats}, OnGpu());
}

}  // namespace gpu
