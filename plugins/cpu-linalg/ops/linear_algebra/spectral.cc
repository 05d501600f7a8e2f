// Eigenvalues, and the functions of a matrix, which act on its Schur form.
#include <Eigen/Eigenvalues>
#include <unsupported/Eigen/MatrixFunctions>

#include "batch.h"

namespace linalg {
namespace {

constexpr double kStepsPerCube = 10;

// Eigen bounds its iterations, so a matrix that holds NaN ends here too.
template <template <class> class Solver>
class Eigenvalues {
 public:
  explicit Eigenvalues(const od::Node& node) : has_vectors_(node.Bool("compute_v")) {}

  void operator()(od::Call& call, od::Tensor matrices) const {
    const int64_t n = SquareSide(matrices);
    Batch batch(call, 1);
    batch.AddOutput({n});
    if (has_vectors_) batch.AddOutput({n, n});
    batch.Run({kStepsPerCube * Cubic(n, n, n), 6}, [&]<class T>(Item item) {
      const auto solver = Solver<T>::Solve(item.Read<Matrix<T>>(0), has_vectors_);
      od::Require(solver.info() == Eigen::Success, "the eigenvalues of matrix ", item.index(),
                  " do not converge; check that it is finite");
      item.Write(0, solver.eigenvalues());
      if (has_vectors_) item.Write(1, solver.eigenvectors());
    });
  }

 private:
  bool has_vectors_;
};

template <class T>
struct SelfAdjoint {
  static auto Solve(const Matrix<T>& a, bool with_vectors) {
    const int options = with_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly;
    return Eigen::SelfAdjointEigenSolver<Matrix<T>>(a, options);
  }
};

template <class T>
struct General {
  using Solver = std::conditional_t<std::is_same_v<T, double>, Eigen::EigenSolver<Matrix<T>>,
                                    Eigen::ComplexEigenSolver<Matrix<T>>>;
  static Solver Solve(const Matrix<T>& a, bool with_vectors) { return Solver(a, with_vectors); }
};

// With A = U T U', where T is (nearly) triangular, f(A) is U f(T) U'. NaN if there is no such form.
template <class T, class Function>
Matrix<T> ApplyToSchurForm(const Matrix<T>& a, const Function& function) {
  using Schur = std::conditional_t<std::is_same_v<T, double>, Eigen::RealSchur<Matrix<T>>,
                                   Eigen::ComplexSchur<Matrix<T>>>;
  if (a.allFinite()) {
    const Schur schur(a);
    if (schur.info() == Eigen::Success) {
      const Matrix<T> left = schur.matrixU() * function(schur.matrixT());
      const Matrix<T> right = schur.matrixU().adjoint();
      return left * right;
    }
  }
  return Matrix<T>::Constant(a.rows(), a.cols(), kNaN);
}

template <class T>
Matrix<T> TriangleRoot(const Matrix<T>& triangle) {
  Matrix<T> root = Matrix<T>::Zero(triangle.rows(), triangle.cols());
  if constexpr (std::is_same_v<T, double>) {
    for (int64_t i = 0; i < triangle.rows(); ++i) {
      const bool is_in_pair = (i > 0 && triangle(i, i - 1) != 0) ||
                              (i + 1 < triangle.rows() && triangle(i + 1, i) != 0);
      // A negative eigenvalue has no real root, and Eigen asserts that there is none.
      if (!is_in_pair && !(triangle(i, i) >= 0)) return root.setConstant(kNaN);
    }
    Eigen::matrix_sqrt_quasi_triangular(triangle, root);
  } else {
    Eigen::matrix_sqrt_triangular(triangle, root);
  }
  return root;
}

// Inverse scaling and squaring (Higham, "Functions of Matrices", chapter 11). Square roots bring T
// near the identity, and each halves its logarithm. Then log(I + X), which is the integral of
// (I + t X)^-1 X from 0 to 1, is exact to rounding under Gauss and Legendre's rule of seven points.
// Eigen's own loop never ends for a singular matrix, or after an overflow.
Matrix<Complex> TriangleLogarithm(const Matrix<Complex>& triangle) {
  constexpr double kLargestDistance = 0.25;
  constexpr int kMostRoots = 1100;  // more halvings than any double takes
  constexpr std::array<std::pair<double, double>, 7> kPointsAndWeights = {{
      {0.025446043828620737737, 0.064742483084434846635},
      {0.12923440720030278007, 0.13985269574463833395},
      {0.29707742431130141655, 0.19091502525255947248},
      {0.5, 0.20897959183673469388},
      {0.70292257568869858345, 0.19091502525255947248},
      {0.87076559279969721993, 0.13985269574463833395},
      {0.97455395617137926226, 0.064742483084434846635},
  }};
  const int64_t n = triangle.rows();
  const Matrix<Complex> identity = Matrix<Complex>::Identity(n, n);
  const bool is_singular = (triangle.diagonal().array() == Complex()).any();
  Matrix<Complex> root = triangle;
  int roots = 0;
  while (!((root - identity).norm() < kLargestDistance)) {
    if (is_singular || !root.allFinite() || ++roots > kMostRoots) return root.setConstant(kNaN);
    root = TriangleRoot(root);
  }
  const Matrix<Complex> x = root - identity;
  Matrix<Complex> sum = Matrix<Complex>::Zero(n, n);
  for (const auto& [point, weight] : kPointsAndWeights) {
    const Matrix<Complex> denominator = identity + point * x;
    const Matrix<Complex> term = denominator.triangularView<Eigen::Upper>().solve(x);
    sum += std::ldexp(weight, roots) * term;
  }
  sum.diagonal() = triangle.diagonal().array().log();  // which many roots would have blurred
  return sum;
}

void SquareRoot(od::Call& call, od::Tensor matrices) {
  const int64_t n = SquareSide(matrices);
  Batch batch(call, 1);
  batch.AddOutput({n, n});
  batch.Run({kStepsPerCube * Cubic(n, n, n), 5}, []<class T>(Item item) {
    item.Write(0, ApplyToSchurForm(item.Read<Matrix<T>>(0), TriangleRoot<T>));
  });
}

void Logarithm(od::Call& call, od::Tensor matrices) {
  const int64_t n = SquareSide(matrices);
  Batch batch(call, 1);
  batch.AddOutput({n, n});
  batch.ForEach({kStepsPerCube * Cubic(n, n, n), 6}, [](Item item) {
    item.Write(0, ApplyToSchurForm(item.Read<Matrix<Complex>>(0), TriangleLogarithm));
  });
}

}  // namespace

void RegisterLinearAlgebraSpectral(od::Plugin& plugin) {
  plugin.Kernel<Eigenvalues<SelfAdjoint>>("SelfAdjointEigV2");
  plugin.Kernel<Eigenvalues<General>>("Eig");
  plugin.Kernel<SquareRoot>("MatrixSquareRoot");
  plugin.Kernel<Logarithm>("MatrixLogarithm");
}

}  // namespace linalg
