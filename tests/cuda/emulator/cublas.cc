// cuBLAS's matrix product, from its definition: matrices are column-major.
#include <cublas_v2.h>

#include "emulator.h"
#include "kernels/elements.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
};

namespace {

struct Matrices {
  Matrices(const void* first, cudaDataType type, int64_t lead, int64_t step, cublasOperation_t op)
      : array{const_cast<void*>(first), type == CUDA_R_64F   ? OD_FLOAT64
                                        : type == CUDA_R_32F ? OD_FLOAT32
                                        : type == CUDA_R_16F ? OD_FLOAT16
                                                             : OD_BFLOAT16},
        element_size(type == CUDA_R_64F   ? 8
                     : type == CUDA_R_32F ? 4
                                          : 2),
        leading(lead),
        stride(step),
        transposed(op != CUBLAS_OP_N) {}

  int64_t At(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed ? row * leading + column : column * leading + row);
  }
  bool Fit(int64_t count, int64_t rows, int64_t columns) const {
    return leading >= (transposed ? columns : rows) &&
           emulator::IsDeviceMemory(array.data,
                                    (At(count - 1, rows - 1, columns - 1) + 1) * element_size);
  }

  gpu::Array array;
  int64_t element_size, leading, stride;
  bool transposed;
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasGetStatusString(cublasStatus_t /*status*/) {
  return "the emulator refused the call";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t /*handle*/, void* workspace, size_t bytes) {
  return emulator::IsDeviceMemory(workspace, bytes) ? CUBLAS_STATUS_SUCCESS
                                                    : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a_data, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b_data, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c_data, cudaDataType c_type, int64_t ldc, long long c_stride,
    int64_t count, cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  if (emulator::TheMachine().cublas_fails) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Matrices a(a_data, a_type, lda, a_stride, transa);
  const Matrices b(b_data, b_type, ldb, b_stride, transb);
  const Matrices c(c_data, c_type, ldc, c_stride, CUBLAS_OP_N);
  // The factors have the compute type.
  const bool is_double = compute == CUBLAS_COMPUTE_64F;
  const auto factor = [&](const void* value) {
    return is_double ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
  };
  if (!a.Fit(count, m, k) || !b.Fit(count, k, n) || !c.Fit(count, m, n) || factor(alpha) != 1 ||
      factor(beta) != 0 || is_double != (c_type == CUDA_R_64F)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // Some of the real library's kernels have a row of their grid for each product.
  if (count > 65535) return CUBLAS_STATUS_EXECUTION_FAILED;
  emulator::TheMachine().counts.tf32_calls += compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? 1 : 0;
  const cudaError_t queued = emulator::Enqueue(handle->stream, [=] {
    if (!emulator::TheMachine().computes) return;
    for (int64_t i = 0; i < count * m * n; ++i) {
      const int64_t batch = i / m / n;
      double sum = 0;
      for (int64_t j = 0; j < k; ++j) {
        sum += gpu::Load<double>(a.array, a.At(batch, i % m, j)) *
               gpu::Load<double>(b.array, b.At(batch, j, i / m % n));
      }
      gpu::Store(c.array, c.At(batch, i % m, i / m % n), sum);
    }
  });
  return queued == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
