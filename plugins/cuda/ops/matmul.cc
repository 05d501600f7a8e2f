// Matrix products, single and batched, through cuBLAS.
#include "common/op_shapes.h"
#include "device/libraries.h"
#include "drivers/basics.h"
#include "drivers/problems.h"

namespace gpu {
namespace {

struct Gemm {
  cudaDataType Type() const {
    switch (dtype) {
      case OD_FLOAT64: return CUDA_R_64F;
      case OD_FLOAT16: return CUDA_R_16F;
      case OD_BFLOAT16: return CUDA_R_16BF;
      default: return CUDA_R_32F;
    }
  }

  void Issue(cudaStream_t /*stream*/) const {
    const auto operation = [](int64_t transposes) {
      return transposes ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const bool is_double = dtype == OD_FLOAT64;
    const cublasComputeType_t compute = is_double   ? CUBLAS_COMPUTE_64F
                                        : tf32 != 0 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                    : CUBLAS_COMPUTE_32F;
    const GemmProblem& p = problem;
    blas->Check(blas->cublasGemmStridedBatchedEx_64(
                    blas->handle, operation(p.transpose_first), operation(p.transpose_second), p.m,
                    p.n, p.k, Factor(1, is_double), b, Type(), p.first_leading, b_stride, a, Type(),
                    p.second_leading, a_stride, Factor(0, is_double), c, Type(), p.m, p.m * p.n,
                    count, compute, CUBLAS_GEMM_DEFAULT),
                "multiply matrices");
  }

  const Blas* blas;
  GemmProblem problem;
  int64_t dtype, tf32;
  const void* a;
  const void* b;
  void* c;
  int64_t a_stride, b_stride, count;  // from one product to the next
};

class MatMul : common::MatMulAttrs {
 public:
  MatMul(const od::Node& node, const Settings& settings)
      : MatMulAttrs(node), tf32_(settings.tf32 && node.Type("T") == OD_FLOAT32) {
    if (node.Type("T") == OD_BFLOAT16 && !settings.has_bfloat16) {
      od::Decline("cuBLAS has bfloat16 from compute capability 8.0 on");
    }
  }

  void operator()(od::Call& call, od::Tensor a, od::Tensor b) const {
    const od::Broadcast<2> batches = Batches(a, b);
    const GemmProblem problem = PlanGemm(a.dims(), transpose_a, b.dims(), transpose_b);
    const od::Tensor c =
        call.Output(0, JoinDims(batches.result(), std::array{problem.n, problem.m}));
    if (c.size() == 0 || problem.k == 0) return Zero(call, c);

    // Within a row of the batch, each input moves by one matrix or stands still.
    const int64_t a_size = problem.n * problem.k;
    const int64_t b_size = problem.k * problem.m;
    const size_t bytes = od::SizeOf(c.dtype());
    batches.ForEachRow(0, batches.count(), [&](int64_t first, const auto& offsets, int64_t count) {
      Defer(call, Gemm{.blas = &StreamOf(call).blas(),
                       .problem = problem,
                       .dtype = c.dtype(),
                       .tf32 = tf32_,
                       .a = Address(a) + offsets[0] * a_size * bytes,
                       .b = Address(b) + offsets[1] * b_size * bytes,
                       .c = Address(c) + first * problem.m * problem.n * bytes,
                       .a_stride = batches.row_stride(0) * a_size,
                       .b_stride = batches.row_stride(1) * b_size,
                       .count = count});
    });
  }

 private:
  bool tf32_;
};

}  // namespace

void RegisterMatmul(od::Plugin& plugin, const Settings& settings) {
  for (const char* op : {"MatMul", "BatchMatMul", "BatchMatMulV2"}) {
    plugin.KernelWith<MatMul>(op, {kFloats}, &settings, OnGpu());
  }
}

}  // namespace gpu
