// Comparisons and tests, Boolean and bitwise algebra, and selection.
#include "definitions.h"

namespace std_ops {
namespace {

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

}  // namespace

void RegisterLogic(od::Plugin& plugin) {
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
  plugin.Op(
      "ApproximateEqual(x: T, y: T) -> (z: bool) {T: type in [numeric]; tolerance: float = 1e-05}",
      {"Whether elements differ by less than a tolerance.", MergedShape, NoGradient});

  const auto test = [&](const char* name, const char* summary) {
    plugin.Op(od::Text(name, "(x: T) -> (y: bool) {T: type in [floats]}"),
              {summary, SameShape, NoGradient});
  };
  test("IsFinite", "Whether each element is neither infinite nor NaN.");
  test("IsInf", "Whether each element is an infinity.");
  test("IsNan", "Whether each element is NaN.");

  plugin.Op("LogicalAnd(x: bool, y: bool) -> (z: bool)",
            {"Whether both x and y hold, with broadcasting.", BroadcastShape, NoGradient});
  plugin.Op("LogicalOr(x: bool, y: bool) -> (z: bool)",
            {"Whether x or y holds, with broadcasting.", BroadcastShape, NoGradient});
  plugin.Op("LogicalNot(x: bool) -> (y: bool)",
            {"Turns true into false and false into true.", SameShape, NoGradient});

  const auto bitwise = [&](const char* name, const char* summary) {
    plugin.Op(od::Text(name, "(x: T, y: T) -> (z: T) {T: type in [signed,unsigned]}"),
              {summary, BroadcastShape, NoGradient});
  };
  bitwise("BitwiseAnd", "The bits that both have.");
  bitwise("BitwiseOr", "The bits that either has.");
  bitwise("BitwiseXor", "The bits that just one has.");
  bitwise("LeftShift", "Shifts the bits of x up by y.");
  bitwise("RightShift", "Shifts the bits of x down by y, and keeps its sign.");
  plugin.Op("Invert(x: T) -> (y: T) {T: type in [signed,unsigned]}",
            {"Flips every bit.", SameShape, NoGradient});
  plugin.Op("PopulationCount(x: T) -> (y: uint8) {T: type in [signed,unsigned]}",
            {"Counts the bits that are set.", SameShape, NoGradient});

  plugin.Op("Select(condition: bool, t: T, e: T) -> (output: T) {T: type}",
            {"Picks elements, rows or the whole of t where the condition holds, and else of e.",
             SelectShape, SelectGradient});
  plugin.Op("SelectV2(condition: bool, t: T, e: T) -> (output: T) {T: type}",
            {"Picks t where the condition holds and e elsewhere, broadcasting all three.",
             BroadcastShape, SelectV2Gradient});
}

}  // namespace std_ops
