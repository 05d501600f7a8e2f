// Decompositions with orthogonal factors, QR and the singular values, and least squares.
#include "definitions.h"
#include "matrices.h"

namespace std_ops {
namespace {

void QrShapes(Inference& node) {
  const MatricesShape a(node.shape(0), "the matrix");
  const int64_t inner = node.Bool("full_matrices") ? a.rows : a.Smaller();
  node.Set(0, a.With({a.rows, inner}));
  node.Set(1, a.With({inner, a.columns}));
}

void SvdShapes(Inference& node) {
  const MatricesShape a(node.shape(0), "the matrix");
  const auto vectors = [&](int64_t side) {
    if (!node.Bool("compute_uv")) return Shape{0};
    return a.With({side, node.Bool("full_matrices") ? side : a.Smaller()});
  };
  node.Set(0, a.With({a.Smaller()}));
  node.Set(1, vectors(a.rows));
  node.Set(2, vectors(a.columns));
}

void LeastSquaresShape(Inference& node) {
  const MatricesShape a(node.shape(0), "the matrix");
  const MatricesShape sides(node.shape(1), "the right-hand side");
  RequireScalar(node.shape(2), "l2_regularizer");
  MergeSizes(a.rows, sides.rows, "the rows of the two inputs");
  node.Set(0, Join(Merge(a.batch, sides.batch, "the batches"), {a.columns, sides.columns}));
}

// The first columns of each matrix, and the others.
struct SplitColumns {
  SplitColumns(Value x, Value count)
      : first(ColumnRange(x, Index(x, 0), count)), rest(ColumnRange(x, count, ColumnCount(x))) {}

  Value first;
  Value rest;
};

// As in Roberts and Roberts, "QR and LQ decomposition matrix backpropagation algorithms" (2020).
// Only a wide matrix has columns beyond those that decide Q. The full Q of a tall matrix is not
// unique and has no gradient: its R is not square, which the solver refuses.
void QrGradient(Gradient& g) {
  const Value q = g.y(0);
  const Value inner = ColumnCount(q);
  const SplitColumns dr(g.dy(1), inner);
  const Value r = SplitColumns(g.y(1), inner).first;
  const Value dq = g.dy(0) + TimesAdjoint(SplitColumns(g.x(), inner).rest, dr.rest);
  const Value half = LowerHalf(TimesAdjoint(r, dr.first) - AdjointTimes(dq, q));
  const Value numerator = dq + Times(q, half + Adjoint(half));
  const Value first =
      Adjoint(SolveTriangle(r, Adjoint(numerator), /*lower=*/false, /*adjoint=*/false));
  g.Set(0, Concat({first, Times(q, dr.rest)}, Index(q, -1)));
}

// The singular vectors of one side, and the two parts of their gradient.
struct SingularSide {
  SingularSide(Value all, Value d_all, Value s) {
    const Value rank = ColumnCount(ExpandDims(s, -2));
    const SplitColumns y(all, rank);
    const SplitColumns dy(d_all, rank);
    vectors = y.first;
    const Value overlap = AdjointTimes(vectors, dy.first);
    turning = overlap - Adjoint(overlap);
    const Value away = dy.first - Times(vectors, overlap);
    const Value from_rest = Times(y.rest, AdjointTimes(dy.rest, vectors));
    leaving = Apply("DivNoNan", {away - from_rest, ExpandDims(s, -2)});
  }

  Value vectors;  // those that have a singular value
  Value turning;  // within their span
  Value leaving;  // out of their span, over the singular values
};

// As in Townsend, "Differentiating the singular value decomposition" (2016), with the term for the
// phase of complex vectors from Wan and Zhang (2019).
void SvdGradient(Gradient& g) {
  Value ds = g.dy(0);
  if (IsComplex(ds.dtype())) ds = (ds + Conj(ds)) * 0.5;  // the singular values are always real
  if (!g.Bool("compute_uv")) {
    const Value svd = Apply("Svd", {g.x()});
    return g.Set(0, TimesAdjoint(svd.output(1) * ExpandDims(ds, -2), svd.output(2)));
  }
  const Value s = g.y(0);
  const SingularSide u(g.y(1), g.dy(1), s);
  const SingularSide v(g.y(2), g.dy(2), s);
  const Value mixing =
      InverseGaps(Square(s)) * (u.turning * ExpandDims(s, -2) + ExpandDims(s, -1) * v.turning);
  Value diagonal = ds;
  if (IsComplex(s.dtype())) diagonal = ds - Apply("DivNoNan", {DiagonalOf(v.turning), s * 2});
  const Value left = Times(u.vectors, WithDiagonal(mixing, diagonal)) + u.leaving;
  g.Set(0, TimesAdjoint(left, v.vectors) + TimesAdjoint(u.vectors, v.leaving));
}

// The gradient by A is -db x' and a term that needs the smaller Gramian: A'A for a tall matrix, and
// A A' for a wide one. Only a run tells which, so both are built, and the other is cut to nothing.
void LeastSquaresGradient(Gradient& g) {
  const Value a = g.x(0);
  const Value b = g.x(1);
  const Value db = Apply("MatrixSolveLs", {Adjoint(a), g.dy(), g.x(2)}, g.Copy({"fast"}));
  g.Set(1, db);
  if (!g.wants(0)) return;

  const Value ridge = g.Bool("fast") ? Cast(g.x(2), a.dtype()) : Scalar(a, 0);
  const Value zero = Index(a, 0);
  // (m m' + ridge)^-1 sides, for the first `rows` rows of both.
  const auto solve = [&](Value m, Value sides, Value rows) {
    const Value kept = RowRange(m, zero, rows);
    const Value gramian = TimesAdjoint(kept, kept);
    return Apply("MatrixSolve",
                 {WithDiagonal(gramian, DiagonalOf(gramian) + ridge), RowRange(sides, zero, rows)});
  };
  const Value is_tall = Apply("GreaterEqual", {RowCount(a), ColumnCount(a)});
  const Value tall = TimesAdjoint(b - Times(a, g.y()),
                                  solve(Adjoint(a), g.dy(), Select(is_tall, ColumnCount(a), zero)));
  const Value wide =
      TimesAdjoint(solve(a, b, Select(is_tall, zero, RowCount(a))), g.dy() - AdjointTimes(a, db));
  const Value flat = Indices(a, {-1});
  const Value either = Concat({Reshape(tall, flat), Reshape(wide, flat)}, zero);
  g.Set(0, ReshapeLike(either, a) - TimesAdjoint(db, g.y()));
}

}  // namespace

void RegisterLinearAlgebraOrthogonal(od::Plugin& plugin) {
  plugin.Op(
      "Qr(input: T) -> (q: T, r: T) {full_matrices: bool = false; "
      "T: type in [half,float,double,complex]}",
      {"Each matrix as orthonormal columns times an upper triangle.", QrShapes, QrGradient});
  plugin.Op(
      "Svd(input: T) -> (s: T, u: T, v: T) {compute_uv: bool = true; full_matrices: bool = false; "
      "T: type in [half,float,double,complex]}",
      {"The singular values of each matrix, largest first, and their vectors.", SvdShapes,
       SvdGradient});
  plugin.Op(
      "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: double) -> (output: T) "
      "{T: type in [half,float,double,complex]; fast: bool = true}",
      {"The least-squares solution of each system, of the least norm.", LeastSquaresShape,
       LeastSquaresGradient});
}

}  // namespace std_ops
