// Matrices that are given by a few diagonals. All takes time in proportion to the inputs' sizes.
#include "batch.h"
#include "common/arguments.h"

namespace linalg {
namespace {

// Column i of the bands holds row i of the matrix, from right to left.
class BandedSolve {
 public:
  explicit BandedSolve(const od::Node& node)
      : lower_(node.Bool("lower")), adjoint_(node.Bool("adjoint")) {}

  void operator()(od::Call& call, od::Tensor matrices, od::Tensor sides) const {
    const MatrixSize size(matrices, "the bands");
    const int64_t n = size.columns;
    od::Require(size.rows > 0 && size.rows <= n, "a triangle of side ", n, " must have from 1 to ",
                n, " bands, but has ", size.rows);
    const int64_t k = CountSides(sides, n);
    Batch batch(call, 2, Broadcasting::kAllowed);
    batch.AddOutput({n, k});
    batch.Run({Cubic(size.rows, n, k), 1}, [&]<class T>(Item item) {
      auto x = item.Read<RowMatrix<T>>(1);
      Substitute(item.Read<RowMatrix<T>>(0), x);
      item.Write(0, x);
    });
  }

 private:
  template <class T>
  void Substitute(const RowMatrix<T>& bands, RowMatrix<T>& x) const {
    const int64_t main_band = lower_ ? 0 : bands.rows() - 1;
    const auto element = [&](int64_t i, int64_t j) {
      if (adjoint_) return Eigen::numext::conj(bands(main_band + j - i, j));
      return bands(main_band + i - j, i);
    };
    const int64_t n = x.rows();
    const int64_t direction = lower_ == adjoint_ ? -1 : 1;
    for (int64_t solved = 0; solved < n; ++solved) {
      const int64_t i = direction > 0 ? solved : n - 1 - solved;
      for (int64_t distance = std::min(solved, bands.rows() - 1); distance > 0; --distance) {
        const int64_t j = i - direction * distance;
        x.row(i) -= element(i, j) * x.row(j);
      }
      x.row(i) /= element(i, i);
    }
  }

  bool lower_;
  bool adjoint_;
};

// Gaussian elimination, as in LAPACK's gtsv. A singular system gives NaN, as in TensorFlow.
class TridiagonalSolve {
 public:
  explicit TridiagonalSolve(const od::Node& node)
      : pivots_(node.Bool("partial_pivoting")), perturbs_(node.Bool("perturb_singular")) {
    od::Require(pivots_ || !perturbs_, "perturb_singular needs partial_pivoting");
  }

  void operator()(od::Call& call, od::Tensor diagonals, od::Tensor sides) const {
    const MatrixSize size(diagonals, "the diagonals");
    od::Require(size.rows == 3, "there must be 3 diagonals, but they have shape ",
                diagonals.dims());
    const int64_t k = CountSides(sides, size.columns);
    const bool is_single = diagonals.dtype() == OD_FLOAT32 || diagonals.dtype() == OD_COMPLEX64;
    const double epsilon = is_single ? 0x1p-23 : 0x1p-52;
    Batch batch(call, 2);
    batch.AddOutput({size.columns, k});
    batch.Run({Cubic(8, size.columns, k), 1}, [&]<class T>(Item item) {
      auto u = item.Read<Matrix<T>>(0);
      auto x = item.Read<RowMatrix<T>>(1);
      Eliminate(u, x);
      if (perturbs_) ReplaceZeroPivots(u, epsilon);
      SubstituteBack(u, x);
      item.Write(0, x);
    });
  }

 private:
  // The rows of the diagonals. Swapping equations makes a second diagonal above the main one, which
  // takes the place of the one below as that is cleared.
  static constexpr int kAbove = 0;
  static constexpr int kMain = 1;
  static constexpr int kBelow = 2;
  static constexpr int kSecondAbove = kBelow;

  template <class T>
  void Eliminate(Matrix<T>& u, RowMatrix<T>& x) const {
    const int64_t last = u.cols() - 1;
    u(kAbove, last) = 0;
    for (int64_t i = 0; i < last; ++i) {
      T below = u(kBelow, i + 1);
      u(kSecondAbove, i) = 0;
      if (pivots_ && std::abs(below) > std::abs(u(kMain, i))) {
        std::swap(u(kMain, i), below);
        std::swap(u(kAbove, i), u(kMain, i + 1));
        std::swap(u(kSecondAbove, i), u(kAbove, i + 1));
        x.row(i).swap(x.row(i + 1));
      }
      if (below == T{}) continue;
      const T factor = below / u(kMain, i);
      u(kMain, i + 1) -= factor * u(kAbove, i);
      u(kAbove, i + 1) -= factor * u(kSecondAbove, i);
      x.row(i + 1) -= factor * x.row(i);
    }
    u(kSecondAbove, last) = 0;
  }

  // Inverse iteration solves singular systems on purpose, and wants a large but finite solution.
  template <class T>
  static void ReplaceZeroPivots(Matrix<T>& u, double epsilon) {
    const double small = std::max(epsilon * u.cwiseAbs().maxCoeff(),
                                  static_cast<double>(std::numeric_limits<float>::min()));
    for (T& pivot : u.row(kMain)) {
      if (pivot == T{}) pivot = small;
    }
  }

  template <class T>
  static void SubstituteBack(const Matrix<T>& u, RowMatrix<T>& x) {
    const int64_t last = u.cols() - 1;
    for (int64_t i = last; i >= 0; --i) {
      if (u(kMain, i) == T{}) return x.fill(kNaN);
      if (i + 1 <= last) x.row(i) -= u(kAbove, i) * x.row(i + 1);
      if (i + 2 <= last) x.row(i) -= u(kSecondAbove, i) * x.row(i + 2);
      x.row(i) /= u(kMain, i);
    }
  }

  bool pivots_;
  bool perturbs_;
};

void TridiagonalProduct(od::Call& call, od::Tensor superdiag, od::Tensor maindiag,
                        od::Tensor subdiag, od::Tensor sides) {
  const MatrixSize size(sides, "rhs");
  const int64_t n = size.rows;
  od::DimVector diagonal_dims(sides.dims().first(sides.rank() - 2));
  diagonal_dims.append(od::DimVector{1, n});
  common::RequireDims(superdiag, diagonal_dims, "superdiag");
  common::RequireDims(maindiag, diagonal_dims, "maindiag");
  common::RequireDims(subdiag, diagonal_dims, "subdiag");
  Batch batch(call, 4);
  batch.AddOutput({n, size.columns});
  batch.Run({Cubic(3, n, size.columns), 1}, [&]<class T>(Item item) {
    const auto above = item.Read<RowMatrix<T>>(0);
    const auto main = item.Read<RowMatrix<T>>(1);
    const auto below = item.Read<RowMatrix<T>>(2);
    const auto x = item.Read<RowMatrix<T>>(3);
    RowMatrix<T> product(n, size.columns);
    for (int64_t i = 0; i < n; ++i) {
      product.row(i) = main(i) * x.row(i);
      if (i > 0) product.row(i) += below(i) * x.row(i - 1);
      if (i + 1 < n) product.row(i) += above(i) * x.row(i + 1);
    }
    item.Write(0, product);
  });
}

}  // namespace

void RegisterLinearAlgebraBanded(od::Plugin& plugin) {
  plugin.Kernel<BandedSolve>("BandedTriangularSolve");
  plugin.Kernel<TridiagonalSolve>("TridiagonalSolve");
  plugin.Kernel<TridiagonalProduct>("TridiagonalMatMul");
}

}  // namespace linalg
