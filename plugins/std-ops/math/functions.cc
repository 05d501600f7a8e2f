// The rarer element-wise functions: of angles, of statistics, of bits and of complex numbers.
#include <numbers>

#include "expressions.h"
#include "math/families.h"

namespace std_ops {
namespace {

Value Sqrt(Value x) { return Apply("Sqrt", {x}); }
void Chain(Gradient& g, Value slope) { g.Set(0, g.dy() * Conj(slope)); }
void ChainInverse(Gradient& g, Value inverse_slope) { g.Set(0, g.dy() / Conj(inverse_slope)); }

// Sets the gradients of a broadcasting op of two inputs, before they are summed.
void SetBoth(Gradient& g, Value by_x, Value by_y) {
  if (g.wants(0)) g.Set(0, Unbroadcast(by_x, g.x(0), g.x(1)));
  if (g.wants(1)) g.Set(1, Unbroadcast(by_y, g.x(1), g.x(0)));
}

// Of Xdivy, Xlogy and Xlog1py, which are linear in x.
void GuardedGradient(Gradient& g) {
  const Value y = g.x(1);
  const Value nonzero = Cast(Apply("NotEqual", {g.x(), Scalar(y, 0)}), y.dtype());
  const Value divisor = g.op() == "Xdivy" ? -Square(y) : g.op() == "Xlogy" ? y : y + 1;
  SetBoth(g, g.dy() * Conj(Apply(std::string(g.op()).c_str(), {nonzero, y})),
          g.dy() * Conj(Apply("Xdivy", {g.x(), divisor})));
}

void Atan2Gradient(Gradient& g) {
  const Value scaled = g.dy() / (Square(g.x(0)) + Square(g.x(1)));
  SetBoth(g, scaled * g.x(1), -scaled * g.x(0));
}

void ClipGradient(Gradient& g) {
  const Value low = Apply("Less", {g.x(), g.x(1)});
  const Value high = Apply("Greater", {g.x(), g.x(2)});
  g.Set(0, Select(Apply("LogicalOr", {low, high}), Scalar(g.x(), 0), g.dy()));
  if (g.wants(1)) g.Set(1, Unbroadcast(Mask(low, g.dy()), g.x(1), g.x()));
  if (g.wants(2)) g.Set(2, Unbroadcast(Mask(high, g.dy()), g.x(2), g.x()));
}

void ComplexGradient(Gradient& g) {
  const std::vector<od::Attr> real = {{"Tout", od::TypeValue{g.Type("T")}}};
  SetBoth(g, Apply("Real", {g.dy()}, real), Apply("Imag", {g.dy()}, real));
}

void PartGradient(Gradient& g) {
  const Value zero = Scalar(g.dy(), 0);
  const bool is_along = g.op() == "Real" || g.op() == "ComplexAbs";
  const Value dy = Apply("Complex", {is_along ? g.dy() : zero, is_along ? zero : g.dy()},
                         {{"Tout", od::TypeValue{g.Type("T")}}});
  g.Set(0, g.op() == "ComplexAbs" ? dy * Apply("DivNoNan", {g.x(), Cast(g.y(), g.Type("T"))})
           : g.op() == "Angle"    ? dy / Conj(g.x())
                                  : dy);
}

void BitcastShape(Inference& node) {
  const auto from = static_cast<int64_t>(od::SizeOf(node.Type("T")));
  const auto to = static_cast<int64_t>(od::SizeOf(node.Type("type")));
  const Shape input = WithRankAtLeast(node.shape(0), from < to ? 1 : 0, "input");
  node.Set(0, from == to  ? input
              : from > to ? Join(input, {from / to})
                          : Part(input, 0, input.rank() - 1));
}

void LinSpaceShape(Inference& node) { node.Set(0, {SizeFromValue(node.input(2), "num")}); }

void AccumulateGradient(Gradient& g) {
  for (int i = 0; i < g.input_count(); ++i) g.Set(i, g.dy());
}

// A running sum in the other direction: what each element's gradient collects.
Value Collect(const Gradient& g, const char* op, Value x) {
  return Apply(op, {x, g.x(1)},
               {{"exclusive", g.Bool("exclusive")}, {"reverse", !g.Bool("reverse")}});
}

// Only a product with no other zero depends on an element. So the first zero counts as 1 in the
// products that make its own gradient.
void CumprodGradient(Gradient& g) {
  const Value is_zero = Apply("Equal", {g.x(), Scalar(g.x(), 0)});
  const Value zeros = Cast(is_zero, OD_INT32);
  const Value seen = Apply("Cumsum", {zeros, g.x(1)}, g.Copy({"reverse"}));
  const Value is_first = Apply("Equal", {seen * zeros, Index(zeros, 1)});
  const Value patched = Apply("Cumprod", {Select(is_first, Scalar(g.x(), 1), g.x()), g.x(1)},
                              g.Copy({"exclusive", "reverse"}));
  const Value others = Apply("DivNoNan", {Collect(g, "Cumsum", g.dy() * Conj(g.y())), Conj(g.x())});
  g.Set(0, Select(is_first, Collect(g, "Cumsum", g.dy() * Conj(patched)), others));
}

// In logarithms, apart for the gradient's two signs.
void LogSumExpGradient(Gradient& g) {
  const auto part = [&](Value dy) {
    const Value logs = Select(Apply("Greater", {dy, Scalar(dy, 0)}), Apply("Log", {dy}) - g.y(),
                              Scalar(dy, -std::numeric_limits<double>::infinity()));
    return Apply("Exp", {Collect(g, "CumulativeLogsumexp", logs) + g.x()});
  };
  g.Set(0, part(g.dy()) - part(-g.dy()));
}

void DefineRealFunctions(od::Plugin& plugin) {
  const auto map = [&](const char* name, const char* types, const char* summary,
                       void (*gradient)(Gradient&)) {
    plugin.Op(od::Text(name, "(x: T) -> (y: T) {T: type in [", types, "]}"),
              {summary, SameShape, gradient});
  };
  const char* const continuous = "floats,complex";
  map("Acos", continuous, "The inverse cosine of each element.",
      [](Gradient& g) { ChainInverse(g, -Sqrt(1 - Square(g.x()))); });
  map("Acosh", continuous, "The inverse hyperbolic cosine of each element.",
      [](Gradient& g) { ChainInverse(g, Apply("Sinh", {g.y()})); });
  map("Asin", continuous, "The inverse sine of each element.",
      [](Gradient& g) { ChainInverse(g, Sqrt(1 - Square(g.x()))); });
  map("Asinh", continuous, "The inverse hyperbolic sine of each element.",
      [](Gradient& g) { ChainInverse(g, Apply("Cosh", {g.y()})); });
  map("Atan", continuous, "The inverse tangent of each element.",
      [](Gradient& g) { ChainInverse(g, Square(g.x()) + 1); });
  map("Atanh", continuous, "The inverse hyperbolic tangent of each element.",
      [](Gradient& g) { ChainInverse(g, 1 - Square(g.x())); });
  map("Cosh", continuous, "The hyperbolic cosine of each element.",
      [](Gradient& g) { Chain(g, Apply("Sinh", {g.x()})); });
  map("Sinh", continuous, "The hyperbolic sine of each element.",
      [](Gradient& g) { Chain(g, Apply("Cosh", {g.x()})); });
  map("Tan", continuous, "The tangent of each element.",
      [](Gradient& g) { Chain(g, Square(g.y()) + 1); });
  map("Erfinv", "floats", "The inverse of Erf.", [](Gradient& g) {
    Chain(g, Apply("Exp", {Square(g.y())}) * (0.5 / std::numbers::inv_sqrtpi));
  });
  map("Ndtri", "floats", "The quantiles of the standard normal distribution.", [](Gradient& g) {
    Chain(g,
          Apply("Exp", {Square(g.y()) * 0.5}) * (std::numbers::sqrt2 / std::numbers::inv_sqrtpi));
  });
  map("Lgamma", "floats", "The logarithm of the gamma function's magnitude.",
      [](Gradient& g) { Chain(g, Apply("Digamma", {g.x()})); });
  map("Digamma", "floats", "The derivative of Lgamma.", nullptr);
  map("Invert", "signed,unsigned", "Flips every bit.", NoGradient);

  const auto zip = [&](const char* name, const char* types, const char* summary,
                       void (*gradient)(Gradient&)) {
    plugin.Op(od::Text(name, "(x: T, y: T) -> (z: T) {T: type in [", types, "]}"),
              {summary, BroadcastShape, gradient});
  };
  zip("Xdivy", continuous, "x / y, but 0 where x is 0.", GuardedGradient);
  zip("Xlogy", continuous, "x * log(y), but 0 where x is 0.", GuardedGradient);
  zip("Xlog1py", continuous, "x * log(1 + y), but 0 where x is 0.", GuardedGradient);
  zip("TruncateDiv", "real,complex", "Divides, and rounds towards zero.", NoGradient);
  zip("TruncateMod", "floats,int32,int64", "The remainder of TruncateDiv.", nullptr);
  zip("BitwiseAnd", "signed,unsigned", "The bits that both have.", NoGradient);
  zip("BitwiseOr", "signed,unsigned", "The bits that either has.", NoGradient);
  zip("BitwiseXor", "signed,unsigned", "The bits that just one has.", NoGradient);
  zip("LeftShift", "signed,unsigned", "Shifts the bits of x up by y.", NoGradient);
  zip("RightShift", "signed,unsigned", "Shifts the bits of x down by y, and keeps its sign.",
      NoGradient);
}

}  // namespace

void DefineFunctions(od::Plugin& plugin) {
  DefineRealFunctions(plugin);
  plugin.Op("Atan2(y: T, x: T) -> (z: T) {T: type in [floats]}",
            {"The angle of each point (x, y).", BroadcastShape, Atan2Gradient});
  plugin.Op("NextAfter(x1: T, x2: T) -> (output: T) {T: type in [double,float] = float}",
            {"The neighbour of x1 in the direction of x2.", BroadcastShape});
  plugin.Op("PopulationCount(x: T) -> (y: uint8) {T: type in [signed,unsigned]}",
            {"Counts the bits that are set.", SameShape, NoGradient});
  plugin.Op(
      "ApproximateEqual(x: T, y: T) -> (z: bool) {T: type in [numeric]; tolerance: float = 1e-05}",
      {"Whether elements differ by less than a tolerance.", MergedShape, NoGradient});
  plugin.Op(
      "ClipByValue(t: T, clip_value_min: T, clip_value_max: T) -> (output: T) "
      "{T: type in [numeric]}",
      {"Holds each element between two bounds.", SameShape, ClipGradient});
  plugin.Op(
      "Complex(real: T, imag: T) -> (out: Tout) {T: type in [float,double] = float; "
      "Tout: type in [complex] = complex64}",
      {"Complex numbers from their two parts.", BroadcastShape, ComplexGradient});
  plugin.Op(
      "Real(input: T) -> (output: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The real part of each element.", SameShape, PartGradient});
  plugin.Op(
      "Imag(input: T) -> (output: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The imaginary part of each element.", SameShape, PartGradient});
  plugin.Op(
      "ComplexAbs(x: T) -> (y: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The magnitude of each complex element.", SameShape, PartGradient});
  plugin.Op(
      "Angle(input: T) -> (output: Tout) {T: type in [complex] = complex64; "
      "Tout: type in [float,double] = float}",
      {"The argument of each complex element.", SameShape, PartGradient});
  plugin.Op("Bitcast(input: T) -> (output: type) {T: type in [numeric]; type: type in [numeric]}",
            {"The same bytes as another dtype.", BitcastShape, NoGradient});
  plugin.Op(
      "AccumulateNV2(inputs: N*T) -> (sum: T) {N: int >= 1; T: type in [numeric]; shape: shape}",
      {"The same as AddN.", MergedShape, AccumulateGradient});
  plugin.Op(
      "Cumprod(x: T, axis: Tidx) -> (out: T) {exclusive: bool = false; reverse: bool = false; "
      "T: type in [numeric]; Tidx: type in [int32,int64] = int32}",
      {"The running product along an axis.", SameShape, CumprodGradient});
  plugin.Op(
      "CumulativeLogsumexp(x: T, axis: Tidx) -> (out: T) {exclusive: bool = false; "
      "reverse: bool = false; T: type in [floats]; Tidx: type in [int32,int64] = int32}",
      {"The logarithm of the running sum of exponentials.", SameShape, LogSumExpGradient});
  plugin.Op(
      "LinSpace(start: T, stop: T, num: Tidx) -> (output: T) {T: type in [floats]; "
      "Tidx: type in [int32,int64] = int32}",
      {"Evenly spaced numbers from start to stop.", LinSpaceShape, NoGradient});
  plugin.Op("Empty(shape: int32) -> (output: dtype) {dtype: type; init: bool = false}",
            {"A tensor of zeros, whatever init says.", ShapeFromInput<0>, NoGradient});
  plugin.Op("FakeParam() -> (output: dtype) {dtype: type; shape: shape}",
            {.summary = "An empty stand-in for an output that one branch lacks."});
  plugin.Op("ToBool(input: T) -> (output: bool) {T: type}",
            {"Whether a scalar is not zero or empty, or another tensor has elements.", ScalarShape,
             NoGradient});
}

}  // namespace std_ops
