// Element-wise ops with broadcasting, bias and casts.
#include <bit>

#include "common/broadcast.h"
#include "ops/ops.h"

namespace gpu {
namespace {

struct Operand {
  Operand(od::Tensor tensor) : array(ArrayOf(tensor)), dims(tensor.dims()) {}
  Operand(od::Tensor tensor, od::Dims seen_as) : array(ArrayOf(tensor)), dims(seen_as) {}
  Array array;
  od::Dims dims;
};

// The operands must broadcast to the output. `dtype` decides the type to compute in.
void Map(const od::Call& call, MapOp op, od_dtype dtype, std::initializer_list<Operand> operands,
         od::Tensor output, float alpha = 0) {
  if (output.size() == 0) return;
  MapArgs args{.op = op,
               .alpha_bits = std::bit_cast<uint32_t>(alpha),
               .output = ArrayOf(output),
               .count = output.size()};
  Walk<3>::Offsets passed = {1, 1, 1};
  for (int axis = output.rank() - 1; axis >= 0; --axis) {
    Walk<3>::Offsets strides{};
    for (size_t i = 0; const Operand& operand : operands) {
      const int64_t size = common::AlignedSize(operand.dims, output.rank(), axis);
      if (size != 1) strides[i] = passed[i];
      passed[i++] *= size;
    }
    AddAxis(args.walk, output.dim(axis), strides);
  }
  bool vectors = HasVectorKernels(dtype) && args.walk.rank > 0 && args.walk.dims[0] % kLanes == 0 &&
                 AllowsVectors(args.output);
  for (size_t i = 0; const Operand& operand : operands) {
    vectors = vectors && (args.walk.strides[0][i] == 0 || AllowsVectors(operand.array));
    args.inputs[i++] = operand.array;
  }
  Launch(call, MapKernel(dtype, vectors), BlocksFor(args.count / (vectors ? kLanes : 1)), args);
}

struct Entry {
  const char* name;
  MapOp op;
  uint64_t dtypes = kFloats.dtypes;
};

// Enough of int64 for counters of steps and for labels.
constexpr uint64_t kWithInt64 = kFloats.dtypes | OD_DTYPE_BIT(OD_INT64);

using enum MapOp;

// clang-format off
constexpr auto kEntries = std::to_array<Entry>({
    {"Add", kAdd, kWithInt64}, {"AddV2", kAdd, kWithInt64}, {"Sub", kSub, kWithInt64},
    {"Mul", kMul, kWithInt64}, {"Div", kDiv}, {"RealDiv", kDiv}, {"DivNoNan", kDivNoNan},
    {"MulNoNan", kMulNoNan}, {"Pow", kPow}, {"Maximum", kMaximum}, {"Minimum", kMinimum},
    {"SquaredDifference", kSquaredDifference},
    {"Equal", kEqual, kWithInt64}, {"NotEqual", kNotEqual, kWithInt64}, {"Less", kLess},
    {"LessEqual", kLessEqual}, {"Greater", kGreater}, {"GreaterEqual", kGreaterEqual},
    {"Abs", kAbs}, {"Neg", kNeg}, {"Sign", kSign}, {"Square", kSquare}, {"Floor", kFloor},
    {"Ceil", kCeil}, {"Exp", kExp}, {"Log", kLog}, {"Log1p", kLog1p}, {"Erf", kErf},
    {"Reciprocal", kReciprocal}, {"ReciprocalGrad", kReciprocalGrad},
    {"Sqrt", kSqrt}, {"SqrtGrad", kSqrtGrad}, {"Rsqrt", kRsqrt}, {"RsqrtGrad", kRsqrtGrad},
    {"Tanh", kTanh}, {"TanhGrad", kTanhGrad}, {"Sigmoid", kSigmoid}, {"SigmoidGrad", kSigmoidGrad},
    {"Relu", kRelu}, {"ReluGrad", kReluGrad}, {"Relu6", kRelu6}, {"Relu6Grad", kRelu6Grad},
    {"LeakyRelu", kLeakyRelu}, {"LeakyReluGrad", kLeakyReluGrad},
    {"Elu", kElu}, {"EluGrad", kEluGrad}, {"Selu", kSelu}, {"SeluGrad", kSeluGrad},
    {"Softplus", kSoftplus}, {"SoftplusGrad", kSoftplusGrad},
});
// clang-format on

class Elementwise {
 public:
  Elementwise(const od::Node& node, const Entry& entry)
      : op_(entry.op),
        broadcasts_(!node.op().ends_with("Grad")),
        alpha_(node.Has("alpha") ? node.Float("alpha") : 0) {
    if (node.Has("incompatible_shape_error") && !node.Bool("incompatible_shape_error")) {
      od::Decline("incompatible_shape_error is off");
    }
  }

