#include "drivers/product.h"

#include "drivers/cancellable.h"

namespace portable {
namespace {

// A task computes a block of a result of at most this size.
constexpr int64_t kBlockRows = 128;
constexpr int64_t kBlockColumns = 64;

template <class T>
Matrix<T> At(Factors factors, int64_t index, int64_t rows, int64_t columns) {
  if (factors.picks != nullptr) index = factors.picks[index];
  const T* first = static_cast<const T*>(factors.elements) + index * rows * columns;
  return factors.transposed ? Matrix<T>{first, rows}.Transposed() : Matrix<T>{first, columns};
}

}  // namespace

void MultiplyBatch(od::Call& call, od_dtype dtype, int64_t count, GemmSize size, Factors a,
                   Factors b, void* c) {
  const int64_t across = CeilDiv(size.columns, kBlockColumns);
  const int64_t blocks = CeilDiv(size.rows, kBlockRows) * across;
  if (blocks == 0) return;
  const int64_t cost = size.rows * size.columns / blocks * size.depth / 4;
  CancellableFor(call, count * blocks, Grain(cost), [&](int64_t begin, int64_t end) {
    Dispatch(dtype, od::Types<float, double, int32_t, int64_t>{} + od::kComplex, [&]<class T>() {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t index = task / blocks;
        const int64_t row = task % blocks / across * kBlockRows;
        const int64_t column = task % across * kBlockColumns;
        Gemm<T>({std::min(kBlockRows, size.rows - row),
                 std::min(kBlockColumns, size.columns - column), size.depth},
                At<T>(a, index, size.rows, size.depth).From(row, 0),
                At<T>(b, index, size.depth, size.columns).From(0, column),
                static_cast<T*>(c) + (index * size.rows + row) * size.columns + column,
                size.columns);
      }
    });
  });
}

}  // namespace portable
