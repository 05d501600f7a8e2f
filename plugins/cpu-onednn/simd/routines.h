// The plugin's own inner loops. Highway compiles each source of this folder once for each of
// targets.h, and each target fills one table of Routines. A routine runs on the calling thread, and
// trusts its arguments.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include <opdock/plugin/window.hpp>
#include "common/update_loop.h"

namespace tuned {

inline constexpr int kMaxLanes = 16;

// What happens to a sum before it is stored, from left to right:
//
//   clamp((sum + early addend + bias + offset) * scale + shift + late addend)
//
// The addend is a matrix like the result, and the others have a number for each column. What is
// null is left out.
struct Epilogue {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  const float* bias = nullptr;
  const float* offset = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;  // only with a scale
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  bool adds_early = false;
  float low = -kInfinity;
  float high = kInfinity;

  // For the block that starts at this column, and at this index among the addend's elements.
  Epilogue From(int64_t column, int64_t element) const {
    Epilogue moved = *this;
    for (const float** row : {&moved.bias, &moved.offset, &moved.scale, &moved.shift}) {
      if (*row != nullptr) *row += column;
    }
    if (addend != nullptr) moved.addend += element;
    return moved;
  }
  bool clamps() const { return low != -kInfinity; }
  bool empty() const {
    return bias == nullptr && scale == nullptr && addend == nullptr && !clamps();
  }
};

// Rows of floats, of which each starts `stride` after the one before.
template <class Float>
struct Rows {
  Float* operator[](int64_t row) const { return first + row * stride; }

  Float* first = nullptr;
  int64_t stride = 0;
};

// Where the rows or the columns of a matrix start: evenly spaced, or anywhere.
struct Offsets {
  int64_t stride = 0;
  const int64_t* table = nullptr;

  int64_t operator[](int64_t i) const { return table != nullptr ? table[i] : i * stride; }
};

// Adjacent rows of a product whose sums have only some of the k terms, as at the edge of an image.
struct RowGroup {
  int64_t end;                          // it begins where the group before it ends
  std::span<const od::Interval> terms;  // in order
};

// What the 32-bit elements of a product's A and B are. One that holds several terms is a *word*.
enum class Arithmetic : uint8_t {
  kFloat,
  kBFloat16Pairs,  // two terms each, with float sums
  // With these two, C has the bits of int32s, which wrap around. There is no epilogue.
  kByteQuads,    // four terms each, of uint8 in A and int8 in B
  kWholeFloats,  // floats that are bytes, so that kBlockDepth terms sum exactly
};

// C[m, n] = A[m, k] B[k, n], with k > 0. A(i, j) is a[a_rows[i] + a_cols[j]], so A can be the
// patches of an image without a copy. The bits of an element depend on k, but on neither m nor n.
struct Product {
  static constexpr int64_t kFlatRows = 3;
  // The terms that are summed in registers. The sums of such blocks are added up in C.
  static constexpr int64_t kBlockDepth = 256;
  // A's share of that depth stays in the L2 cache from one panel of B to the next. A product with
  // groups has no more rows than this.
  static constexpr int64_t kBlockRows = 448;

  int64_t PackedFloats(int64_t panel_width) const {
    return k * ((n + panel_width - 1) / panel_width * panel_width);
  }

  // If B is packed, for a multiple of the panels' width.
  const float* BFromColumn(int64_t column) const {
    if (packed_depth > 0) return b + column * packed_depth;
    return b + column * (b_transposed ? b_stride : 1);
  }
  // Makes B what MatrixRoutines::pack made of it.
  void UsePacked(const float* panels, int64_t panel_width) {
    b = panels;
    b_stride = panel_width;
    b_transposed = false;
    packed_depth = k;
  }

