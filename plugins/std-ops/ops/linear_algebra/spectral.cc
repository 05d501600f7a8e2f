// Eigenvalues, and the functions of a matrix.
#include "definitions.h"
#include "matrices.h"

namespace std_ops {
namespace {

void EigenShapes(Inference& node) {
  const MatricesShape a(node.shape(0), "the matrix");
  node.Set(0, a.With({a.Side()}));
  node.Set(1, node.Bool("compute_v") ? a.With({a.Side(), a.Side()}) : Shape{0});
}

// The node's eigenvectors, which are computed anew if it has none.
Value Eigenvectors(const Gradient& g) {
  if (g.Bool("compute_v")) return g.y(1);
  return Apply(std::string(g.op()).c_str(), {g.x()}, g.Copy({"Tout"})).output(1);
}

// The op reads only the lower triangle, which therefore gets the gradient of both.
void SelfAdjointEigGradient(Gradient& g) {
  const Value v = Eigenvectors(g);
  Value middle = DiagonalMatrix(g.dy(0));
  if (g.Bool("compute_v")) middle = middle + InverseGaps(g.y(0)) * AdjointTimes(v, g.dy(1));
  const Value whole = Times(v, TimesAdjoint(middle, v));
  g.Set(0, LowerHalf(whole + Adjoint(whole)));
}

// As in Boeddeker and others, "On the computation of complex-valued gradients" (2017). The vectors
// keep their length, so the part of the gradient that would stretch them is taken out.
void EigGradient(Gradient& g) {
  const Value v = Eigenvectors(g);
  Value middle = DiagonalMatrix(g.dy(0));
  if (g.Bool("compute_v")) {
    const Value overlap = AdjointTimes(v, g.dy(1));
    const Value stretch = (DiagonalOf(overlap) + Conj(DiagonalOf(overlap))) * 0.5;
    const Value turning = overlap - AdjointTimes(v, v) * ExpandDims(stretch, -2);
    middle = middle + Conj(InverseGaps(g.y(0))) * turning;
  }
  const Value whole = Apply("MatrixSolve", {v, TimesAdjoint(middle, v)}, {{"adjoint", true}});
  g.Set(0, Cast(whole, g.x().dtype()));
}

// For any function of matrices, f([A E; 0 A]) has the derivative of f at A along E at its top right
// (Higham, "Functions of Matrices", 3.2). The gradient is that derivative at A'.
void MatrixFunctionGradient(Gradient& g) {
  const Value a = Adjoint(g.x());
  const Value columns = Index(a, -1);
  const Value blocks =
      Concat({Concat({a, g.dy()}, columns), Concat({ZerosLike(a), a}, columns)}, Index(a, -2));
  const Value result = Apply(std::string(g.op()).c_str(), {blocks});
  const Value side = RowCount(a);
  g.Set(0, ColumnRange(RowRange(result, Index(a, 0), side), side, side + side));
}

}  // namespace

void RegisterLinearAlgebraSpectral(od::Plugin& plugin) {
  plugin.Op(
      "SelfAdjointEigV2(input: T) -> (e: T, v: T) {compute_v: bool = true; "
      "T: type in [half,float,double,complex]}",
      {"The rising eigenvalues and the eigenvectors of a self-adjoint matrix, from its lower "
       "triangle.",
       EigenShapes, SelfAdjointEigGradient});
  plugin.Op(
      "Eig(input: T) -> (e: Tout, v: Tout) {compute_v: bool = true; "
      "T: type in [float,double,complex]; Tout: type in [complex]}",
      {"The eigenvalues and the right eigenvectors of each matrix.", EigenShapes, EigGradient});
  plugin.Op("MatrixSquareRoot(input: T) -> (output: T) {T: type in [half,float,double,complex]}",
            {"The principal square root of each matrix, or NaN if a real one has none.",
             SquareMatricesShape, MatrixFunctionGradient});
  plugin.Op(
      "MatrixLogarithm(input: T) -> (output: T) {T: type in [complex]}",
      {"The principal logarithm of each matrix, or NaN for a singular one.", SquareMatricesShape});
}

}  // namespace std_ops
