// Determinants, inverses and solutions, by LU decomposition with row pivoting in double precision.
#include <Eigen/Core>

#include "drivers/cancellable.h"
#include "drivers/rows.h"

namespace portable {
namespace {

template <class T>
using MatrixView = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>>;

// Solves A X = B in place, given the n rows of [A B].
//
// This is the blocked algorithm of LAPACK. A narrow panel of A is decomposed column by column. All
// columns to its right then follow by a triangular solve and a matrix product, where Eigen spends
// nearly all the time. Eigen's own PartialPivLU could be neither cancelled nor shared among
// threads.
template <class T>
class Elimination {
 public:
  // With a `call`, it uses the call's threads and heeds its cancelling.
  Elimination(od::Call* call, T* elements, int64_t n, int64_t sides)
      : call_(call), m_(elements, n, n + sides), n_(n) {}

  T determinant() const { return determinant_; }

  // False if A is singular. Otherwise B has become X.
  bool Run() {
    if (n_ <= kLargestTiny) return RunTiny();
    for (int64_t first = 0; first < n_; first += kPanel) {
      const int64_t end = std::min(first + kPanel, n_);
      if (!DecomposePanel(first, end)) return false;
      Substitute<Eigen::UnitLower>({first, end}, {end, n_}, end);
    }
    for (int64_t end = n_; end > 0; end -= kPanel) {
      const int64_t first = std::max<int64_t>(end - kPanel, 0);
      Substitute<Eigen::Upper>({first, end}, {0, first}, n_);
    }
    return true;
  }

 private:
  static constexpr int64_t kPanel = 32;
  static constexpr int64_t kStrip = 64;
  static constexpr int64_t kLargestTiny = 8;

  // Eigen's triangular solves take longer to set up than such a system takes to solve.
  bool RunTiny() {
    if (!DecomposePanel(0, n_)) return false;
    for (int64_t side = n_; side < m_.cols(); ++side) {
      T* x = &m_(0, side);
      for (int64_t i = 0; i < n_; ++i) {
        for (int64_t j = 0; j < i; ++j) x[i] -= m_(i, j) * x[j];
      }
      for (int64_t i = n_ - 1; i >= 0; --i) {
        for (int64_t j = i + 1; j < n_; ++j) x[i] -= m_(i, j) * x[j];
        x[i] /= m_(i, i);
      }
    }
    return true;
  }

  bool DecomposePanel(int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const auto is_smaller = [](T a, T b) { return std::abs(a) < std::abs(b); };
      const T* column = &m_(0, i);
      const int64_t pivot = std::max_element(column + i, column + n_, is_smaller) - column;
      if (pivot != i) {
        for (int64_t j = first; j < m_.cols(); ++j) std::swap(m_(i, j), m_(pivot, j));
        determinant_ = -determinant_;
      }
      determinant_ *= m_(i, i);
      if (m_(i, i) == T{}) return false;
      auto factors = m_.col(i).tail(n_ - i - 1);
      factors /= m_(i, i);
      for (int64_t j = i + 1; j < end; ++j) m_.col(j).tail(n_ - i - 1) -= factors * m_(i, j);
    }
    return true;
  }

  struct Rows {
    int64_t size() const { return end - first; }
    int64_t first;
    int64_t end;
  };

  // In the columns from `column` on, solves for the panel's rows with their triangle of A, and
  // takes their multiples from the other rows. The strips do not depend on the number of threads.
  template <int kTriangle>
  void Substitute(Rows panel, Rows others, int64_t column) {
    const auto triangle = m_.block(panel.first, panel.first, panel.size(), panel.size());
    const auto factors = m_.block(others.first, panel.first, others.size(), panel.size());
    const auto update_strip = [&](int64_t begin, int64_t end) {
      auto solved = m_.block(panel.first, column + begin, panel.size(), end - begin);
      auto rest = m_.block(others.first, column + begin, others.size(), end - begin);
      triangle.template triangularView<kTriangle>().solveInPlace(solved);
      if (others.size() > 0) rest.noalias() -= factors * solved;
    };
    const int64_t width = m_.cols() - column;
    if (width == 0) return;
    if (call_ == nullptr) return update_strip(0, width);
    call_->CheckCancelled();
    CancellableFor(*call_, width, kStrip, update_strip);
  }