  int64_t m, n, k;
  const float* a;
  Offsets a_rows, a_cols;
  // If set, what happens to A on its way in. A then has evenly spaced, contiguous rows, and
  // `staging` has room for it, with rows of whole cache lines.
  const Epilogue* prologue = nullptr;
  float* staging = nullptr;
  const float* b;
  int64_t b_stride;
  bool b_transposed = false;
  int64_t packed_depth = 0;  // if B is packed: the rows of each panel
  float* c;
  int64_t c_stride;
  Offsets c_rows = {1};              // which row of C, and of the addend, each row of A gives
  std::span<const RowGroup> groups;  // if there are none, every row has every term
  const float* next_b = nullptr;     // of the caller's next product, to be prefetched
  // Whether to use the loops for at most kFlatRows rows and a plain B. They sum in another order.
  bool is_flat = false;
  bool accumulate = false;  // add to what C holds; there is then no addend
  Epilogue epilogue;
  Arithmetic arithmetic = Arithmetic::kFloat;  // any other is never flat
};

// Up to one vector of adjacent outputs in a row of a pooling with few channels. Tap t of output i
// reads element input + t * channels + lanes[i] of the input row, and lanes span two vectors.
struct Strip {
  std::array<int32_t, kMaxLanes> lanes;
  std::array<float, kMaxLanes> cells;  // how many taps of each output fall on the input
  int64_t input;
  int64_t output;
  int64_t count;
  od::Interval taps;  // that fall on the input for any of the outputs
};

// Pooling is fastest on multiples of this many rows.
inline constexpr int kPooledRows = 4;

// A pooling in NHWC that is not empty. NCHW is the case of many images with one channel.
struct Pooling {
  od::WindowAxis rows, cols;
  int64_t channels;
  std::span<const Strip> strips;  // if there are none, vectors run along the channels
  // For the gradient of the average: the windows that cover each input row and column, and one over
  // the number of cells that each window has along that axis.
  std::span<const od::Interval> row_windows, col_windows;
  std::span<const float> row_weights, col_weights;
};

// A depthwise convolution of one image in NHWC, with one filter for each channel. It may cover only
// some of the channels, at which the filter, the output and the epilogue then start.
struct Depthwise {
  od::WindowAxis rows, cols;
  int64_t channels;
  int64_t all_channels;
  const float* filter;
  bool is_finite;  // the filter is, so that padding may be multiplied as zeros
  Epilogue epilogue;
  float* y;
  // The input has just those channels. Its row r is row (r - first_row) % x_rows of this memory.
  const float* x;
  int64_t first_row;
  int64_t x_rows;
};

// Adjacent outputs of a depthwise convolution, and the input cells that one of their taps reads.
struct TapRow {
  int64_t pixels;
  int64_t channels;
  int64_t step;  // from one of those cells to the next
};

// Rows of a batch normalization, with a column for each channel.
struct BatchRows {
  const float* x;
  const float* center;  // for each channel; it is subtracted from x
  const float* dy;      // like x
  int64_t rows, channels;
};

// dx = gain * (dy - shift - (x - center) * slope), with these numbers for each channel.
struct BatchNormSlopes {
  const float* gain;
  const float* shift;
  const float* slope;
};

// Each row less its mean, over the root of its variance plus epsilon, times scale, plus shift.
struct LayerNorm {
  int64_t width;
  float epsilon;
  const float* scale;  // for each column; may be null, like `shift`
  const float* shift;
  // Whether it is spelled x * factor + (shift - mean * factor), which rounds differently.
  bool is_multiplied_out;
};

// Those of one tensor ignore their second operand. The costly ones come last, from kDivide on.
enum class Operation : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  kNegate,
  kAbs,
  kCopy,
  kSign,
  kFloor,
  kCeil,
  kRound,
  kRoundToHalf,
  kRoundToBFloat16,
  kRelu,
  kRelu6,
  kLeakyRelu,
  // Comparisons give masks of all ones or all zeros, by which kKeep and kDrop filter their second
  // operand. kCombine joins two such halves.
  kGreater,
  kGreaterEqual,
  kEqual,
  kNotEqual,
  kKeep,
  kDrop,
  kCombine,
  kReluGrad,
  kRelu6Grad,
  kTanhGrad,
  kSigmoidGrad,
  kDivide,
  kSqrt,
  kRsqrt,
  kExp,
  kLog,
  kErf,
  kErfc,
  kElu,
  kTanh,
  kSigmoid,
  kSwish,
  kGelu,
  kCount,  // of those above
};

// Of each row, which is not empty: kMaximum or kMinimum, in which NaN wins, or kMultiply.
struct RowFold {
  Operation operation;
  bool of_magnitudes;
  int64_t width = 0;
};

