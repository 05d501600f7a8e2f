// cuDNN's convolution and average pooling, from their definitions.
#include <cudnn.h>

#include <cstdio>
#include <vector>

#include "emulator.h"
#include "kernels/elements.h"

using emulator::TheMachine;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

// A filter's K, C, R and S stand where a tensor's N, C, H and W do, in both layouts.
struct cudnnTensorStruct {
  int64_t size() const { return n * c * h * w; }
  int64_t At(int64_t image, int64_t channel, int64_t row, int64_t col) const {
    return format == CUDNN_TENSOR_NHWC ? ((image * h + row) * w + col) * c + channel
                                       : ((image * c + channel) * h + row) * w + col;
  }
  gpu::Array Over(const void* data) const {
    return {const_cast<void*>(data), type == CUDNN_DATA_DOUBLE  ? OD_FLOAT64
                                     : type == CUDNN_DATA_FLOAT ? OD_FLOAT32
                                     : type == CUDNN_DATA_HALF  ? OD_FLOAT16
                                                                : OD_BFLOAT16};
  }
  bool Fits(const void* data) const {
    const int bytes = type == CUDNN_DATA_DOUBLE ? 8 : type == CUDNN_DATA_FLOAT ? 4 : 2;
    return reinterpret_cast<uintptr_t>(data) % 16 == 0 &&
           emulator::IsDeviceMemory(data, size() * bytes);
  }
  // Calls `visit(image, channel, row, col)` for each element.
  void ForEach(const auto& visit) const {
    for (int64_t i = 0; i < size(); ++i) visit(i / w / h / c, i / w / h % c, i / w % h, i % w);
  }

  cudnnTensorFormat_t format;
  cudnnDataType_t type;
  int64_t n, c, h, w;
};
struct cudnnFilterStruct : cudnnTensorStruct {};

namespace {

using Tensor = cudnnTensorStruct;

struct Sliding {
  int64_t Outputs(int64_t input, int64_t window) const {
    return 1 + (input + 2 * pad - ((window - 1) * dilation + 1)) / stride;
  }
  int64_t Cell(int64_t output, int64_t tap) const { return output * stride - pad + tap * dilation; }
  int64_t pad, stride, dilation;
};

}  // namespace