  od::Call* call_;
  MatrixView<T> m_;
  int64_t n_;
  T determinant_ = 1;
};

enum class Wanted : uint8_t { kDeterminant, kInverse, kSolution };

class LinearSystem {
 public:
  explicit LinearSystem(const od::Node& node)
      : adjoint_(node.Has("adjoint") && node.Bool("adjoint")) {
    if (node.op() == "MatrixDeterminant") wanted_ = Wanted::kDeterminant;
    if (node.op() == "MatrixInverse") wanted_ = Wanted::kInverse;
  }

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
    if (IsAmong(output.dtype(), od::kComplex))
      return Run<std::complex<double>>(call, matrices, sides, output);
    Run<double>(call, matrices, sides, output);
  }

 private:
  template <class T>
  void Run(od::Call& call, od::Tensor matrices, od::Tensor sides, od::MutableTensor output) const {
    const int64_t count = od::Product(matrices.dims().first(matrices.rank() - 2));
    const int64_t n = matrices.dims().back();
    const int64_t k = wanted_ == Wanted::kDeterminant ? 0 : sides.dims().back();
    const T* a = ElementsAs<T>(call, matrices);
    const T* b = wanted_ == Wanted::kSolution ? ElementsAs<T>(call, sides) : nullptr;
    const ResultAs<T> result(call, output);

    // Tensors are stored by rows, and the system in `room` by columns. False if it is singular.
    const auto solve = [&](int64_t index, T* room, od::Call* sharing) {
      MatrixView<T> system(room, n, n + k);
      for (int64_t i = 0, row = index * n; i < n; ++i, ++row) {
        for (int64_t j = 0; j < n; ++j) {
          system(i, j) =
              adjoint_ ? Eigen::numext::conj(a[(index * n + j) * n + i]) : a[row * n + j];
        }
        // For an inverse, B is the identity.
        for (int64_t j = 0; j < k; ++j)
          system(i, n + j) = b != nullptr ? b[row * k + j] : T(i == j);
      }
      Elimination<T> elimination(sharing, room, n, k);
      const bool is_regular = elimination.Run();
      if (wanted_ == Wanted::kDeterminant) result[index] = elimination.determinant();
      for (int64_t i = 0, row = index * n; i < n; ++i, ++row) {
        for (int64_t j = 0; j < k; ++j) result[row * k + j] = system(i, n + j);
      }
      return is_regular || wanted_ == Wanted::kDeterminant;
    };

    // Threads share the work of a large system, but take small ones whole.
    constexpr int64_t kLargestWhole = 1 << 15;
    const int64_t elements = n * (n + k);
    const std::span<bool> solved = call.Scratch<bool>(count);
    if (elements > kLargestWhole) {
      T* room = call.Scratch<T>(elements).data();
      for (int64_t i = 0; i < count; ++i) solved[i] = solve(i, room, &call);
    } else {
      const PerWorker<T> rooms(call, elements + elements % 2);  // so that all are aligned alike
      CancellableFor(call, count, Grain(n * elements), [&](int64_t begin, int64_t end, int worker) {
        for (int64_t i = begin; i < end; ++i) solved[i] = solve(i, rooms.Of(worker), nullptr);
      });
    }
    const int64_t singular = std::ranges::find(solved, false) - solved.begin();
    od::Require(singular == count, "matrix ", singular, " is not invertible");
    result.Finish();
  }

  Wanted wanted_ = Wanted::kSolution;
  bool adjoint_;
};

}  // namespace

void RegisterLinearAlgebraSolvers(od::Plugin& plugin) {
  for (const char* op : {"MatrixDeterminant", "MatrixInverse", "MatrixSolve"}) {
    plugin.Kernel<LinearSystem>(op);
  }
}

}  // namespace portable