  void operator()(od::Call& call, od::Tensor x) const {
    if (call.input_count() == 1) {
      return Map(call, op_, x.dtype(), {x}, call.Output(0, x.dims(), od::Reuse(0)), alpha_);
    }
    const od::Tensor y = call.input(1);
    if (!broadcasts_) RequireDims(y, x.dims(), "the second input");
    const od::DimVector dims = common::BroadcastDims(x.dims(), y.dims());
    Map(call, op_, x.dtype(), {x, y}, call.Output(0, dims, od::Reuse(0, 1)), alpha_);
  }

 private:
  MapOp op_;
  bool broadcasts_;
  float alpha_;
};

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
    Map(call, kAdd, first.dtype(), {i == 1 ? first : partial, call.input(i)},
        i == last ? output : partial);
  }
}

class BiasAdd {
 public:
  explicit BiasAdd(const od::Node& node) : channels_first_(node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor value, od::Tensor bias) const {
    RequireMinRank(value, 2, "value");
    const int axis = channels_first_ ? 1 : value.rank() - 1;
    RequireDims(bias, value.dims().subspan(axis, 1), "bias");
    od::DimVector aligned(value.rank() - axis, 1);
    aligned[0] = bias.size();
    Map(call, kAdd, value.dtype(), {value, {bias, aligned}},
        call.Output(0, value.dims(), od::Reuse(0)));
  }

 private:
  bool channels_first_;
};

// The condition is a scalar, a vector that chooses rows, or as large as the branches.
void Select(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  RequireDims(e, t.dims(), "e");
  od::DimVector aligned(condition.dims());
  if (condition.rank() == 1 && t.rank() > 1) {
    RequireDims(condition, t.dims().first(1), "condition");
    aligned.append(od::DimVector(t.rank() - 1, 1));
  } else if (condition.rank() > 0) {
    RequireDims(condition, t.dims(), "condition");
  }
  Map(call, kSelect, t.dtype(), {{condition, aligned}, t, e}, call.Output(0, t.dims()));
}

void SelectV2(od::Call& call, od::Tensor condition, od::Tensor t, od::Tensor e) {
  const od::DimVector dims =
      common::BroadcastDims(condition.dims(), common::BroadcastDims(t.dims(), e.dims()));
  Map(call, kSelect, t.dtype(), {condition, t, e}, call.Output(0, dims));
}

void OnesLike(od::Call& call, od::Tensor x) {
  Map(call, kOne, x.dtype(), {}, call.Output(0, x.dims()));
}

void ZerosLike(od::Call& call, od::Tensor x) { Zero(call, call.Output(0, x.dims())); }

struct Cast {
  explicit Cast(const od::Node& node) {
    if (node.Bool("Truncate")) od::Decline("Truncate is set");
  }
  void operator()(od::Call& call, od::Tensor x) const {
    Launch(call, CastKernel(x.dtype()), BlocksFor(x.size()),
           CastArgs{ArrayOf(x), ArrayOf(call.Output(0, x.dims())), x.size()});
  }
};

}  // namespace

void RegisterElementwise(od::Plugin& plugin) {
  for (const Entry& entry : kEntries) {
    plugin.KernelWith<Elementwise>(entry.name, {{"T", entry.dtypes}}, &entry, OnGpu());
  }
  plugin.Kernel<AddN>("AddN", {kFloats}, OnGpu());
  plugin.Kernel<BiasAdd>("BiasAdd", {kFloats}, OnGpu());
  plugin.Kernel<Select>("Select", {kFloats}, OnGpu());
  plugin.Kernel<SelectV2>("SelectV2", {kFloats}, OnGpu());

  const od::Residence shape_only{.device = kDeviceName, .carried_inputs = od::Args(0)};
  plugin.Kernel<OnesLike>("OnesLike", {kFloats}, shape_only);
  plugin.Kernel<ZerosLike>("ZerosLike", {kFloats}, shape_only);

  // A cast between integers is most likely of a shape.
  constexpr od::Types<int32_t, int64_t, uint8_t, bool> kOthers;
  plugin.Kernel<Cast>(
      "Cast", {od::Where("SrcT", od::kFloats + kOthers), od::Where("DstT", od::kFloats)}, OnGpu());
  plugin.Kernel<Cast>("Cast", {od::Where("SrcT", od::kFloats), od::Where("DstT", kOthers)},
                      OnGpu());
}

}  // namespace gpu