struct cudnnConvolutionStruct {
  Sliding rows, cols;
  cudnnDataType_t compute;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct cudnnPoolingStruct {
  int height, width;
  Sliding rows, cols;
};

namespace {

constexpr size_t kWorkspace = 1000;
constexpr int64_t kMostImages = 65535;  // the rows of a grid, which some real algorithms need
constexpr int kSoundAlgorithm = 1;
// In each of the three families, these two are by FFT or by Winograd's method.
constexpr std::array kMixingAlgorithms = {4, 5};

cudnnStatus_t Status(bool is_valid) {
  return is_valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

// The factors are doubles for double tensors, and else floats.
double FactorFor(const Tensor& tensor, const void* factor) {
  return tensor.type == CUDNN_DATA_DOUBLE ? *static_cast<const double*>(factor)
                                          : *static_cast<const float*>(factor);
}

bool AreOneAndZero(const Tensor& tensor, const void* alpha, const void* beta) {
  return FactorFor(tensor, alpha) == 1 && FactorFor(tensor, beta) == 0;
}

cudnnStatus_t Enqueue(cudnnHandle_t handle, std::function<void()> work) {
  ++TheMachine().counts.cudnn_calls;
  if (!TheMachine().computes) work = [] {};
  return Status(emulator::Enqueue(handle->stream, std::move(work)) == cudaSuccess);
}

void StoreAll(gpu::Array target, const std::vector<double>& values) {
  for (size_t i = 0; i < values.size(); ++i) gpu::Store(target, i, values[i]);
}

struct Convolution {
  bool IsValid() const {
    const bool is_double = x.type == CUDNN_DATA_DOUBLE;
    return x.type == w.type && x.type == y.type && x.format == w.format && x.format == y.format &&
           setup.compute == (is_double ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT) &&
           (!is_double || x.format == CUDNN_TENSOR_NCHW) && x.n == y.n && x.n <= kMostImages &&
           x.c == w.c * setup.groups && y.c == w.n && y.h == setup.rows.Outputs(x.h, w.h) &&
           y.w == setup.cols.Outputs(x.w, w.w);
  }

  // The sound algorithm works only with this, which for 16-bit floats only the ranking tells.
  cudnnMathType_t MathOfSound() const {
    const bool has_16_bits = x.type == CUDNN_DATA_HALF || x.type == CUDNN_DATA_BFLOAT16;
    return has_16_bits ? CUDNN_DEFAULT_MATH : setup.math;
  }

  // The best are not direct, the next is not supported, and the next does not repeat bit for bit.
  // Where tensor cores are allowed, one that rounds floats to 16 bits comes before the sound one.
  template <class Ranked>
  cudnnStatus_t Rank(int room, int* count, Ranked* ranking) const {
    if (room < 6 || !IsValid()) return CUDNN_STATUS_BAD_PARAM;
    *count = 0;
    const auto add = [&](int algorithm, cudnnStatus_t status, cudnnDeterminism_t determinism,
                         cudnnMathType_t math) {
      ranking[(*count)++] = {decltype(ranking->algo)(algorithm), status, 0, 0, determinism, math};
    };
    for (const int mixing : kMixingAlgorithms)
      add(mixing, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC, setup.math);
    add(2, CUDNN_STATUS_NOT_SUPPORTED, CUDNN_DETERMINISTIC, setup.math);
    add(0, CUDNN_STATUS_SUCCESS, CUDNN_NON_DETERMINISTIC, setup.math);
    if (setup.math == CUDNN_TENSOR_OP_MATH)
      add(kSoundAlgorithm, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC,
          CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION);
    add(kSoundAlgorithm, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC, MathOfSound());
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnStatus_t Measure(size_t* bytes) const {
    *bytes = kWorkspace;
    return Status(IsValid());
  }

  // Computes data[goal] from the other two of x, w and y.
  cudnnStatus_t Run(cudnnHandle_t handle, int goal, std::array<const void*, 3> data, int algorithm,
                    const void* workspace, size_t bytes, const void* alpha,
                    const void* beta) const {
    if (!IsValid() || !x.Fits(data[0]) || !w.Fits(data[1]) || !y.Fits(data[2]) ||
        algorithm != kSoundAlgorithm || setup.math != MathOfSound() ||
        setup.math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION || bytes < kWorkspace ||
        !emulator::IsDeviceMemory(workspace, bytes) || FactorFor(x, alpha) != 1) {
      return CUDNN_STATUS_BAD_PARAM;
    }
    TheMachine().counts.tf32_calls += x.type == CUDNN_DATA_FLOAT && setup.math != CUDNN_FMA_MATH;
    return Enqueue(handle,
                   [*this, goal, data, kept = FactorFor(x, beta)] { Compute(goal, data, kept); });
  }

  // Like a product with the patches, it multiplies zeros for padding. In the input's gradient, any
  // weight may meet such a zero.
  void Compute(int goal, std::array<const void*, 3> data, double kept) const {
    std::vector<double> sums(std::array{x, w, y}[goal].size());
    for (size_t i = 0; kept != 0 && i < sums.size(); ++i)
      sums[i] = kept * gpu::Load<double>(x.Over(data[goal]), i);
    const int one = (goal + 1) % 3;
    const int other = (goal + 2) % 3;
    const gpu::Array first = x.Over(data[one]);
    const gpu::Array second = x.Over(data[other]);
    y.ForEach([&](int64_t image, int64_t k, int64_t p, int64_t q) {
      const int64_t first_channel = k / (y.c / setup.groups) * w.c;
      for (int64_t r = 0; r < w.h; ++r) {
        for (int64_t s = 0; s < w.w; ++s) {
          const int64_t row = setup.rows.Cell(p, r);
          const int64_t col = setup.cols.Cell(q, s);
          const bool is_padding = row < 0 || row >= x.h || col < 0 || col >= x.w;
          if (is_padding && goal == 0) continue;
          for (int64_t c = 0; c < w.c; ++c) {
            const std::array at = {x.At(image, first_channel + c, row, col), w.At(k, c, r, s),
                                   y.At(image, k, p, q)};
            const auto load = [&](gpu::Array array, int operand) {
              return is_padding && operand == 0 ? 0 : gpu::Load<double>(array, at[operand]);
            };
            sums[at[goal]] += load(first, one) * load(second, other);
          }
        }
      }
    });
    for (int64_t i = 0; goal == 0 && i < w.size(); ++i) {
      if (!std::isfinite(gpu::Load<double>(first, i))) std::ranges::fill(sums, NAN);
    }
    StoreAll(x.Over(data[goal]), sums);
  }

  Tensor x, w, y;
  cudnnConvolutionStruct setup;
};

struct Pooling {
  bool IsValid(const void* x_data, const void* y_data) const {
    return x.type == y.type && x.format == y.format && x.n == y.n && x.c == y.c &&
           y.h == setup.rows.Outputs(x.h, setup.height) &&
           y.w == setup.cols.Outputs(x.w, setup.width) && x.Fits(x_data) && y.Fits(y_data);
  }

  // Calls `visit(output, inputs)` with the offsets of each window.
  void ForEachWindow(const auto& visit) const {
    std::vector<int64_t> cells;
    y.ForEach([&](int64_t image, int64_t channel, int64_t p, int64_t q) {
      cells.clear();
      for (int tap = 0; tap < setup.height * setup.width; ++tap) {
        const int64_t row = setup.rows.Cell(p, tap / setup.width);
        const int64_t col = setup.cols.Cell(q, tap % setup.width);
        if (row < 0 || row >= x.h || col < 0 || col >= x.w) continue;
        cells.push_back(x.At(image, channel, row, col));
      }
      visit(y.At(image, channel, p, q), cells);
    });
  }

  Tensor x, y;
  cudnnPoolingStruct setup;
};

template <class T>
cudnnStatus_t Create(T** handle) {
  *handle = new T{};
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t Destroy(T* handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

using Images = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Setup = cudnnConvolutionDescriptor_t;

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) {
  return "the emulator refused the call";
}
void cudnnGetLastErrorString(char* message, size_t size) {
  std::snprintf(message, size, "%s", TheMachine().cudnn_has_room ? "" : "no room for a handle");
}
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return TheMachine().cudnn_has_room ? Create(handle)
                                     : CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}
cudnnStatus_t cudnnCreateTensorDescriptor(Images* x) { return Create(x); }
cudnnStatus_t cudnnDestroyTensorDescriptor(Images x) { return Destroy(x); }
cudnnStatus_t cudnnCreateFilterDescriptor(Filter* w) { return Create(w); }
cudnnStatus_t cudnnDestroyFilterDescriptor(Filter w) { return Destroy(w); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(Setup* setup) { return Create(setup); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(Setup setup) { return Destroy(setup); }
cudnnStatus_t cudnnCreatePoolingDescriptor(cudnnPoolingDescriptor_t* p) { return Create(p); }
cudnnStatus_t cudnnDestroyPoolingDescriptor(cudnnPoolingDescriptor_t p) { return Destroy(p); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(Images x, cudnnTensorFormat_t format, cudnnDataType_t type,
                                         int n, int c, int h, int w) {
  *x = {format, type, n, c, h, w};
  return Status(std::min({n, c, h, w}) > 0);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(Filter w, cudnnDataType_t type, cudnnTensorFormat_t format,
                                         int k, int c, int r, int s) {
  return cudnnSetTensor4dDescriptor(w, format, type, k, c, r, s);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(Setup setup, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  setup->rows = {pad_h, u, dilation_h};
  setup->cols = {pad_w, v, dilation_w};
  setup->compute = compute;
  return Status(mode == CUDNN_CROSS_CORRELATION && std::min(pad_h, pad_w) >= 0);
}

cudnnStatus_t cudnnSetConvolutionGroupCount(Setup setup, int groups) {
  setup->groups = groups;
  return Status(groups > 0);
}

cudnnStatus_t cudnnSetConvolutionMathType(Setup setup, cudnnMathType_t math) {
  setup->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Images x, Filter w, Setup setup,
                                                     Images y, int room, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranking) {
  return Convolution{*x, *w, *y, *setup}.Rank(room, count, ranking);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t, Filter w, Images y, Setup setup, Images x, int room, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* ranking) {
  return Convolution{*x, *w, *y, *setup}.Rank(room, count, ranking);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t, Images x, Images y, Setup setup, Filter w, int room, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* ranking) {
  return Convolution{*x, *w, *y, *setup}.Rank(room, count, ranking);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Images x, Filter w,
                                                      Setup setup, Images y,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return Convolution{*x, *w, *y, *setup}.Measure(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter w, Images y,
                                                           Setup setup, Images x,
                                                           cudnnConvolutionBwdDataAlgo_t,
                                                           size_t* bytes) {
  return Convolution{*x, *w, *y, *setup}.Measure(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, Images x, Images y,
                                                             Setup setup, Filter w,
                                                             cudnnConvolutionBwdFilterAlgo_t,
                                                             size_t* bytes) {
  return Convolution{*x, *w, *y, *setup}.Measure(bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Images x,
                                      const void* x_data, Filter w, const void* w_data, Setup setup,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, Images y, void* y_data) {
  return Convolution{*x, *w, *y, *setup}.Run(handle, 2, {x_data, w_data, y_data}, algorithm,
                                             workspace, bytes, alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w,
                                           const void* w_data, Images y, const void* y_data,
                                           Setup setup, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta,
                                           Images x, void* x_data) {
  return Convolution{*x, *w, *y, *setup}.Run(handle, 0, {x_data, w_data, y_data}, algorithm,
                                             workspace, bytes, alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Images x,
                                             const void* x_data, Images y, const void* y_data,
                                             Setup setup, cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter w, void* w_data) {
  return Convolution{*x, *w, *y, *setup}.Run(handle, 1, {x_data, w_data, y_data}, algorithm,
                                             workspace, bytes, alpha, beta);
}

cudnnStatus_t cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t setup, cudnnPoolingMode_t mode,
                                          cudnnNanPropagation_t nans, int height, int width,
                                          int pad_h, int pad_w, int stride_h, int stride_w) {
  *setup = {height, width, {pad_h, stride_h, 1}, {pad_w, stride_w, 1}};
  return Status(nans == CUDNN_PROPAGATE_NAN && pad_h < height && pad_w < width &&
                mode == CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING);
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t setup,
                                  const void* alpha, Images x, const void* x_data, const void* beta,
                                  Images y, void* y_data) {
  const Pooling pooling{*x, *y, *setup};
  if (!pooling.IsValid(x_data, y_data) || !AreOneAndZero(*x, alpha, beta)) return Status(false);
  return Enqueue(handle, [pooling, input = x->Over(x_data), output = y->Over(y_data)] {
    pooling.ForEachWindow([&](int64_t at, const std::vector<int64_t>& cells) {
      double value = 0;
      for (const int64_t cell : cells) value += gpu::Load<double>(input, cell) / cells.size();
      gpu::Store(output, at, value);
    });
  });
}

cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t setup,
                                   const void* alpha, Images y, const void* y_data, Images dy,
                                   const void* dy_data, Images x, const void* x_data,
                                   const void* beta, Images dx, void* dx_data) {
  const Pooling pooling{*dx, *dy, *setup};
  if (!pooling.IsValid(dx_data, dy_data) || !Pooling{*x, *y, *setup}.IsValid(x_data, y_data) ||
      !AreOneAndZero(*x, alpha, beta)) {
    return Status(false);
  }
  return Enqueue(handle, [pooling, input = dy->Over(dy_data), output = dx->Over(dx_data)] {
    std::vector<double> sums(pooling.x.size());
    pooling.ForEachWindow([&](int64_t at, const std::vector<int64_t>& cells) {
      for (const int64_t cell : cells) sums[cell] += gpu::Load<double>(input, at) / cells.size();
    });
    StoreAll(output, sums);
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
