// Determinants, inverses and solutions, for batches of square matrices.
#include "definitions.h"
#include "matrices.h"

namespace std_ops {
namespace {

void DeterminantShape(Inference& node) {
  const MatricesShape matrices(node.shape(0), "the matrix");
  matrices.Side();
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, matrices.batch);
}

void SolveShape(Inference& node) {
  const MatricesShape matrices(node.shape(0), "the matrix");
  const Shape sides = WithRankAtLeast(node.shape(1), 2, "the right-hand side");
  node.Set(0, Merge(matrices.With({matrices.Side(), kUnknown}), sides,
                    "the matrices and the right-hand sides"));
}

void DeterminantGradient(Gradient& g) {
  const Value scale = ExpandDims(ExpandDims(g.dy() * Conj(g.y()), -1), -1);
  g.Set(0, scale * Apply("MatrixInverse", {g.x(0)}, {{"adjoint", true}}));
}

void LogDeterminantGradient(Gradient& g) {
  const Value scale = ExpandDims(ExpandDims(g.dy(1), -1), -1);
  g.Set(0, scale * Apply("MatrixInverse", {g.x(0)}, {{"adjoint", true}}));
}

void InverseGradient(Gradient& g) {
  if (g.Bool("adjoint")) return g.Set(0, -Times(g.y(), AdjointTimes(g.dy(), g.y())));
  g.Set(0, -AdjointTimes(g.y(), TimesAdjoint(g.dy(), g.y())));
}

void SolveGradient(Gradient& g) {
  const bool adjoint = g.Bool("adjoint");
  const Value sides = Apply("MatrixSolve", {g.x(0), g.dy()}, {{"adjoint", !adjoint}});
  g.Set(1, sides);
  if (!g.wants(0)) return;
  g.Set(0, adjoint ? -TimesAdjoint(g.y(), sides) : -TimesAdjoint(sides, g.y()));
}

}  // namespace

void RegisterLinearAlgebraSolvers(od::Plugin& plugin) {
  plugin.Op(
      "MatrixDeterminant(input: T) -> (output: T) {T: type in "
      "[half,float,double,complex64,complex128]}",
      {"The determinant of each square matrix.", DeterminantShape, DeterminantGradient});
  plugin.Op(
      "LogMatrixDeterminant(input: T) -> (sign: T, log_abs_determinant: T) {T: type in "
      "[half,float,double,complex]}",
      {"The sign of each determinant, and the logarithm of its magnitude.", DeterminantShape,
       LogDeterminantGradient});
  plugin.Op(
      "MatrixInverse(input: T) -> (output: T) {adjoint: bool = false; T: type in "
      "[double,float,half,complex64,complex128]}",
      {"The inverse of each square matrix, or of its adjoint.", SquareMatricesShape,
       InverseGradient});
  plugin.Op(
      "MatrixSolve(matrix: T, rhs: T) -> (output: T) {adjoint: bool = false; T: type in "
      "[double,float,half,complex64,complex128]}",
      {"Solves each square system, or its adjoint, for several right-hand sides.", SolveShape,
       SolveGradient});
}

}  // namespace std_ops