using Binary = void (*)(const float* a, const float* b, float* y, int64_t count);
// Rows are numbered through the whole batch.
using Pool = void (*)(const Pooling& pooling, const float* x, float* y, od::Interval rows);

// In element-wise routines, the result may be one of the operands.
struct ElementwiseRoutines {
  Binary operator[](Operation operation) const {
    return operations[static_cast<size_t>(operation)];
  }

  std::array<Binary, static_cast<size_t>(Operation::kCount)> operations;
  // Fills y with copies of the first `period` elements of x. `count` is a multiple of that.
  void (*repeat)(const float* x, int64_t period, float* y, int64_t count);
  // Fills row i of y with x[i].
  void (*stretch)(const float* x, int64_t width, float* y, int64_t rows);
  void (*apply_epilogue)(Rows<const float> x, const Epilogue& epilogue, Rows<float> y, int64_t rows,
                         int64_t width);
  void (*add_scalar)(const float* x, float scalar, float* y, int64_t count);
  float (*sum)(const float* x, int64_t count);
  void (*add_rows)(const float* x, int64_t rows, int64_t stride, float* sums, int64_t width);
  void (*softmax)(const float* logits, float* y, int64_t rows, int64_t width);
  void (*layer_norm)(const LayerNorm& norm, const float* x, float* y, int64_t rows);
  // Returns the loss of one row. `gradient` is distinct from the operands.
  float (*cross_entropy)(const float* logits, const float* labels, float* gradient, int64_t width);
};

struct MatrixRoutines {
  int64_t panel_width;  // divides 64
  // Copies B to panels of `panel_width` columns.
  void (*pack)(const Product& product, float* panels);
  void (*multiply)(const Product& product);
  // y(j, i) = x(i, j)
  void (*transpose)(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
                    int64_t cols);
  // Whether the CPU has the instructions for kBFloat16Pairs, and for kByteQuads.
  bool has_pairs = false;
  bool has_quads = false;
};

struct ConversionRoutines {
  // By the other dtype: half, bfloat16, int8, uint8 and int32, and for `widen` also bool.
  std::array<void (*)(const void* x, float* y, int64_t count), od::kDTypeFacts.size()> widen;
  std::array<void (*)(const float* x, void* y, int64_t count), od::kDTypeFacts.size()> narrow;
  // These round to bfloat16, and fill a lone term's word up with zero. Word i of the first is made
  // of element i of two rows, of which the second may be null. The other pairs the neighbours in
  // each row, and exists only with MatrixRoutines::has_pairs.
  void (*pair_rows)(const float* first, const float* second, float* words, int64_t count);
  void (*pair_columns)(Rows<const float> x, float* words, int64_t rows, int64_t cols);
  // Adds two rows that have the bits of int32s.
  void (*finish_sums)(const float* sums, const float* offsets, bool gives_floats, float* y,
                      int64_t count);
};

struct PoolingRoutines {
  Pool average, max;
  Pool average_grad;  // from dy to rows of dx; `y` is where the first of them goes
  void (*max_grad)(const Pooling& pooling, const float* image, const float* dy, float* dx);
};

struct BatchNormRoutines {
  // Gives two rows: the sums of dy, and of dy * (x - center). If dy is null, x - center stands in.
  void (*moments)(const BatchRows& rows, float* sums);
  void (*input_gradient)(const BatchRows& rows, const BatchNormSlopes& slopes, float* dx);
};

struct Routines {
  int lanes;
  std::span<const update::Binding> updates;
  ElementwiseRoutines elementwise;
  ConversionRoutines conversions;
  MatrixRoutines matrix;
  PoolingRoutines pooling;
  // These add the tap's terms to the gradient of the input, and to that of its weights.
  void (*spread_tap)(const TapRow& row, const float* dy, const float* weights, float* dx);
  void (*correlate_tap)(const TapRow& row, const float* dy, const float* x, float* sums);
  BatchNormRoutines batch_norm;
  void (*fold_rows)(const RowFold& fold, const float* x, float* y, int64_t rows);
  void (*depthwise)(const Depthwise& depthwise, int64_t output_row);
};

// The baseline is SSSE3 on x86, and NEON on Arm.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// For the newest instruction set up to `limit` that the CPU has. Nothing if it lacks the baseline.
std::optional<Routines> ChooseRoutines(Isa limit);

}  // namespace tuned
