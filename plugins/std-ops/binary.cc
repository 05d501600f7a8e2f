// Element-wise functions of several tensors.
#include "expressions.h"
#include "families.h"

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

void AddNGradient(Gradient& g) {
  for (int i = 0; i < g.input_count(); ++i) g.Set(i, g.dy());
}

// Without incompatible_shape_error, shapes that do not broadcast give a scalar.
void EqualityShape(Inference& node) {
  const Shape a = node.shape(0);
  const Shape b = node.shape(1);
  if (node.Bool("incompatible_shape_error") || !a.has_rank() || !b.has_rank()) {
    BroadcastShape(node);
    return;
  }
  bool certain = true;
  for (int back = 1; back <= std::min(a.rank(), b.rank()); ++back) {
    const int64_t x = a.dim(a.rank() - back);
    const int64_t y = b.dim(b.rank() - back);
    if (x == 1 || y == 1) continue;
    if (x == kUnknown || y == kUnknown) {
      certain = false;
    } else if (x != y) {
      ScalarShape(node);
      return;
    }
  }
  if (certain) BroadcastShape(node);
}

// The condition is a scalar, a vector that picks rows, or shaped like the values.
void SelectShape(Inference& node) {
  const Shape condition = node.shape(0);
  Shape shape = Merge(node.shape(1), node.shape(2), "t and e");
  if (condition.rank() > 1 || (condition.rank() == 1 && shape.rank() == 0)) {
    shape = Merge(shape, condition, "the condition and the values");
  } else if (condition.rank() == 1 && shape.has_rank()) {
    shape = Replace(
        shape, 0,
        MergeSizes(condition.dim(0), shape.dim(0), "the rows of the condition and of the values"));
  }
  node.Set(0, shape);
}

void SelectGradient(Gradient& g) {
  const Value zeros = ZerosLike(g.dy());
  if (g.wants(1)) g.Set(1, Apply("Select", {g.x(0), g.dy(), zeros}));
  if (g.wants(2)) g.Set(2, Apply("Select", {g.x(0), zeros, g.dy()}));
}

void SelectV2Gradient(Gradient& g) {
  const Value zero = Scalar(g.dy(), 0);
  if (g.wants(1)) g.Set(1, Unbroadcast(Select(g.x(0), g.dy(), zero), g.x(1), g.y()));
  if (g.wants(2)) g.Set(2, Unbroadcast(Select(g.x(0), zero, g.dy()), g.x(2), g.y()));
}

void BroadcastArgsShape(Inference& node) {
  SetSizes(node, 0,
           Broadcast(ShapeFromValues(node.input(0), "s0"), ShapeFromValues(node.input(1), "s1")));
}

void BroadcastGradientArgsShape(Inference& node) {
  for (const int i : {0, 1}) {
    WithRank(node.shape(i), 1, "a shape");
    node.Set(i, {kUnknown});
  }
}

}  // namespace

void DefineBinaryOps(od::Plugin& plugin) {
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

  const auto compare = [&](const char* name, const char* summary) {
    plugin.Op(od::Text(name, "(x: T, y: T) -> (z: bool) {T: type in [real]}"),
              {summary, BroadcastShape, NoGradient});
  };
  compare("Greater", "Whether x > y, with broadcasting.");
  compare("GreaterEqual", "Whether x >= y, with broadcasting.");
  compare("Less", "Whether x < y, with broadcasting.");
  compare("LessEqual", "Whether x <= y, with broadcasting.");
  plugin.Op("Equal(x: T, y: T) -> (z: bool) {T: type; incompatible_shape_error: bool = true}",
            {"Whether x == y, with broadcasting.", EqualityShape, NoGradient});
  plugin.Op("NotEqual(x: T, y: T) -> (z: bool) {T: type; incompatible_shape_error: bool = true}",
            {"Whether x != y, with broadcasting.", EqualityShape, NoGradient});
  plugin.Op("LogicalAnd(x: bool, y: bool) -> (z: bool)",
            {"Whether both x and y hold, with broadcasting.", BroadcastShape, NoGradient});
  plugin.Op("LogicalOr(x: bool, y: bool) -> (z: bool)",
            {"Whether x or y holds, with broadcasting.", BroadcastShape, NoGradient});

  plugin.Op("AddN(inputs: N*T) -> (sum: T) {N: int >= 1; T: type in [numeric,variant]}",
            {"Adds tensors of one shape.", MergedShape, AddNGradient});
  plugin.Op("Select(condition: bool, t: T, e: T) -> (output: T) {T: type}",
            {"Picks elements, rows or the whole of t where the condition holds, and else of e.",
             SelectShape, SelectGradient});
  plugin.Op("SelectV2(condition: bool, t: T, e: T) -> (output: T) {T: type}",
            {"Picks t where the condition holds and e elsewhere, broadcasting all three.",
             BroadcastShape, SelectV2Gradient});
  plugin.Op("BroadcastArgs(s0: T, s1: T) -> (r0: T) {T: type in [int32,int64] = int32}",
            {"The shape that two shapes broadcast to.", BroadcastArgsShape, NoGradient});
  plugin.Op(
      "BroadcastGradientArgs(s0: T, s1: T) -> (r0: T, r1: T) {T: type in [int32,int64] = int32}",
      {"For each of two shapes that broadcast, the axes to sum its gradient over.",
       BroadcastGradientArgsShape, NoGradient});
}

}  // namespace std_ops
