// What the files of ops/linear_algebra share. Matrices are the last two axes of a tensor.
#pragma once

#include "expressions.h"

namespace std_ops {

// The static shape of a batch of matrices, in parts.
struct MatricesShape {
  // `what` names the argument for the message.
  MatricesShape(const Shape& shape, std::string_view what);

  // The batch, followed by these sizes.
  Shape With(const Shape& sizes) const { return Join(batch, sizes); }
  // The side of matrices that must be square.
  int64_t Side() const { return MergeSizes(rows, columns, "the matrix's rows and columns"); }
  // The smaller of the two sizes.
  int64_t Smaller() const { return std::min(rows, columns); }  // kUnknown is below all sizes

  Shape batch;
  int64_t rows = kUnknown;
  int64_t columns = kUnknown;
};

// The output is shaped like input 0, whose matrices must be square.
void SquareMatricesShape(Inference& node);

// The products x y, x' y and x y', where the prime is the adjoint.
Value Times(Value x, Value y);
Value AdjointTimes(Value x, Value y);
Value TimesAdjoint(Value x, Value y);
Value Adjoint(Value x);

Value RowCount(Value x);
Value ColumnCount(Value x);
// Rows or columns [begin, end). The bounds are int32 scalars, and count from the back if negative.
Value RowRange(Value x, Value begin, Value end);
Value ColumnRange(Value x, Value begin, Value end);

Value DiagonalOf(Value x);
Value DiagonalMatrix(Value diagonal);
Value WithDiagonal(Value x, Value diagonal);
// Zeros outside the lower or the upper triangle.
Value Triangle(Value x, bool lower);
// The lower triangle, with its diagonal halved.
Value LowerHalf(Value x);
// The inverse of a triangle, or of its adjoint, times `sides`.
Value SolveTriangle(Value triangle, Value sides, bool lower, bool adjoint);
// Element (i, j) is 1 / (values[j] - values[i]), or 0 where those are all but equal.
Value InverseGaps(Value values);

}  // namespace std_ops
