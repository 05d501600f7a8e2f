#include "matrices.h"

namespace std_ops {
namespace {

Value BatchProduct(Value x, Value y, bool adjoint_x, bool adjoint_y) {
  return Apply("BatchMatMulV2", {x, y}, {{"adj_x", adjoint_x}, {"adj_y", adjoint_y}});
}

Value SizeFromBack(Value x, int place) { return Apply("Gather", {ShapeOf(x), RankOf(x) - place}); }

// x[..., begin:end, :] if `axis` is 0, and x[..., :, begin:end] if it is 1.
Value MatrixRange(Value x, int axis, Value begin, Value end) {
  const auto bounds = [&](Value bound) {
    std::vector<Value> all(3, Index(x, 0));
    all[1 + axis] = bound;
    return Pack(all);
  };
  const int other_axis = axis == 0 ? 0b100 : 0b010;
  return Apply("StridedSlice", {x, bounds(begin), bounds(end), Indices(x, {1, 1, 1})},
               {{"ellipsis_mask", 1}, {"begin_mask", other_axis}, {"end_mask", other_axis}});
}

}  // namespace

MatricesShape::MatricesShape(const Shape& shape, std::string_view what) {
  if (!WithRankAtLeast(shape, 2, what).has_rank()) return;
  batch = Part(shape, 0, shape.rank() - 2);
  rows = shape.dim(shape.rank() - 2);
  columns = shape.dim(shape.rank() - 1);
}

void SquareMatricesShape(Inference& node) {
  const MatricesShape matrices(node.shape(0), "the matrix");
  node.Set(0, matrices.With({matrices.Side(), matrices.Side()}));
}

Value Times(Value x, Value y) { return BatchProduct(x, y, false, false); }
Value AdjointTimes(Value x, Value y) { return BatchProduct(x, y, true, false); }
Value TimesAdjoint(Value x, Value y) { return BatchProduct(x, y, false, true); }

Value Adjoint(Value x) {
  const Value rank = RankOf(x);
  const Value order = Concat({Iota(rank - 2), Pack({rank - 1, rank - 2})}, Index(x, 0));
  return Conj(Apply("Transpose", {x, order}));
}

Value RowCount(Value x) { return SizeFromBack(x, 2); }
Value ColumnCount(Value x) { return SizeFromBack(x, 1); }
Value RowRange(Value x, Value begin, Value end) { return MatrixRange(x, 0, begin, end); }
Value ColumnRange(Value x, Value begin, Value end) { return MatrixRange(x, 1, begin, end); }

Value DiagonalOf(Value x) { return Apply("MatrixDiagPart", {x}); }
Value DiagonalMatrix(Value diagonal) { return Apply("MatrixDiag", {diagonal}); }
Value WithDiagonal(Value x, Value diagonal) { return Apply("MatrixSetDiag", {x, diagonal}); }

Value Triangle(Value x, bool lower) {
  const Value all = Index(x, -1, OD_INT64);
  const Value none = Index(x, 0, OD_INT64);
  return Apply("MatrixBandPart", {x, lower ? all : none, lower ? none : all});
}

Value LowerHalf(Value x) { return WithDiagonal(Triangle(x, true), DiagonalOf(x) * 0.5); }

Value SolveTriangle(Value triangle, Value sides, bool lower, bool adjoint) {
  return Apply("MatrixTriangularSolve", {triangle, sides},
               {{"lower", lower}, {"adjoint", adjoint}});
}

Value InverseGaps(Value values) {
  constexpr double kSmallestSquare = 1e-20;
  const Value gaps = ExpandDims(values, -2) - ExpandDims(values, -1);
  return Apply("DivNoNan", {gaps, Square(gaps) + kSmallestSquare});
}

}  // namespace std_ops
