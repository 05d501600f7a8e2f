// Decompositions with orthogonal factors, QR and the singular values, and least squares. They share
// a file because they share most of Eigen's code, which is then compiled once.
#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <Eigen/SVD>

#include "batch.h"

namespace linalg {
namespace {

class Qr {
 public:
  explicit Qr(const od::Node& node) : is_full_(node.Bool("full_matrices")) {}

  void operator()(od::Call& call, od::Tensor matrices) const {
    const MatrixSize size(matrices, "the matrices");
    const int64_t m = size.rows;
    const int64_t n = size.columns;
    const int64_t inner = is_full_ ? m : std::min(m, n);
    Batch batch(call, 1);
    batch.AddOutput({m, inner});
    batch.AddOutput({inner, n});
    batch.Run({2 * Cubic(m, n, inner), 2}, [&]<class T>(Item item) {
      Matrix<T> q = Matrix<T>::Identity(m, inner);
      if (n == 0) return item.Write(0, q);
      const Eigen::HouseholderQR<Matrix<T>> qr(item.Read<Matrix<T>>(0));
      qr.householderQ().applyThisOnTheLeft(q);
      const Matrix<T> r = qr.matrixQR().topRows(inner).template triangularView<Eigen::Upper>();
      item.Write(0, q);
      item.Write(1, r);
    });
  }

 private:
  bool is_full_;
};

// Whether the singular values have the matrix's norm, and any vectors rebuild one of its products.
template <class T>
bool Describes(const Eigen::BDCSVD<Matrix<T>>& svd, const Matrix<T>& a) {
  constexpr double kTolerance = 1e-11;
  const Eigen::VectorXd& s = svd.singularValues();
  const double norm = a.norm();
  if (svd.info() != Eigen::Success || !(std::abs(s.norm() - norm) <= kTolerance * norm)) {
    return false;
  }
  if (!svd.computeU()) return true;
  const Eigen::VectorXd weights = Eigen::VectorXd::LinSpaced(s.size(), 1, 2);
  Eigen::Vector<T, Eigen::Dynamic> x = Eigen::Vector<T, Eigen::Dynamic>::Zero(a.cols());
  Eigen::Vector<T, Eigen::Dynamic> error = Eigen::Vector<T, Eigen::Dynamic>::Zero(a.rows());
  for (int64_t i = 0; i < s.size(); ++i) {
    x += weights[i] * svd.matrixV().col(i);
    error += weights[i] * s[i] * svd.matrixU().col(i);
  }
  for (int64_t j = 0; j < a.cols(); ++j) error -= x[j] * a.col(j);
  return error.norm() <= kTolerance * norm * weights.norm();
}

class Svd {
 public:
  explicit Svd(const od::Node& node)
      : has_vectors_(node.Bool("compute_uv")), is_full_(node.Bool("full_matrices")) {}

  void operator()(od::Call& call, od::Tensor matrices) const {
    const MatrixSize size(matrices, "the matrices");
    const int64_t rank = std::min(size.rows, size.columns);
    Batch batch(call, 1);
    batch.AddOutput({rank});
    if (has_vectors_) {
      batch.AddOutput({size.rows, VectorCount(size.rows, rank)});
      batch.AddOutput({size.columns, VectorCount(size.columns, rank)});
    }
    batch.Run({12 * Cubic(size.rows, size.columns, rank), 8},
              [&]<class T>(Item item) { Decompose(item, item.Read<Matrix<T>>(0)); });
  }

 private:
  int64_t VectorCount(int64_t side, int64_t rank) const { return is_full_ ? side : rank; }

  unsigned Options() const {
    if (!has_vectors_) return 0;
    if (is_full_) return Eigen::ComputeFullU | Eigen::ComputeFullV;
    return Eigen::ComputeThinU | Eigen::ComputeThinV;
  }

  template <class T>
  void Decompose(Item item, const Matrix<T>& a) const {
    if (a.size() == 0 || !a.allFinite()) return WriteUndefined(item, a.rows(), a.cols());
    Eigen::BDCSVD<Matrix<T>> svd(a, Options());
    // Eigen 3.4.0's divide and conquer goes wrong on some matrices with repeated singular values.
    // Jacobi's method, which it takes for small matrices anyway, is slow but sure.
    constexpr int64_t kSmallestDivided = 16;
    if (a.cols() >= kSmallestDivided && !Describes(svd, a)) {
      svd.setSwitchSize(std::numeric_limits<int>::max());
      svd.compute(a, Options());
    }
    item.Write(0, svd.singularValues());
    if (!has_vectors_) return;
    item.Write(1, svd.matrixU());
    item.Write(2, svd.matrixV());
  }

