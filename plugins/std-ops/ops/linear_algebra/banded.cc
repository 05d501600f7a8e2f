// Matrices that are given by a few diagonals.
#include "definitions.h"
#include "matrices.h"

namespace std_ops {
namespace {

void BandedSolveShape(Inference& node) {
  const MatricesShape bands(node.shape(0), "the bands");
  const MatricesShape sides(node.shape(1), "the right-hand side");
  const int64_t rows = MergeSizes(bands.columns, sides.rows, "the bands' length and the rows");
  od::Require(bands.rows != 0 && (rows == kUnknown || bands.rows <= rows),
              "there must be from 1 band to as many as rows, but there are ", bands.rows);
  node.Set(0, Join(Broadcast(bands.batch, sides.batch), {rows, sides.columns}));
}

// The last input holds the right-hand sides, and each other has `kCount` diagonals.
template <int kCount>
void TridiagonalShape(Inference& node) {
  const int last = node.input_count() - 1;
  Shape result = WithRankAtLeast(node.shape(last), 2, "the right-hand side");
  for (int i = 0; i < last; ++i) {
    const MatricesShape diagonals(node.shape(i), "the diagonals");
    MergeSizes(diagonals.rows, kCount, "the given and the wanted numbers of diagonals");
    result = Merge(result, diagonals.With({diagonals.columns, kUnknown}),
                   "the diagonals and the right-hand sides");
  }
  node.Set(0, result);
}

void BandedSolveGradient(Gradient& g) {
  const bool lower = g.Bool("lower");
  const bool adjoint = g.Bool("adjoint");
  const Value sides =
      Apply("BandedTriangularSolve", {g.x(0), g.dy()}, {{"lower", lower}, {"adjoint", !adjoint}});
  if (g.wants(1)) g.Set(1, UnbroadcastBatch(sides, g.x(1), g.x(0)));
  if (!g.wants(0)) return;
  const Value whole = adjoint ? TimesAdjoint(g.y(), sides) : TimesAdjoint(sides, g.y());
  const Value count = RowCount(g.x(0));
  const Value zero = Index(count, 0);
  const Value range = lower ? Pack({1 - count, zero}) : Pack({zero, count - 1});
  const Value bands =
      Apply("MatrixDiagPartV3", {whole, range, Scalar(whole, 0)}, {{"align", "LEFT_RIGHT"}});
  // A single band comes without its axis.
  const Value batch = Subvector(ShapeOf(whole), zero, Index(count, -2));
  const Value shape = Concat({batch, Pack({count, RowCount(whole)})}, zero);
  g.Set(0, UnbroadcastBatch(-Reshape(bands, shape), g.x(0), g.x(1)));
}

Value OneRow(Value x, int row) { return RowRange(x, Index(x, row), Index(x, row + 1)); }

// The diagonals of the adjoint, from above to below. The elements that are rolled around are those
// that lie outside the matrix.
std::vector<Value> AdjointDiagonals(Value above, Value main, Value below) {
  const auto roll = [](Value x, int shift) {
    return Apply("Roll", {x, Index(x, shift), Index(x, -1)});
  };
  return {Conj(roll(below, -1)), Conj(main), Conj(roll(above, 1))};
}

// The three middle diagonals of x y', from above to below, each as a matrix of one row.
std::vector<Value> DiagonalsOfProduct(Value x, Value y) {
  const auto dot_rows = [&](std::vector<Value> pieces) {
    return ExpandDims(Sum(x * Conj(Concat(std::move(pieces), Index(x, -2))), {-1}), -2);
  };
  const Value zeros = ZerosLike(OneRow(y, 0));
  return {dot_rows({RowRange(y, Index(y, 1), RowCount(y)), zeros}),
          ExpandDims(Sum(x * Conj(y), {-1}), -2),
          dot_rows({zeros, RowRange(y, Index(y, 0), Index(y, -1))})};
}

void TridiagonalSolveGradient(Gradient& g) {
  const Value rows = Index(g.x(), -2);
  const Value adjoint =
      Concat(AdjointDiagonals(OneRow(g.x(), 0), OneRow(g.x(), 1), OneRow(g.x(), 2)), rows);
  const Value sides = Apply("TridiagonalSolve", {adjoint, g.dy()},
                            g.Copy({"partial_pivoting", "perturb_singular"}));
  g.Set(1, sides);
  if (g.wants(0)) g.Set(0, -Concat(DiagonalsOfProduct(sides, g.y()), rows));
}

void TridiagonalProductGradient(Gradient& g) {
  const std::vector<Value> diagonals = DiagonalsOfProduct(g.dy(), g.x(3));
  for (int i = 0; i < 3; ++i) g.Set(i, diagonals[i]);
  std::vector<Value> inputs = AdjointDiagonals(g.x(0), g.x(1), g.x(2));
  inputs.push_back(g.dy());
  g.Set(3, Apply("TridiagonalMatMul", inputs, {}));
}

}  // namespace

void RegisterLinearAlgebraBanded(od::Plugin& plugin) {
  plugin.Op(
      "BandedTriangularSolve(matrix: T, rhs: T) -> (output: T) {lower: bool = true; "
      "adjoint: bool = false; T: type in [half,float,double,complex]}",
      {"MatrixTriangularSolve for triangles that are given by their bands.", BandedSolveShape,
       BandedSolveGradient});
  plugin.Op(
      "TridiagonalSolve(diagonals: T, rhs: T) -> (output: T) {partial_pivoting: bool = true; "
      "perturb_singular: bool = false; T: type in [float,double,complex]}",
      {"Solves systems of three diagonals. A singular one gives NaN.", TridiagonalShape<3>,
       TridiagonalSolveGradient});
  plugin.Op(
      "TridiagonalMatMul(superdiag: T, maindiag: T, subdiag: T, rhs: T) -> (output: T) "
      "{T: type in [float,double,complex]}",
      {"The product of a matrix of three diagonals and another.", TridiagonalShape<1>,
       TridiagonalProductGradient});
}

}  // namespace std_ops
