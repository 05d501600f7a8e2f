// Matrix products, single and batched.
#include "common/broadcast.h"
#include "drivers/cancellable.h"
#include "drivers/gemm.h"
#include "drivers/wide.h"
#include "families.h"

namespace portable {
namespace {

constexpr auto kExactTypes = od::Types<int32_t, int64_t>{} + od::kComplex;

// A task computes a block of the result of at most this size.
constexpr int64_t kBlockRows = 128;
constexpr int64_t kBlockColumns = 64;

// An input, as the matrices that are multiplied.
struct Factor {
  Factor(od::Tensor input, bool transpose)
      : tensor(input),
        transposed(transpose),
        batch(input.dims().first(input.rank() - 2)),
        rows(input.dim(input.rank() - (transpose ? 1 : 2))),
        columns(input.dim(input.rank() - (transpose ? 2 : 1))) {}

  template <class T>
  Matrix<T> At(const std::byte* elements, int64_t index) const {
    const T* first = reinterpret_cast<const T*>(elements) + index * rows * columns;
    return transposed ? Matrix<T>{first, rows}.Transposed() : Matrix<T>{first, columns};
  }

  od::Tensor tensor;
  bool transposed;
  od::Dims batch;
  int64_t rows;
  int64_t columns;
};

class MatMul {
 public:
  explicit MatMul(const od::Node& node)
      : batched_(node.op() != "MatMul"),
        broadcasts_(node.op() != "BatchMatMul"),
        transpose_a_(node.Bool(batched_ ? "adj_x" : "transpose_a")),
        transpose_b_(node.Bool(batched_ ? "adj_y" : "transpose_b")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor y) const {
    for (const od::Tensor input : {x, y}) {
      batched_ ? RequireMinRank(input, 2, "each input") : input.RequireRank(2, "each input");
    }
    const Factor a(x, transpose_a_);
    const Factor b(y, transpose_b_);
    od::Require(a.columns == b.rows, "the inner sizes of shapes ", x.dims(), " and ", y.dims(),
                " differ: ", a.columns, " and ", b.rows);
    od::Require(broadcasts_ || od::SameDims(a.batch, b.batch), "the batch sizes ", a.batch, " and ",
                b.batch, " differ; BatchMatMulV2 broadcasts them");
    const common::Broadcast<2> batches({a.batch, b.batch});
    od::DimVector dims(batches.result());
    dims.append(std::array{a.rows, b.columns});
    const od::MutableTensor output = call.Output(0, dims);
    if (output.size() == 0) return;

    const std::byte* left = Prepare(call, a);
    const std::byte* right = Prepare(call, b);
    const WideResult product(call, output);
    const int64_t across = CeilDiv(b.columns, kBlockColumns);
    const int64_t blocks = CeilDiv(a.rows, kBlockRows) * across;
    const auto multiply = [&](int64_t batch, const std::array<int64_t, 2>& sources, int64_t block) {
      const int64_t row = block / across * kBlockRows;
      const int64_t column = block % across * kBlockColumns;
      const GemmSize size{std::min(kBlockRows, a.rows - row),
                          std::min(kBlockColumns, b.columns - column), a.columns};
      Dispatch(WideDType(x.dtype()), kWideFloats + kExactTypes, [&]<class T>() {
        Gemm(size, a.At<T>(left, sources[0]).From(row, 0),
             b.At<T>(right, sources[1]).From(0, column),
             product.data<T>() + (batch * a.rows + row) * b.columns + column, b.columns);
      });
    };
    const int64_t cost = a.rows * b.columns / blocks * a.columns / 4;
    CancellableFor(call, batches.count() * blocks, Grain(cost), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        batches.ForEachRow(task / blocks, task / blocks + 1,
                           [&](int64_t batch, const auto& sources, int64_t /*one*/) {
                             multiply(batch, sources, task % blocks);
                           });
      }
    });
    product.Finish();
  }

 private:
  // The elements in their wide dtype. The batched ops conjugate what they transpose.
  const std::byte* Prepare(od::Call& call, const Factor& factor) const {
    const od::Tensor x = factor.tensor;
    const bool is_complex = x.dtype() == OD_COMPLEX64 || x.dtype() == OD_COMPLEX128;
    if (!is_complex || !batched_ || !factor.transposed) return Widen(call, x);
    std::byte* copy = call.Scratch<std::byte>(x.byte_size()).data();
    Dispatch(x.dtype(), od::kComplex, [&]<class T>() {
      std::transform(Elements<T>(x), Elements<T>(x) + x.size(), reinterpret_cast<T*>(copy),
                     [](T z) { return std::conj(z); });
    });
    return copy;
  }

  bool batched_;
  bool broadcasts_;
  bool transpose_a_;
  bool transpose_b_;
};

}  // namespace

void RegisterMatMul(od::Plugin& plugin) {
  for (const char* op : {"MatMul", "BatchMatMul", "BatchMatMulV2"}) {
    plugin.Kernel<MatMul>(op, {od::Where("T", od::kFloats + kExactTypes)});
  }
  // This op may mix dtypes, which no kernel here does.
  []<class... Ts>(od::Plugin& target, od::Types<Ts...> /*types*/) {
    (target.Kernel<MatMul>("BatchMatMulV3",
                           {od::Where<Ts>("Ta"), od::Where<Ts>("Tb"), od::Where<Ts>("Tout")}),
     ...);
  }(plugin, od::kFloats + kExactTypes);
}

}  // namespace portable
