// Element-wise maths, sums of several tensors, and biases.
#include "common/op_shapes.h"
#include "drivers/map.h"
#include "drivers/reduce.h"

namespace gpu {
namespace {

// 16-bit floats are summed in float32, and rounded once.
void AddN(od::Call& call, od::Tensor first) {
  const int last = call.input_count() - 1;
  for (int i = 1; i <= last; ++i) RequireDims(call.input(i), first.dims(), "each input");
  if (last == 0) return call.Share(0, first);
  const od::Tensor output = call.Output(0, first.dims(), od::Reuse(0));
  const od::Tensor partial = last > 1 && od::SizeOf(first.dtype()) == 2
                                 ? call.Temporary(OD_FLOAT32, first.dims())
                                 : output;
  for (int i = 1; i <= last; ++i) {
    Map(call, MapOp::kAdd, first.dtype(), {i == 1 ? first : partial, call.input(i)},
        i == last ? output : partial);
  }
}

class BiasAdd {
 public:
  explicit BiasAdd(const od::Node& node) : channels_first_(node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor value, od::Tensor bias) const {
    const od::DimVector aligned = common::AlignBias(value, bias, channels_first_);
    Map(call, MapOp::kAdd, value.dtype(), {value, {bias, aligned}},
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
    Reduce(call, ReduceOp::kSum, gradient, shape.reduced, call.Output(0, shape.result));
  }

 private:
  bool channels_first_;
};

}  // namespace

void RegisterArithmetic(od::Plugin& plugin, const Settings& /*settings*/) {
  using enum MapOp;
  // clang-format off
  RegisterMaps(plugin, {
      {"Add", kAdd, kWithInt64}, {"AddV2", kAdd, kWithInt64}, {"Sub", kSub, kWithInt64},
      {"Mul", kMul, kWithInt64}, {"Div", kDiv}, {"RealDiv", kDiv}, {"DivNoNan", kDivNoNan},
      {"MulNoNan", kMulNoNan}, {"Pow", kPow}, {"Maximum", kMaximum}, {"Minimum", kMinimum},
      {"SquaredDifference", kSquaredDifference}, {"Abs", kAbs}, {"Neg", kNeg}, {"Sign", kSign},
      {"Square", kSquare}, {"Floor", kFloor}, {"Ceil", kCeil}, {"Exp", kExp}, {"Log", kLog},
      {"Log1p", kLog1p}, {"Erf", kErf}, {"Reciprocal", kReciprocal},
      {"ReciprocalGrad", kReciprocalGrad}, {"Sqrt", kSqrt}, {"SqrtGrad", kSqrtGrad},
      {"Rsqrt", kRsqrt}, {"RsqrtGrad", kRsqrtGrad},
  });
  // clang-format on
  plugin.Kernel<AddN>("AddN", {kFloats}, OnGpu());
  plugin.Kernel<BiasAdd>("BiasAdd", {kFloats}, OnGpu());
  plugin.Kernel<BiasAddGrad>("BiasAddGrad", {kFloats}, OnGpu());
}

}  // namespace gpu
