// The arguments of each kernel, and how to get the kernel for a dtype.
//
// Arguments hold only pointers and integers, without padding, so that two launches can be compared
// by their bytes.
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

constexpr bool IsFloat(int64_t dtype) {
  return dtype == OD_FLOAT32 || dtype == OD_FLOAT64 || dtype == OD_FLOAT16 || dtype == OD_BFLOAT16;
}

// The elements that a thread takes at once, where the layout allows vector loads.
inline constexpr int kLanes = 4;

// What a thread takes at once. Doubles fill the bus well enough without vector loads.
enum class Lanes : uint8_t { kOneDouble, kOneFloat, kFloats };

constexpr int CountOf(Lanes lanes) { return lanes == Lanes::kFloats ? kLanes : 1; }

// ---- Element-wise ops ----

// clang-format off
enum class MapOp : uint8_t {
  kStore, kCopy, kRoundToHalf, kRoundToBFloat16,
  kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual, kIsNan, kSelect,
  kAdd, kSub, kMul, kDiv, kDivNoNan, kMulNoNan, kPow, kMaximum, kMinimum, kSquaredDifference,
  kAbs, kNeg, kSign, kSquare, kReciprocal, kSqrt, kRsqrt, kFloor, kCeil, kExp, kLog, kLog1p, kErf,
  kErfc, kTanh, kSigmoid, kRelu, kRelu6, kLeakyRelu, kElu, kSelu, kSoftplus,
  kReciprocalGrad, kSqrtGrad, kRsqrtGrad, kTanhGrad, kSigmoidGrad, kReluGrad, kRelu6Grad,
  kLeakyReluGrad, kEluGrad, kSeluGrad, kSoftplusGrad,
};
// clang-format on

// The instructions that each element goes through. Input i starts in register i.
struct Program {
  static constexpr int kMaxInputs = 8;
  static constexpr int kMaxOutputs = 6;
  static constexpr int kMaxRegisters = 12;  // with kLanes floats, 48 KiB for a block
  static constexpr int kMaxLength = 56;

  // Beside the registers, an operand may be one of these. As a target, kLast means no register.
  static constexpr uint8_t kLast = kMaxRegisters;  // the result before this one
  static constexpr uint8_t kConstant = kLast + 1;

  struct Instruction {
    MapOp op;
    std::array<uint8_t, 3> operands;
    uint32_t target;         // a register; for kStore, which has no result, an output
    uint32_t constant_bits;  // of a float
  };

  int32_t inputs = 0;
  int32_t length = 0;
  int64_t registers = 0;
  std::array<Instruction, kMaxLength> instructions{};
};

// The outputs are dense, and may be inputs too.
struct FormulaArgs {
  Program program;
  std::array<Array, Program::kMaxInputs> inputs;
  std::array<Array, Program::kMaxOutputs> outputs;
  Walk<Program::kMaxInputs> walk;
  int64_t count;
  const int* fault_flag;  // null unless the outputs are variables
};
// Vectors run along the innermost axis.
Kernel FormulaKernel(Lanes lanes, int64_t registers);

struct CastArgs {
  Array input, output;
  int64_t count;
};
Kernel CastKernel(od_dtype from);

// ---- Moving elements ----
//
// These kernels move *units* of 1, 2, 4, 8 or 16 bytes, which may each be several elements.

struct CopyArgs {
  const std::byte* source;
  std::byte* target;
  Walk<2> walk;  // in bytes, of the source and the target
  int64_t count;
};
Kernel CopyKernel(size_t unit);

// Matrices that are dense along their rows in the source, and along their columns in the target.
struct TransposeArgs {
  static constexpr int kTile = 32;

  const std::byte* source;
  std::byte* target;
  Walk<2> matrices;  // in bytes, as are the strides
  int64_t rows, cols;
  int64_t source_stride, target_stride;
  Divisor tiles_across, tiles_down;
  int64_t tiles;  // of all matrices
};
Kernel TransposeKernel(size_t unit);

enum class Direction : int64_t { kJoin, kCut };

// Matrices that lie side by side in a whole. Row r of the grid moves pieces[r].
struct PiecesArgs {
  struct Piece {
    void* data;  // if null, a join gives zeros and a cut does nothing
    int64_t start;
    Divisor width;
  };

