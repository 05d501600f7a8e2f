// Determinants, inverses and solutions, for batches of square matrices.
#include "definitions.h"

namespace std_ops {
namespace {

Shape SquareMatrices(const Shape& shape) {
  if (!WithRankAtLeast(shape, 2, "the matrix").has_rank()) return shape;
  const int rows = shape.rank() - 2;
  const int64_t size =
      MergeSizes(shape.dims()[rows], shape.dims()[rows + 1], "the matrix's rows and columns");
  return Replace(Replace(shape, rows, size), rows + 1, size);
}

void InverseShape(Inference& node) { node.Set(0, SquareMatrices(node.shape(0))); }

void DeterminantShape(Inference& node) {
  const Shape matrices = SquareMatrices(node.shape(0));
  if (matrices.has_rank()) node.Set(0, Part(matrices, 0, matrices.rank() - 2));
}

void SolveShape(Inference& node) {
  const Shape matrices = SquareMatrices(node.shape(0));
  const Shape sides = WithRankAtLeast(node.shape(1), 2, "the right-hand side");
  if (!matrices.has_rank()) return node.Set(0, sides);
  node.Set(0, Merge(Replace(matrices, matrices.rank() - 1, kUnknown), sides,
                    "the matrices and the right-hand sides"));
}

Value Product(Value x, Value y, bool adjoint_x, bool adjoint_y) {
  return Apply("BatchMatMulV2", {x, y}, {{"adj_x", adjoint_x}, {"adj_y", adjoint_y}});
}

void DeterminantGradient(Gradient& g) {
  const Value scale = ExpandDims(ExpandDims(g.dy() * Conj(g.y()), -1), -1);
  g.Set(0, scale * Apply("MatrixInverse", {g.x(0)}, {{"adjoint", true}}));
}

void InverseGradient(Gradient& g) {
  const bool adjoint = g.Bool("adjoint");
  g.Set(0, -Product(g.y(), Product(g.dy(), g.y(), adjoint, !adjoint), !adjoint, false));
}

void SolveGradient(Gradient& g) {
  const bool adjoint = g.Bool("adjoint");
  const Value sides = Apply("MatrixSolve", {g.x(0), g.dy()}, {{"adjoint", !adjoint}});
  g.Set(1, sides);
  if (!g.wants(0)) return;
  g.Set(0, adjoint ? -Product(g.y(), sides, false, true) : -Product(sides, g.y(), false, true));
}

}  // namespace

void RegisterLinearAlgebraSolvers(od::Plugin& plugin) {
  plugin.Op(
      "MatrixDeterminant(input: T) -> (output: T) {T: type in "
      "[half,float,double,complex64,complex128]}",
      {"The determinant of each square matrix.", DeterminantShape, DeterminantGradient});
  plugin.Op(
      "MatrixInverse(input: T) -> (output: T) {adjoint: bool = false; T: type in "
      "[double,float,half,complex64,complex128]}",
      {"The inverse of each square matrix, or of its adjoint.", InverseShape, InverseGradient});
  plugin.Op(
      "MatrixSolve(matrix: T, rhs: T) -> (output: T) {adjoint: bool = false; T: type in "
      "[double,float,half,complex64,complex128]}",
      {"Solves each square system, or its adjoint, for several right-hand sides.", SolveShape,
       SolveGradient});
}

}  // namespace std_ops
