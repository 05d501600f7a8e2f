// Determinants, inverses and solutions, by elimination with row pivoting in double precision.
#include "drivers/wide.h"

namespace portable {
namespace {

using Complex = std::complex<double>;

// Solves a x = b in place, for `a` of n by n and `b` of n by k, and sets the determinant. False if
// `a` is singular.
template <class T>
bool Eliminate(od::Call& call, T* a, T* b, int64_t n, int64_t k, T& determinant) {
  const auto subtract = [](T* row, const T* other, T factor, int64_t size) {
    for (int64_t j = 0; j < size; ++j) row[j] -= factor * other[j];
  };
  const bool is_large = n * (n + k) > kChunkCost;
  determinant = 1;
  for (int64_t i = 0; i < n; ++i) {
    if (is_large) call.CheckCancelled();
    int64_t pivot = i;
    for (int64_t row = i + 1; row < n; ++row) {
      if (std::abs(a[row * n + i]) > std::abs(a[pivot * n + i])) pivot = row;
    }
    if (pivot != i) {
      std::swap_ranges(a + i * n, a + (i + 1) * n, a + pivot * n);
      std::swap_ranges(b + i * k, b + (i + 1) * k, b + pivot * k);
      determinant = -determinant;
    }
    determinant *= a[i * n + i];
    if (a[i * n + i] == T{}) return false;
    for (int64_t row = i + 1; row < n; ++row) {
      const T factor = a[row * n + i] / a[i * n + i];
      subtract(a + row * n + i, a + i * n + i, factor, n - i);
      subtract(b + row * k, b + i * k, factor, k);
    }
  }
  for (int64_t i = n - 1; i >= 0; --i) {
    if (is_large) call.CheckCancelled();
    for (int64_t j = 0; j < k; ++j) b[i * k + j] /= a[i * n + i];
    for (int64_t row = 0; row < i; ++row) subtract(b + row * k, b + i * k, a[row * n + i], k);
  }
  return true;
}

template <class T>
void MakeAdjoint(T* a, int64_t n) {
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < i; ++j) std::swap(a[i * n + j], a[j * n + i]);
  }
  if constexpr (std::is_same_v<T, Complex>) {
    for (T& element : std::span(a, n * n)) element = std::conj(element);
  }
}

enum class Wanted : uint8_t { kDeterminant, kInverse, kSolution };

class LinearSystem {
 public:
  explicit LinearSystem(const od::Node& node)
      : wanted_(node.op() == "MatrixDeterminant" ? Wanted::kDeterminant
                : node.op() == "MatrixInverse"   ? Wanted::kInverse
                                                 : Wanted::kSolution),
        adjoint_(wanted_ != Wanted::kDeterminant && node.Bool("adjoint")) {}

  void operator()(od::Call& call, od::Tensor matrices) const {
    const int rank = matrices.rank();
    od::Require(rank >= 2 && matrices.dim(rank - 1) == matrices.dim(rank - 2),
                "the matrices must be square, but have shape ", matrices.dims());
    const od::Tensor sides = call.input(call.input_count() - 1);
    od::Require(sides.rank() == rank &&
                    od::SameDims(sides.dims().first(rank - 1), matrices.dims().first(rank - 1)),
                "right-hand sides of shape ", sides.dims(), " do not fit matrices of shape ",
                matrices.dims());
    const od::MutableTensor output =
        call.Output(0, sides.dims().first(wanted_ == Wanted::kDeterminant ? rank - 2 : rank));
    if (output.size() == 0) return;
    if (output.dtype() == OD_COMPLEX64 || output.dtype() == OD_COMPLEX128) {
      return Run<Complex>(call, OD_COMPLEX128, matrices, sides, output);
    }
    Run<double>(call, OD_FLOAT64, matrices, sides, output);
  }

 private:
  template <class T>
  void Run(od::Call& call, od_dtype dtype, od::Tensor matrices, od::Tensor sides,
           od::MutableTensor output) const {
    const int last = matrices.rank() - 1;
    const int64_t n = matrices.dim(last);
    const int64_t k = wanted_ == Wanted::kDeterminant ? 0 : sides.dim(last);
    T* a = call.Scratch<T>(matrices.size()).data();
    T* result = call.Scratch<T>(output.size()).data();
    Convert(call, matrices.dtype(), matrices.bytes(), dtype, a, matrices.size());
    if (wanted_ == Wanted::kSolution) {
      Convert(call, sides.dtype(), sides.bytes(), dtype, result, sides.size());
    }
    for (int64_t i = 0, count = od::Product(matrices.dims().first(last - 1)); i < count; ++i) {
      T* b = result + i * n * k;
      if (wanted_ == Wanted::kInverse) {
        for (int64_t j = 0; j < n * n; ++j) b[j] = j % (n + 1) == 0 ? 1 : 0;
      }
      if (adjoint_) MakeAdjoint(a + i * n * n, n);
      T determinant{};
      const bool is_regular = Eliminate(call, a + i * n * n, b, n, k, determinant);
      if (wanted_ == Wanted::kDeterminant) {
        result[i] = determinant;
      } else {
        od::Require(is_regular, "matrix ", i, " is not invertible");
      }
    }
    Convert(call, dtype, result, output.dtype(), output.mutable_bytes(), output.size());
  }

  Wanted wanted_;
  bool adjoint_;
};

}  // namespace

void RegisterLinearAlgebraSolvers(od::Plugin& plugin) {
  for (const char* op : {"MatrixDeterminant", "MatrixInverse", "MatrixSolve"}) {
    plugin.Kernel<LinearSystem>(op);
  }
}

}  // namespace portable
