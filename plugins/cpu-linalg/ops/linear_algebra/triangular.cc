// Triangular systems, and the decompositions into triangles: Cholesky's and LU.
#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "batch.h"
#include "common/arguments.h"

namespace linalg {
namespace {

class TriangularSolve {
 public:
  explicit TriangularSolve(const od::Node& node)
      : adjoint_(node.Bool("adjoint")), is_upper_(node.Bool("lower") == adjoint_) {}

  void operator()(od::Call& call, od::Tensor matrices, od::Tensor sides) const {
    const int64_t n = SquareSide(matrices);
    const int64_t k = CountSides(sides, n);
    Batch batch(call, 2, Broadcasting::kAllowed);
    batch.AddOutput({n, k});
    batch.Run({Cubic(n, n, k), 1}, [&]<class T>(Item item) {
      auto a = item.Read<Matrix<T>>(0);
      auto x = item.Read<Matrix<T>>(1);
      if (adjoint_) a.adjointInPlace();
      if (is_upper_) {
        a.template triangularView<Eigen::Upper>().solveInPlace(x);
      } else {
        a.template triangularView<Eigen::Lower>().solveInPlace(x);
      }
      item.Write(0, x);
    });
  }

 private:
  bool adjoint_;
  bool is_upper_;  // after taking the adjoint
};

// As in TensorFlow, a matrix that is not positive definite gives NaN, and spares the others.
void Cholesky(od::Call& call, od::Tensor matrices) {
  const int64_t n = SquareSide(matrices);
  Batch batch(call, 1);
  batch.AddOutput({n, n});
  batch.Run({Cubic(n, n, n) / 6, 1}, []<class T>(Item item) {
    auto l = item.Read<Matrix<T>>(0);
    const Eigen::LLT<Eigen::Ref<Matrix<T>>> in_place(l);
    if (in_place.info() != Eigen::Success) l.fill(kNaN);
    l.template triangularView<Eigen::StrictlyUpper>().setZero();
    item.Write(0, l);
  });
}

// The lower triangle of the gradient by a symmetric matrix A = L L', as in Murray,
// "Differentiation of the Cholesky decomposition" (2016).
void CholeskyGrad(od::Call& call, od::Tensor factors, od::Tensor gradients) {
  const int64_t n = SquareSide(factors);
  common::RequireDims(gradients, factors.dims(), "grad");
  Batch batch(call, 2);
  batch.AddOutput({n, n});
  batch.ForEach({2 * Cubic(n, n, n), 2}, [](Item item) {
    using Real = Matrix<double>;
    const Real upper = item.Read<Real>(0).transpose().triangularView<Eigen::Upper>();
    const Real dl = item.Read<Real>(1).triangularView<Eigen::Lower>();
    Real middle = upper * dl;
    middle.triangularView<Eigen::StrictlyUpper>().setZero();
    middle.diagonal() /= 2;
    upper.triangularView<Eigen::Upper>().solveInPlace(middle);
    middle.transposeInPlace();
    upper.triangularView<Eigen::Upper>().solveInPlace(middle);
    const Real symmetric = (middle + middle.transpose()) / 2;
    item.Write(0, symmetric);
  });
}

template <class T>
using InPlaceLu = Eigen::PartialPivLU<Eigen::Ref<Matrix<T>>>;

// Row i of L U is row p[i] of the matrix.
void Lu(od::Call& call, od::Tensor matrices) {
  const int64_t n = SquareSide(matrices);
  Batch batch(call, 1);
  batch.AddOutput({n, n});
  batch.AddOutput({n});
  batch.Run({Cubic(n, n, n) / 3, 1}, [&]<class T>(Item item) {
    auto lu = item.Read<Matrix<T>>(0);
    const InPlaceLu<T> in_place(lu);
    od::Require((lu.diagonal().array() != T{}).all(), "matrix ", item.index(),
                " is not invertible");
    Eigen::VectorXd sources(n);
    for (int64_t i = 0; i < n; ++i) {
      sources[in_place.permutationP().indices()[i]] = static_cast<double>(i);
    }
    item.Write(0, lu);
    item.Write(1, sources);
  });
}

void LogDeterminant(od::Call& call, od::Tensor matrices) {
  const int64_t n = SquareSide(matrices);
  Batch batch(call, 1);
  batch.AddOutput({});
  batch.AddOutput({});
  batch.Run({Cubic(n, n, n) / 3, 1}, [&]<class T>(Item item) {
    auto lu = item.Read<Matrix<T>>(0);
    T sign = 1;
    if (n > 0) sign = static_cast<double>(InPlaceLu<T>(lu).permutationP().determinant());
    double logarithm = 0;
    for (const T pivot : lu.diagonal()) {
      logarithm += std::log(std::abs(pivot));
      sign *= Eigen::internal::scalar_sign_op<T>()(pivot);
    }
    item.WriteScalar(0, sign);
    item.WriteScalar(1, logarithm);
  });
}

}  // namespace

void RegisterLinearAlgebraTriangular(od::Plugin& plugin) {
  plugin.Kernel<TriangularSolve>("MatrixTriangularSolve");
  plugin.Kernel<Cholesky>("Cholesky");
  plugin.Kernel<CholeskyGrad>("CholeskyGrad");
  plugin.Kernel<Lu>("Lu");
  plugin.Kernel<LogDeterminant>("LogMatrixDeterminant");
}

}  // namespace linalg
