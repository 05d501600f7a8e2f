// The plugin's own inner loops. Highway compiles each source of this folder once for each of
// targets.h, and each target fills one table of Routines. A routine runs on the calling thread, and
// trusts its arguments.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "common/update_loop.h"
#include "common/window.h"

namespace tuned {

inline constexpr int kMaxLanes = 16;

// What happens to a sum before it is stored: clamp((sum + bias + offset) * scale + shift), from
// left to right. Each of the four has a number for each column, or is null and left out.
struct Epilogue {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  const float* bias = nullptr;
  const float* offset = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  float low = -kInfinity;
  float high = kInfinity;

  Epilogue From(int64_t column) const {
    const auto from = [&](const float* row) { return row != nullptr ? row + column : nullptr; };
    return {from(bias), from(offset), from(scale), from(shift), low, high};
  }
  // An offset comes only with a bias, and a shift only with a scale.
  bool empty() const { return bias == nullptr && scale == nullptr && low == -kInfinity; }
};

// Where the rows or the columns of a matrix start: evenly spaced, or anywhere.
struct Offsets {
  int64_t stride = 0;
  const int64_t* table = nullptr;

  int64_t operator[](int64_t i) const { return table != nullptr ? table[i] : i * stride; }
};

// C[m, n] = A[m, k] B[k, n], with k > 0. A(i, j) is a[a_rows[i] + a_cols[j]], so A can be the
// patches of an image without a copy.
struct Product {
  static constexpr int64_t kFlatRows = 3;
  static constexpr int64_t kFlatPanelWidth = 64;

  int64_t PackedFloats(int64_t panel_width) const {
    return k * ((n + panel_width - 1) / panel_width * panel_width);
  }

  // For a multiple of the panels' width.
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
  const float* b;
  int64_t b_stride;
  bool b_transposed = false;
  int64_t packed_depth = 0;  // if B is packed: the rows of each panel
  float* c;
  int64_t c_stride;
  // Whether to use the loops for at most kFlatRows rows and a B that is not transposed. They sum in
  // another order.
  bool is_flat = false;
  bool accumulate = false;  // add to what C holds
  Epilogue epilogue;
};

// Up to one vector of adjacent outputs in a row of a pooling with few channels. Tap t of output i
// reads element input + t * channels + lanes[i] of the input row, and lanes span two vectors.
struct Strip {
  std::array<int32_t, kMaxLanes> lanes;
  std::array<float, kMaxLanes> cells;  // how many taps of each output fall on the input
  int64_t input;
  int64_t output;
  int64_t count;
  common::Interval taps;  // that fall on the input for any of the outputs
};

// Pooling is fastest on multiples of this many rows.
inline constexpr int kPooledRows = 4;

// A pooling in NHWC that is not empty. NCHW is the case of many images with one channel.
struct Pooling {
  common::WindowAxis rows, cols;
  int64_t channels;
  std::span<const Strip> strips;  // if there are none, vectors run along the channels
  // For the gradient of the average: the windows that cover each input row and column, and one over
  // the number of cells that each window has along that axis.
  std::span<const common::Interval> row_windows, col_windows;
  std::span<const float> row_weights, col_weights;
};

// A depthwise convolution in NHWC with one filter for each channel.
struct Depthwise {
  common::WindowAxis rows, cols;
  int64_t channels;
  const float* filter;
  Epilogue epilogue;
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
  kRelu,
  kRelu6,
  kLeakyRelu,
  // Comparisons give masks of all ones or all zeros, by which kKeep and kDrop filter their second
  // operand. kCombine joins two such halves.
  kGreater,
  kGreaterEqual,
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
  kErf,
  kErfc,
  kElu,
  kTanh,
  kSigmoid,
  kCount,  // of those above
};

using Binary = void (*)(const float* a, const float* b, float* y, int64_t count);
// Rows are numbered through the whole batch.
using Pool = void (*)(const Pooling& pooling, const float* x, float* y, common::Interval rows);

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
  void (*apply_epilogue)(const float* x, Epilogue epilogue, float* y, int64_t rows, int64_t width);
  void (*add_scalar)(const float* x, float scalar, float* y, int64_t count);
  float (*sum)(const float* x, int64_t count);
  void (*add_rows)(const float* x, int64_t rows, int64_t stride, float* sums, int64_t width);
  void (*softmax)(const float* logits, float* y, int64_t rows, int64_t width);
  // Returns the loss of one row. `gradient` is distinct from the operands.
  float (*cross_entropy)(const float* logits, const float* labels, float* gradient, int64_t width);
};

struct MatrixRoutines {
  int64_t panel_width;  // divides 64
  // Copies B to panels of `panel_width` columns, or for a flat product of kFlatPanelWidth.
  void (*pack)(const Product& product, int64_t width, float* panels);
  void (*multiply)(const Product& product);
  // y(j, i) = x(i, j)
  void (*transpose)(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
                    int64_t cols);
};

struct PoolingRoutines {
  Pool average, max;
  Pool average_grad;  // from dy to rows of dx; `y` is where the first of them goes
  void (*max_grad)(const Pooling& pooling, const float* image, const float* dy, float* dx);
};

struct Routines {
  int lanes;
  std::span<const update::Binding> updates;
  ElementwiseRoutines elementwise;
  MatrixRoutines matrix;
  PoolingRoutines pooling;
  // Output rows are numbered through the whole batch.
  void (*depthwise)(const Depthwise& depthwise, const float* x, float* y, common::Interval rows);
};

// The baseline is SSSE3 on x86, and NEON on Arm.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// For the newest instruction set up to `limit` that the CPU has. Nothing if it lacks the baseline.
std::optional<Routines> ChooseRoutines(Isa limit);

}  // namespace tuned
