// The arguments of each kernel, and how to get the kernel for a dtype.
//
// Arguments hold only pointers and 64-bit integers. They then have no padding, and two launches can
// be compared by their bytes.
#pragma once

#include <opdock/plugin.h>

#include <span>

#include "common/philox.h"
#include "common/update_rules.h"
#include "kernels/grid.h"

namespace gpu {

// Elements in device memory. Most kernels learn the dtype as they run, and are compiled only for
// the three types to compute in: float, double and int64_t.
struct Array {
  void* data = nullptr;
  int64_t dtype = OD_NO_DTYPE;
};

// The elements that a thread takes at once, where the layout allows vector loads.
inline constexpr int kLanes = 4;

// ---- Element-wise ops ----

// clang-format off
enum class MapOp : int64_t {
  // For every dtype.
  kOne, kAdd, kSub, kMul, kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual,
  kSelect,
  // For floats.
  kDiv, kDivNoNan, kMulNoNan, kPow, kMaximum, kMinimum, kSquaredDifference,
  kAbs, kNeg, kSign, kSquare, kReciprocal, kSqrt, kRsqrt, kFloor, kCeil, kExp, kLog, kLog1p, kErf,
  kTanh, kSigmoid, kRelu, kRelu6, kLeakyRelu, kElu, kSelu, kSoftplus,
  kReciprocalGrad, kSqrtGrad, kRsqrtGrad, kTanhGrad, kSigmoidGrad, kReluGrad, kRelu6Grad,
  kLeakyReluGrad, kEluGrad, kSeluGrad, kSoftplusGrad,
};
// clang-format on

struct MapArgs {
  MapOp op;
  int64_t alpha_bits;  // of a float
  std::array<Array, 3> inputs;
  Array output;
  Walk<3> walk;
  int64_t count;
};
// With `vectors`, the innermost axis has a multiple of kLanes elements, aligned for vector loads.
Kernel MapKernel(od_dtype dtype, bool vectors);

struct CastArgs {
  Array input, output;
  int64_t count;
};
Kernel CastKernel(od_dtype from);

// ---- Moving elements ----

struct CopyArgs {
  const void* source;
  void* target;
  Walk<2> walk;  // of the source and the target
  int64_t count;
};
Kernel CopyKernel(size_t element_size);

// From [outer, rows, inner] to [outer, picks, inner].
struct GatherArgs {
  const void* source;
  void* target;
  Array indices;
  int64_t rows, picks, inner;
  int64_t outer_per_batch;  // each batch has its own `picks` indices
  int64_t count;
};
Kernel GatherKernel(size_t element_size);

// ---- Reductions ----

enum class ReduceOp : int64_t { kSum, kSumOfSquares, kProduct, kMax, kMin };

// Part p, in row p of the grid, folds its terms of each output into output[p][...].
struct ReduceArgs {
  ReduceOp op;
  Array input, output;
  Walk<1> kept, folded;
  int64_t outputs, terms, terms_per_part, divisor;
  int64_t width;  // how many threads share an output: a power of two
  int64_t step;   // how far apart they are: 1, or kThreads / width
};
Kernel ReduceKernel();

enum class SoftmaxOp : int64_t { kSoftmax, kLogSoftmax, kCrossEntropy, kSparseCrossEntropy };

struct SoftmaxArgs {
  SoftmaxOp op;
  Array logits, labels, output, losses;
  int64_t rows, classes;
  int64_t width;  // how many threads share a row: a power of two
};
Kernel SoftmaxKernel(od_dtype dtype);

// ---- Pooling ----

struct Extent {
  int64_t input, output, window, stride, dilation, pad;  // `pad` is the padding in front
  bool operator==(const Extent&) const = default;
};

enum class PoolOp : int64_t { kAverage, kAverageGrad, kMax, kMaxGrad };

// Images are NHWC. NCHW is that, with each channel as an image of its own.
struct PoolArgs {
  Array x, dy, result;
  Extent rows, cols;
  int64_t channels, count;
};
// With `vectors`, the channels are a multiple of kLanes, aligned for vector loads. Not for
// kMaxGrad.
Kernel PoolKernel(PoolOp op, od_dtype dtype, bool vectors);

// ---- Convolution ----

// Which of x, w and y is computed from the other two. Their gradients stand in for them.
enum class Goal : int64_t { kInput, kFilter, kOutput };

// A tensor of a convolution, with the strides of N, C, H and W, or of K, C, R and S.
struct Strided {
  Array array;
  std::array<int64_t, 4> strides;
};

// Computes each NaN of the goal again, from only the terms that the op has.
struct ResumArgs {
  Goal goal;
  Strided x, w, y;
  Extent rows, cols;
  int64_t batch, group_inputs, group_outputs;  // the last two count channels
  std::array<int64_t, 4> dims;                 // of the goal, in the order of its strides
  int64_t count;
};
Kernel ResumKernel(od_dtype dtype);

// ---- Random numbers ----

enum class Distribution : int64_t { kUniform, kNormal, kTruncatedNormal };

struct RandomArgs {
  Distribution distribution;
  const common::PhiloxPosition* start;
  Array output;
  int64_t count;
};
Kernel RandomKernel(od_dtype dtype);

// ---- Indices ----

// A bitonic sort of the keys `index << position_bits | position`.
struct SortArgs {
  Array indices;  // if set, the keys are made from these first
  uint64_t* keys;
  int64_t count, position_bits;
  int64_t size, stride;  // the stage, and for SortStepKernel the distance within it
};
inline constexpr int64_t kSortTile = 2048;
// One block for each tile does all steps that stay in it: of stage `size`, or with `indices` of all
// stages up to that.
Kernel SortTilesKernel();
Kernel SortStepKernel();

// ---- Updates of variables ----

struct alignas(16) Update {
  struct Scalar {
    Array on_device;
    double value;  // if `on_device` is not set
  };

  std::array<void*, 4> state;
  void* gradient;
  std::array<Scalar, 6> scalars;
  int64_t count;  // of the gradient's elements
  int32_t dtype;
  bool option;
};

// Row r of the grid runs items[r].
struct BatchArgs {
  const void* items;
  const int* fault_flag;
};

struct SparseArgs {
  const Update* update;
  const int* fault_flag;
  const uint64_t* keys;  // sorted
  int64_t rows, position_bits, width;
  int64_t gradient_step;  // 0 if one scalar serves all elements, else 1
};

using KernelFinder = Kernel (*)(od_dtype dtype);

struct RuleKernel {
  const update::Family* family;
  KernelFinder find;  // null if the rule lacks this form
};
// Both follow update::AllRules.
std::span<const RuleKernel> DenseRules();
std::span<const RuleKernel> SparseRules();

Kernel AssignAddKernel(od_dtype dtype);
Kernel AssignSubKernel(od_dtype dtype);
Kernel ScatterAddKernel(od_dtype dtype);
Kernel ScatterSubKernel(od_dtype dtype);
Kernel ScatterUpdateKernel(od_dtype dtype);

}  // namespace gpu
