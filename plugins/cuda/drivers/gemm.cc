#include "drivers/gemm.h"

#include <tuple>

#include "device/libraries.h"

namespace gpu {
namespace {

// cuBLAS is column-major, and so sees each matrix transposed: it is asked for C' = B' A'.
struct Gemm {
  struct Side {
    void* first;
    int64_t operation, leading, stride;
  };

  cudaDataType Type() const {
    switch (dtype) {
      case OD_FLOAT64: return CUDA_R_64F;
      case OD_FLOAT16: return CUDA_R_16F;
      case OD_BFLOAT16: return CUDA_R_16BF;
      default: return CUDA_R_32F;
    }
  }

  void Issue(cudaStream_t /*stream*/) const {
    const bool is_double = dtype == OD_FLOAT64;
    cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (tf32 != 0) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
    blas->Check(
        blas->cublasGemmStridedBatchedEx_64(
            blas->handle, static_cast<cublasOperation_t>(b.operation),
            static_cast<cublasOperation_t>(a.operation), n, m, k, Factor(1, is_double), b.first,
            Type(), b.leading, b.stride, a.first, Type(), a.leading, a.stride, Factor(0, is_double),
            c.first, Type(), c.leading, c.stride, count, compute, CUBLAS_GEMM_DEFAULT),
        "multiply matrices");
  }

  const Blas* blas;
  int64_t dtype, tf32;
  int64_t count, m, n, k;
  Side a, b, c;
};

BlasLayout LayoutOf(const Matrices& matrices, int64_t rows, int64_t cols) {
  const std::optional<BlasLayout> layout = BlasLayout::Of(matrices, rows, cols);
  if (!layout) od::Fail(OD_INTERNAL, "a matrix is dense along neither axis");
  return *layout;
}

}  // namespace

std::optional<BlasLayout> BlasLayout::Of(const Matrices& matrices, int64_t rows, int64_t cols) {
  if (cols == 1 || matrices.col_stride == 1)
    return BlasLayout{false, rows == 1 ? cols : matrices.row_stride};
  if (rows == 1 || matrices.row_stride == 1) return BlasLayout{true, matrices.col_stride};
  return std::nullopt;
}

void Multiply(const od::Call& call, Product product) {
  auto& [dtype, tf32, count, m, n, k, a, b, c] = product;
  if (LayoutOf(c, m, n).is_transposed) {
    std::swap(m, n);
    std::tie(a, b, c) = std::tuple(b.Transposed(), a.Transposed(), c.Transposed());
  }
  // Matrices that lie one below the other, and meet the same b, are one tall matrix.
  if (b.batch_stride == 0 && a.col_stride == 1 && a.batch_stride == m * k && a.row_stride == k &&
      c.batch_stride == m * n && c.row_stride == n) {
    m *= std::exchange(count, 1);
  }

  const auto element = static_cast<int64_t>(od::SizeOf(dtype));
  for (int64_t first = 0; first < count; first += kMaxLibraryBatch) {
    const auto side = [&](const Matrices& matrices, int64_t rows, int64_t cols) {
      const BlasLayout layout = LayoutOf(matrices, rows, cols);
      return Gemm::Side{matrices.first + first * matrices.batch_stride * element,
                        layout.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, layout.leading,
                        matrices.batch_stride};
    };
    Defer(call, Gemm{&StreamOf(call).blas(), dtype, tf32 ? 1 : 0,
                     std::min(count - first, kMaxLibraryBatch), m, n, k, side(a, m, k),
                     side(b, k, n), side(c, m, n)});
  }
}

bool CheckPrecision(const od::Node& node, const Settings& settings) {
  if (node.Type("T") == OD_BFLOAT16 && !settings.has_bfloat16)
    od::Decline("cuBLAS and cuDNN have bfloat16 from compute capability 8.0 on");
  return settings.tf32 && node.Type("T") == OD_FLOAT32;
}

}  // namespace gpu
