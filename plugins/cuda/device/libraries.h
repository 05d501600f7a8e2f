// cuBLAS and cuDNN. They are opened when the plugin loads and not linked, so that they can be found
// in Python's wheels too, and so that a missing one gets a clear message.
#pragma once

#include <cublas_v2.h>
#include <cudnn.h>

#include <filesystem>
#include <string>
#include <vector>

// clang-format off
#define OD_CUBLAS_FUNCTIONS(X)                                                                     \
  X(cublasCreate_v2) X(cublasGetStatusString) X(cublasSetStream_v2)                                \
  X(cublasSetWorkspace_v2) X(cublasSetMathMode) X(cublasGemmStridedBatchedEx_64)

#define OD_CUDNN_FUNCTIONS(X)                                                                      \
  X(cudnnCreate) X(cudnnGetErrorString) X(cudnnGetLastErrorString) X(cudnnSetStream)               \
  X(cudnnCreateTensorDescriptor) X(cudnnDestroyTensorDescriptor) X(cudnnSetTensor4dDescriptor)     \
  X(cudnnCreateFilterDescriptor) X(cudnnDestroyFilterDescriptor) X(cudnnSetFilter4dDescriptor)     \
  X(cudnnCreatePoolingDescriptor) X(cudnnDestroyPoolingDescriptor) X(cudnnSetPooling2dDescriptor)  \
  X(cudnnPoolingForward) X(cudnnPoolingBackward)                                                   \
  X(cudnnCreateConvolutionDescriptor) X(cudnnDestroyConvolutionDescriptor)                         \
  X(cudnnSetConvolution2dDescriptor) X(cudnnSetConvolutionGroupCount)                              \
  X(cudnnSetConvolutionMathType)                                                                   \
  X(cudnnConvolutionForward) X(cudnnGetConvolutionForwardAlgorithm_v7)                             \
  X(cudnnGetConvolutionForwardWorkspaceSize)                                                       \
  X(cudnnConvolutionBackwardData) X(cudnnGetConvolutionBackwardDataAlgorithm_v7)                   \
  X(cudnnGetConvolutionBackwardDataWorkspaceSize)                                                  \
  X(cudnnConvolutionBackwardFilter) X(cudnnGetConvolutionBackwardFilterAlgorithm_v7)               \
  X(cudnnGetConvolutionBackwardFilterWorkspaceSize)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name.
#define OD_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;

namespace gpu {

// Some of the libraries' kernels give each member of a batch a row of their grid, which has 65,535
// at most. A larger batch goes in parts of this size, which keeps their addresses aligned.
inline constexpr int64_t kMaxLibraryBatch = 63 * 1024;

// Each holds a library's functions and, in a stream's copy, the handle for that stream.
// The constructors take a file, or "" to search, and fail with OD_UNAVAILABLE.

struct Blas {
  explicit Blas(const std::string& file);
  void Check(cublasStatus_t status, const char* action) const;

  OD_CUBLAS_FUNCTIONS(OD_DECLARE_FUNCTION)
  cublasHandle_t handle = nullptr;
};

struct Dnn {
  explicit Dnn(const std::string& file);
  void Check(cudnnStatus_t status, const char* action) const;

  OD_CUDNN_FUNCTIONS(OD_DECLARE_FUNCTION)
  cudnnHandle_t handle = nullptr;
};

// The `nvidia` folders that hold NVIDIA's wheels: those of the running Python, of the active
// environment, and of each Python on PATH.
std::vector<std::filesystem::path> FindWheelFolders();

// The factors 1 and 0, in the type that both libraries want for a dtype.
inline const void* Factor(int value, bool is_double) {
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  return is_double ? static_cast<const void*>(&kDoubles[value]) : &kFloats[value];
}

}  // namespace gpu
