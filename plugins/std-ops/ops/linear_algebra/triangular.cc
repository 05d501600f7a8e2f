// Triangular systems, and the decompositions into triangles: Cholesky's and LU.
#include "definitions.h"
#include "matrices.h"

namespace std_ops {
namespace {

void TriangularSolveShape(Inference& node) {
  const MatricesShape matrices(node.shape(0), "the matrix");
  const MatricesShape sides(node.shape(1), "the right-hand side");
  const int64_t rows = MergeSizes(matrices.Side(), sides.rows, "the rows of the two inputs");
  node.Set(0, Join(Broadcast(matrices.batch, sides.batch), {rows, sides.columns}));
}

void LuShapes(Inference& node) {
  SquareMatricesShape(node);
  const MatricesShape matrices(node.shape(0), "the matrix");
  node.Set(1, matrices.With({matrices.Side()}));
}

void TriangularSolveGradient(Gradient& g) {
  const bool lower = g.Bool("lower");
  const bool adjoint = g.Bool("adjoint");
  const Value sides = SolveTriangle(g.x(0), g.dy(), lower, !adjoint);
  if (g.wants(1)) g.Set(1, UnbroadcastBatch(sides, g.x(1), g.x(0)));
  if (!g.wants(0)) return;
  const Value whole = adjoint ? TimesAdjoint(g.y(), sides) : TimesAdjoint(sides, g.y());
  g.Set(0, UnbroadcastBatch(-Triangle(whole, lower), g.x(0), g.x(1)));
}

// As in Murray, "Differentiation of the Cholesky decomposition" (2016). Like TensorFlow, it takes
// the input to be self-adjoint, and shares the gradient between both triangles.
void CholeskyGradient(Gradient& g) {
  const auto solve = [&](Value sides) {
    return SolveTriangle(g.y(), sides, /*lower=*/true, /*adjoint=*/true);
  };
  const Value half = solve(Adjoint(solve(LowerHalf(AdjointTimes(g.y(), g.dy())))));
  g.Set(0, (half + Adjoint(half)) * 0.5);
}

}  // namespace

void RegisterLinearAlgebraTriangular(od::Plugin& plugin) {
  plugin.Op(
      "MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T) {lower: bool = true; "
      "adjoint: bool = false; T: type in [floats,complex]}",
      {"Solves each triangular system, or its adjoint. The batches broadcast.",
       TriangularSolveShape, TriangularSolveGradient});
  plugin.Op("Cholesky(input: T) -> (output: T) {T: type in [half,float,double,complex]}",
            {"The lower triangle L for which L L' is the matrix, or NaN if there is none.",
             SquareMatricesShape, CholeskyGradient});
  plugin.Op("CholeskyGrad(l: T, grad: T) -> (output: T) {T: type in [half,float,double]}",
            {"The gradient of Cholesky, from its output.", SquareMatricesShape});
  plugin.Op(
      "Lu(input: T) -> (lu: T, p: output_idx_type) {T: type in [half,float,double,complex]; "
      "output_idx_type: type in [int32,int64] = int32}",
      {"The two triangles whose product is the rows p of the matrix.", LuShapes});
}

}  // namespace std_ops
