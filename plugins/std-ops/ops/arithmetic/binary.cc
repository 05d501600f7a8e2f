// Element-wise functions of two or more tensors.
#include "definitions.h"

namespace std_ops {
namespace {

// Sets the gradient of one of two broadcast operands. `make` runs only if it is wanted.
template <class Make>
void SetOperand(Gradient& g, int input, const Make& make) {
  if (g.wants(input)) g.Set(input, Unbroadcast(make(), g.x(input), g.x(1 - input)));
}

void AddGradient(Gradient& g) {
  for (const int input : {0, 1}) SetOperand(g, input, [&] { return g.dy(); });
}

void SubGradient(Gradient& g) {
  SetOperand(g, 0, [&] { return g.dy(); });
  if (g.wants(1)) g.Set(1, -Unbroadcast(g.dy(), g.x(1), g.x(0)));
}

void MulGradient(Gradient& g) {
  for (const int input : {0, 1})
    SetOperand(g, input, [&] { return g.dy() * Conj(g.x(1 - input)); });
}

void DivGradient(Gradient& g) {
  const Value scaled = Apply(std::string(g.op()).c_str(), {g.dy(), Conj(g.x(1))});
  SetOperand(g, 0, [&] { return scaled; });
  if (g.wants(1)) g.Set(1, -Unbroadcast(scaled * Conj(g.y()), g.x(1), g.x(0)));
}

void FloorModGradient(Gradient& g) {
  SetOperand(g, 0, [&] { return g.dy(); });
  SetOperand(g, 1, [&] { return g.dy() * -Apply("FloorDiv", {g.x(0), g.x(1)}); });
}

void ModGradient(Gradient& g) {
  SetOperand(g, 0, [&] { return g.dy(); });
  SetOperand(g, 1, [&] { return g.dy() * Apply("Round", {(g.y() - g.x(0)) / g.x(1)}); });
}

void MulNoNanGradient(Gradient& g) {
  SetOperand(g, 0, [&] { return Apply("MulNoNan", {g.dy(), Conj(g.x(1))}); });
  SetOperand(g, 1, [&] { return Apply("MulNoNan", {Conj(g.x(0)), g.dy()}); });
}

void PowGradient(Gradient& g) {
  const Value base = g.x(0);
  const Value exponent = g.x(1);
  SetOperand(g, 0, [&] { return g.dy() * Conj(exponent * Apply("Pow", {base, exponent - 1})); });
  SetOperand(g, 1, [&] {
    // Where the base has no logarithm, the exponent's gradient is 0.
    const Value has_log =
        Apply(IsComplex(base.dtype()) ? "NotEqual" : "Greater", {base, Scalar(base, 0)});
    return g.dy() * Conj(g.y() * Apply("Log", {Select(has_log, base, Scalar(base, 1))}));
  });
}

void SquaredDifferenceGradient(Gradient& g) {
  // The output is real even in a complex dtype, so only the real part of its gradient counts.
  const Value twice = IsComplex(g.dy().dtype()) ? g.dy() + Conj(g.dy()) : g.dy() * 2;
  const Value scaled = twice * (g.x(0) - g.x(1));
  SetOperand(g, 0, [&] { return scaled; });
  if (g.wants(1)) g.Set(1, -Unbroadcast(scaled, g.x(1), g.x(0)));
}

// On a tie, the first operand takes the gradient.
void ExtremumGradient(Gradient& g) {
  const Value first = Apply(g.op() == "Maximum" ? "GreaterEqual" : "LessEqual", {g.x(0), g.x(1)});
  const Value zero = Scalar(g.dy(), 0);
  SetOperand(g, 0, [&] { return Select(first, g.dy(), zero); });
  SetOperand(g, 1, [&] { return Select(first, zero, g.dy()); });
}

// Of Xdivy, Xlogy and Xlog1py, which are linear in x.
void GuardedGradient(Gradient& g) {
  const Value y = g.x(1);
  const Value nonzero = Cast(Apply("NotEqual", {g.x(), Scalar(y, 0)}), y.dtype());
  Value divisor = y;
  if (g.op() == "Xdivy") divisor = -Square(y);
  if (g.op() == "Xlog1py") divisor = y + 1;
  SetOperand(g, 0, [&] { return g.dy() * Conj(Apply(std::string(g.op()).c_str(), {nonzero, y})); });
  SetOperand(g, 1, [&] { return g.dy() * Conj(Apply("Xdivy", {g.x(), divisor})); });
}

void Atan2Gradient(Gradient& g) {
  const Value scaled = g.dy() / (Square(g.x(0)) + Square(g.x(1)));
  SetOperand(g, 0, [&] { return scaled * g.x(1); });
  SetOperand(g, 1, [&] { return -scaled * g.x(0); });
}

void ClipGradient(Gradient& g) {
  const Value low = Apply("Less", {g.x(), g.x(1)});
  const Value high = Apply("Greater", {g.x(), g.x(2)});
  g.Set(0, Select(Apply("LogicalOr", {low, high}), Scalar(g.x(), 0), g.dy()));
  if (g.wants(1)) g.Set(1, Unbroadcast(Mask(low, g.dy()), g.x(1), g.x()));
  if (g.wants(2)) g.Set(2, Unbroadcast(Mask(high, g.dy()), g.x(2), g.x()));
}

void AddNGradient(Gradient& g) {
  for (int i = 0; i < g.input_count(); ++i) g.Set(i, g.dy());
}

int ChannelAxis(const Inference& node, const Shape& value) {
  return node.Has("data_format") && node.Str("data_format") == "NCHW" ? 1 : value.rank() - 1;
}

void BiasAddShape(Inference& node) {
  const Shape value = WithRankAtLeast(node.shape(0), 2, "value");
  const int64_t biases = Length(node.shape(1), "bias");
  if (!value.has_rank()) return;
  const int axis = ChannelAxis(node, value);
  node.Set(0,
           Replace(value, axis,
                   MergeSizes(value.dim(axis), biases, "the numbers of channels and of biases")));
}

void BiasAddGradient(Gradient& g) {
  g.Set(0, g.dy());
  if (g.wants(1)) g.Set(1, Apply("BiasAddGrad", {g.dy()}, g.Copy({"data_format"})));
}

void BiasAddGradShape(Inference& node) {
  const Shape value = WithRankAtLeast(node.shape(0), 2, "out_backprop");
  node.Set(0, {value.dim(ChannelAxis(node, value))});
}

void BiasAddGradGradient(Gradient& g) {
  g.Set(0, Apply("BiasAdd", {ZerosLike(g.x()), g.dy()}, g.Copy({"data_format"})));
}

}  // namespace

void RegisterArithmeticBinary(od::Plugin& plugin) {
  const auto combine = [&](const char* name, const char* types, const char* summary,
                           void (*gradient)(Gradient&)) {
    plugin.Op(od::Text(name, "(x: T, y: T) -> (z: T) {T: type in [", types, "]}"),
              {summary, BroadcastShape, gradient});
  };
  const char* const numbers = "real,complex";
  combine("Add", "floats,signed,complex,uint8,string", "x + y, which joins strings.", AddGradient);
  combine("AddV2", numbers, "x + y, with broadcasting.", AddGradient);
  combine("Div", numbers, "x / y, rounded toward zero for integers.", DivGradient);
  combine("DivNoNan", "floats,complex", "x / y, and 0 where y is 0.", DivGradient);
  combine("FloorDiv", numbers, "x / y, rounded down.", NoGradient);
  combine("FloorMod", "real", "The remainder of FloorDiv, with the sign of y.", FloorModGradient);
  combine("Maximum", "real", "The larger of x and y, with broadcasting.", ExtremumGradient);
  combine("Minimum", "real", "The smaller of x and y, with broadcasting.", ExtremumGradient);
  combine("Mod", "floats,int32,int64", "The remainder of x / y, with the sign of x.", ModGradient);
  combine("Mul", numbers, "x * y, with broadcasting.", MulGradient);
  combine("MulNoNan", "floats,complex", "x * y, and 0 where y is 0.", MulNoNanGradient);
  combine("Pow", "floats,signed,complex", "x to the power y, with broadcasting.", PowGradient);
  combine("RealDiv", numbers, "x / y, with broadcasting.", DivGradient);
  combine("SquaredDifference", "floats,complex,int32,int64", "The squared magnitude of x - y.",
          SquaredDifferenceGradient);
  combine("Sub", numbers, "x - y, with broadcasting.", SubGradient);
  combine("TruncateDiv", "real,complex", "Divides, and rounds towards zero.", NoGradient);
  combine("TruncateMod", "floats,int32,int64", "The remainder of TruncateDiv.", nullptr);
  combine("Xdivy", "floats,complex", "x / y, but 0 where x is 0.", GuardedGradient);
  combine("Xlogy", "floats,complex", "x * log(y), but 0 where x is 0.", GuardedGradient);
  combine("Xlog1py", "floats,complex", "x * log(1 + y), but 0 where x is 0.", GuardedGradient);
  plugin.Op("Atan2(y: T, x: T) -> (z: T) {T: type in [floats]}",
            {"The angle of each point (x, y).", BroadcastShape, Atan2Gradient});
  plugin.Op("NextAfter(x1: T, x2: T) -> (output: T) {T: type in [double,float] = float}",
            {"The neighbour of x1 in the direction of x2.", BroadcastShape});

  plugin.Op(
      "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T) "
      "{T: type in [numeric]}",
      {"Holds each element between two bounds.", SameShape, ClipGradient});

  plugin.Op("AddN(inputs: N*T) -> (sum: T) {N: int >= 1; T: type in [numeric,variant]}",
            {"Adds tensors of one shape.", MergedShape, AddNGradient});
  plugin.Op(
      "AccumulateNV2(inputs: N*T) -> (sum: T) {N: int >= 1; T: type in [numeric]; shape: shape}",
      {"The same as AddN.", MergedShape, AddNGradient});

  plugin.Op(
      "BiasAdd(value: T, bias: T) -> (output: T) "
      "{T: type in [numeric]; data_format: string in ['NHWC','NCHW'] = 'NHWC'}",
      {"Adds one number to each channel.", BiasAddShape, BiasAddGradient});
  plugin.Op("BiasAddV1(value: T, bias: T) -> (output: T) {T: type in [numeric]}",
            {"The older form of BiasAdd, with the channels last.", BiasAddShape, BiasAddGradient});
  plugin.Op(
      "BiasAddGrad(out_backprop: T) -> (output: T) "
      "{T: type in [numeric]; data_format: string in ['NHWC','NCHW'] = 'NHWC'}",
      {"Sums over all axes but the channels: the gradient of a bias.", BiasAddGradShape,
       BiasAddGradGradient});
}

}  // namespace std_ops
