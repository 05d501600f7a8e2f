#include "drivers/cudnn_convolution.h"

namespace gpu {
namespace {

constexpr size_t kModestWorkspace = size_t{1} << 30;
constexpr int kMaxAlgorithms = 32;

// Whether an algorithm adds up the op's own products. Those by Winograd's method and by FFT mix in
// elements that a window does not read, so that one infinity or outlier spoils its neighbours.
bool IsDirect(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_GEMM ||
         algorithm == CUDNN_CONVOLUTION_FWD_ALGO_DIRECT;
}
bool IsDirect(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_0 ||
         algorithm == CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}
bool IsDirect(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 ||
         algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 ||
         algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3;
}

// For floats, all math but cuDNN's FMA allows TF32.
cudnnMathType_t WidestMath(int64_t dtype, bool tf32) {
  if (dtype == OD_FLOAT64) return CUDNN_DEFAULT_MATH;
  return dtype == OD_FLOAT32 && !tf32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH;
}

// cuDNN's three families of functions differ in the descriptors that lead their arguments.
template <class Ranked, class Rank, class Measure, class... Leading>
void Choose(CudnnConvolution& call, cudnnConvolutionDescriptor_t convolution, Rank rank,
            Measure measure, Leading... leading) {
  const Dnn& dnn = *call.dnn;
  std::array<Ranked, kMaxAlgorithms> ranking{};
  int count = 0;
  dnn.Check(rank(dnn.handle, leading..., kMaxAlgorithms, &count, ranking.data()),
            "rank its algorithms");
  for (const bool is_picky : {true, false}) {
    for (const Ranked& candidate : std::span(ranking).first(count)) {
      if (candidate.status != CUDNN_STATUS_SUCCESS || !IsDirect(candidate.algo)) continue;
      // An algorithm is ranked with a math type, which it keeps unless that would round the
      // factors.
      const cudnnMathType_t math =
          call.math == CUDNN_FMA_MATH ? CUDNN_FMA_MATH : candidate.mathType;
      if (math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) continue;
      dnn.Check(dnn.cudnnSetConvolutionMathType(convolution, math), "set its math");
      size_t bytes = 0;
      if (measure(dnn.handle, leading..., candidate.algo, &bytes) != CUDNN_STATUS_SUCCESS) continue;
      if (is_picky && (candidate.determinism != CUDNN_DETERMINISTIC || bytes > kModestWorkspace))
        continue;
      call.algorithm = candidate.algo;
      call.math = math;
      call.workspace_bytes = bytes;
      return;
    }
  }
  od::Fail(OD_UNIMPLEMENTED,
           "cuDNN has no direct algorithm for these shapes; place this node on the CPU");
}

}  // namespace

ConvolutionDescriptors::ConvolutionDescriptors(const Dnn& dnn, const WindowProblem& problem,
                                               cudnnMathType_t math)
    : x(DescribeImages(dnn, problem, problem.InputDims())),
      y(DescribeImages(dnn, problem, problem.OutputDims())),
      w(NewDescriptor(dnn, dnn.cudnnCreateFilterDescriptor, dnn.cudnnDestroyFilterDescriptor)),
      convolution(NewDescriptor(dnn, dnn.cudnnCreateConvolutionDescriptor,
                                dnn.cudnnDestroyConvolutionDescriptor)) {
  const auto [k, c, r, s] = problem.FilterDims();
  dnn.Check(
      dnn.cudnnSetFilter4dDescriptor(w.get(), CudnnType(problem), CudnnFormat(problem), k, c, r, s),
      "describe a filter");
  const bool is_double = problem.dtype == OD_FLOAT64;
  dnn.Check(dnn.cudnnSetConvolution2dDescriptor(
                convolution.get(), problem.rows.pad, problem.cols.pad, problem.rows.stride,
                problem.cols.stride, problem.rows.dilation, problem.cols.dilation,
                CUDNN_CROSS_CORRELATION, is_double ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
            "describe a convolution");
  dnn.Check(dnn.cudnnSetConvolutionGroupCount(convolution.get(), problem.groups), "set the groups");
  dnn.Check(dnn.cudnnSetConvolutionMathType(convolution.get(), math), "set its math");
}

void CudnnConvolution::ChooseAlgorithm(bool tf32) {
  math = WidestMath(problem.dtype, tf32);
  const ConvolutionDescriptors d(*dnn, problem, static_cast<cudnnMathType_t>(math));
  switch (goal) {
    case Goal::kOutput:
      return Choose<cudnnConvolutionFwdAlgoPerf_t>(
          *this, d.convolution.get(), dnn->cudnnGetConvolutionForwardAlgorithm_v7,
          dnn->cudnnGetConvolutionForwardWorkspaceSize, d.x.get(), d.w.get(), d.convolution.get(),
          d.y.get());
    case Goal::kInput:
      return Choose<cudnnConvolutionBwdDataAlgoPerf_t>(
          *this, d.convolution.get(), dnn->cudnnGetConvolutionBackwardDataAlgorithm_v7,
          dnn->cudnnGetConvolutionBackwardDataWorkspaceSize, d.w.get(), d.y.get(),
          d.convolution.get(), d.x.get());
    case Goal::kFilter:
      return Choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
          *this, d.convolution.get(), dnn->cudnnGetConvolutionBackwardFilterAlgorithm_v7,
          dnn->cudnnGetConvolutionBackwardFilterWorkspaceSize, d.x.get(), d.y.get(),
          d.convolution.get(), d.w.get());
  }
}

void CudnnConvolution::Issue(cudaStream_t /*stream*/) const {
  const ConvolutionDescriptors d(*dnn, problem, static_cast<cudnnMathType_t>(math));
  const auto [x, w, y] = tensors;
  const void* one = Factor(1, problem.dtype == OD_FLOAT64);
  const void* kept = Factor(accumulates != 0 ? 1 : 0, problem.dtype == OD_FLOAT64);
  switch (goal) {
    case Goal::kOutput:
      return dnn->Check(dnn->cudnnConvolutionForward(
                            dnn->handle, one, d.x.get(), x, d.w.get(), w, d.convolution.get(),
                            static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), workspace,
                            workspace_bytes, kept, d.y.get(), y),
                        "convolve");
    case Goal::kInput:
      return dnn->Check(dnn->cudnnConvolutionBackwardData(
                            dnn->handle, one, d.w.get(), w, d.y.get(), y, d.convolution.get(),
                            static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm), workspace,
                            workspace_bytes, kept, d.x.get(), x),
                        "compute the gradient of a convolution's input");
    case Goal::kFilter:
      return dnn->Check(dnn->cudnnConvolutionBackwardFilter(
                            dnn->handle, one, d.x.get(), x, d.y.get(), y, d.convolution.get(),
                            static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm), workspace,
                            workspace_bytes, kept, d.w.get(), w),
                        "compute the gradient of a convolution's filter");
  }
}

}  // namespace gpu