  Direction direction;
  void* whole;
  int64_t rows, pitch;
  std::array<Piece, 16> pieces;
};
Kernel PiecesKernel(size_t unit);

// From [outer, rows, inner] to [outer, picks, inner].
struct GatherArgs {
  const void* source;
  void* target;
  Array indices;
  int64_t rows;
  Divisor picks, inner;
  Divisor outer_per_batch;  // each batch has its own `picks` indices
  int64_t count;
};
Kernel GatherKernel(size_t unit);

// From indices [outer, inner] to [outer, depth, inner].
struct OneHotArgs {
  Array indices;
  const void* on;
  const void* off;
  void* target;
  Divisor depth, inner;
  int64_t count;
};
Kernel OneHotKernel(size_t unit);

// ---- Reductions ----

enum class ReduceOp : int64_t { kSum, kProduct, kMax, kMin, kAny, kAll };

// How to fold elements. A term of a sum is an element less its center, times its factor or itself.
struct Fold {
  ReduceOp op = ReduceOp::kSum;
  Array centers;  // optional, with one for each output
  Array factors;  // optional, with one for each element
  int64_t squares = 0;
  int64_t divisor = 1;  // of the result
};

// Part p, in row p of the grid, folds its terms of each output into output[p][...].
struct ReduceArgs {
  Fold fold;
  Array input, output;
  Walk<1> kept, folded;
  int64_t outputs, terms, terms_per_part;
  int64_t lanes_are_outputs;  // else a vector holds terms of one output
  int64_t width, step;        // of the team that shares a thread's outputs
};
Kernel ReduceKernel(Lanes lanes, ReduceOp op);

// ---- Rows ----

struct Rows {
  int64_t count, length;
  int64_t width;  // of the team that shares a row
};

enum class SoftmaxOp : int64_t { kSoftmax, kLogSoftmax, kCrossEntropy, kSparseCrossEntropy };

struct SoftmaxArgs {
  SoftmaxOp op;
  Array logits, labels, output, losses;
  Rows rows;
};
Kernel SoftmaxKernel(Lanes lanes);

// See common::LayerNormForm. The scale and the shift are optional.
struct LayerNormArgs {
  Array x, scale, shift, y;
  Rows rows;
  uint32_t epsilon_bits;
  uint32_t is_multiplied_out;
};
Kernel LayerNormKernel(Lanes lanes);

// ---- Pooling ----

struct Extent {
  int64_t input, output, window, stride, dilation, pad;  // `pad` is the padding in front
  bool operator==(const Extent&) const = default;
};

// kWinners finds the first maximum of each window, and kMaxGrad then hands the gradient to those.
enum class PoolOp : int64_t { kAverage, kAverageGrad, kMax, kWinners, kMaxGrad };

// Images are NHWC. NCHW is that, with each channel as an image of its own.
struct PoolArgs {
  Array source, result;  // x and y, or dy and dx
  uint32_t* winners;     // for each output, the number of a cell of its image
  Extent rows, cols;
  Divisor row_stride, col_stride;
  Divisor height, width, channels;  // of what the kernel writes
  int64_t count;
};
// Vectors run along the channels.
Kernel PoolKernel(PoolOp op, Lanes lanes);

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
  const double* witness;  // optional; if it is finite, there is nothing to do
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

// A bitonic sort of the keys `index << position_bits | position`. Negative indices go last.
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

// Adds up the rows of `data` that have one index, in their order.
struct SegmentSumArgs {
  Array data, output;
  const uint64_t* keys;  // sorted
  int64_t rows, position_bits;
  Divisor width;
  int64_t count;  // of the output's elements
};
Kernel SegmentSumKernel(Lanes lanes);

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
  int64_t rows, position_bits;
  Divisor width;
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

// Steps are counted in int64 scalars, which wrap around. One block does it.
struct CountArgs {
  const uint64_t* count;
  const uint64_t* increment;  // optional
  uint64_t* result;
  const int* fault_flag;  // null unless the result is a variable
};
Kernel CountKernel();

Kernel AssignAddKernel(od_dtype dtype);
Kernel AssignSubKernel(od_dtype dtype);
Kernel ScatterAddKernel(od_dtype dtype);
Kernel ScatterSubKernel(od_dtype dtype);
Kernel ScatterUpdateKernel(od_dtype dtype);

}  // namespace gpu