  // Any basis suits an empty matrix, and one that is not finite gets NaN.
  void WriteUndefined(Item item, int64_t rows, int64_t columns) const {
    const int64_t rank = std::min(rows, columns);
    const auto write = [&](int output, int64_t height, int64_t width) {
      Matrix<double> values = Matrix<double>::Identity(height, width);
      if (rank > 0) values.fill(kNaN);
      item.Write(output, values);
    };
    write(0, rank, 1);
    if (!has_vectors_) return;
    write(1, rows, VectorCount(rows, rank));
    write(2, columns, VectorCount(columns, rank));
  }

  bool has_vectors_;
  bool is_full_;
};

// The fast way solves the normal equations. The other takes any rank, and ignores the regularizer.
class LeastSquares {
 public:
  explicit LeastSquares(const od::Node& node) : is_fast_(node.Bool("fast")) {}

  void operator()(od::Call& call, od::Tensor matrices, od::Tensor sides,
                  od::In<double> l2_regularizer) const {
    const MatrixSize size(matrices, "the matrices");
    const int64_t k = CountSides(sides, size.rows);
    const double ridge = l2_regularizer.Scalar("l2_regularizer");
    od::Require(ridge >= 0, "l2_regularizer may not be negative, but is ", ridge);
    const bool is_single =
        od::SizeOf(matrices.dtype()) < sizeof(double) || matrices.dtype() == OD_COMPLEX64;
    const double epsilon = is_single ? 0x1p-23 : 0x1p-52;
    Batch batch(call, 2);
    batch.AddOutput({size.columns, k});
    const int64_t rank = std::min(size.rows, size.columns);
    batch.Run({Cubic(size.rows, size.columns, rank + k), 3}, [&]<class T>(Item item) {
      const auto a = item.Read<Matrix<T>>(0);
      const auto b = item.Read<Matrix<T>>(1);
      if (rank == 0) return item.Write(0, Matrix<T>(Matrix<T>::Zero(size.columns, k)));
      item.Write(0, is_fast_ ? SolveNormal(item, a, b, ridge) : SolveAnyRank(a, b, epsilon));
    });
  }

 private:
  template <class T>
  static Matrix<T> SolveNormal(Item item, const Matrix<T>& a, const Matrix<T>& b, double ridge) {
    const Matrix<T> adjoint = a.adjoint();
    const bool is_tall = a.rows() >= a.cols();
    const Matrix<T>& wide = is_tall ? adjoint : a;
    Matrix<T> gramian = Matrix<T>::Identity(wide.rows(), wide.rows()) * ridge;
    gramian.template selfadjointView<Eigen::Lower>().rankUpdate(wide);
    const Eigen::LLT<Eigen::Ref<Matrix<T>>> cholesky(gramian);
    od::Require(cholesky.info() == Eigen::Success, "matrix ", item.index(),
                " lacks full rank; set fast to false, or raise l2_regularizer");
    Matrix<T> x = b;
    if (is_tall) x = adjoint * x;
    cholesky.solveInPlace(x);
    if (!is_tall) x = adjoint * x;
    return x;
  }

  // The rank is judged by the precision that the matrix came in.
  template <class T>
  static Matrix<T> SolveAnyRank(const Matrix<T>& a, const Matrix<T>& b, double epsilon) {
    Eigen::CompleteOrthogonalDecomposition<Matrix<T>> decomposition;
    decomposition.setThreshold(epsilon * static_cast<double>(std::min(a.rows(), a.cols())));
    return decomposition.compute(a).solve(b);
  }

  bool is_fast_;
};

}  // namespace

void RegisterLinearAlgebraOrthogonal(od::Plugin& plugin) {
  plugin.Kernel<Qr>("Qr");
  plugin.Kernel<Svd>("Svd");
  plugin.Kernel<LeastSquares>("MatrixSolveLs");
}

}  // namespace linalg
