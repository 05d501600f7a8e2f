// The one place that calls oneDNN, in version 2 or 3.
//
// Everything here runs on the calling thread alone, and kernels spread slices of their work over
// the host's pool. OpenMP's own threads would spin at a barrier whenever one of them lost its core.
#pragma once

#include <memory>
#include <optional>

#include "simd/routines.h"

namespace tuned::dnn {

// Keeps oneDNN's OpenMP runtime mapped for good, since its threads may outlive the plugin. Turns
// off oneDNN's own cache, which would keep 1,024 primitives beyond any memory limit and any
// session.
void Prepare();

// Returns false, having done nothing, unless A is a plain or a transposed matrix. It ignores the
// epilogue.
bool Multiply(const Product& product);

// Compiled for fixed shapes. Many threads may run it at once, each with scratch memory of its own.
class Primitive {
 public:
  struct State;
  explicit Primitive(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  int64_t scratch_floats() const;
  void Run(std::initializer_list<const float*> inputs, float* output, float* scratch) const;

 private:
  std::shared_ptr<const State> state_;
};

enum class Pass { kForward, kInputGradient, kFilterGradient };

// A convolution in NHWC, whose filter has a layout of oneDNN's choice.
struct Convolution {
  Primitive convolve;  // takes {x, filter}, {dy, filter} or {x, dy}
  Primitive reorder;   // from HWIO to that layout; for the filter's gradient, the other way
  int64_t filter_floats;
};

// oneDNN's maximum is of no use: it drops NaNs, and turns -inf into the lowest finite number.
enum class PoolingKind { kAverage, kAverageGradient };

// These give nothing if oneDNN has no tuned code for the geometry, which must not be empty. What
// they make counts against the memory limit of the runtime of `load`.
std::optional<Convolution> MakeConvolution(const od_load* load, Pass pass,
                                           const od::WindowGeometry& geometry);
std::optional<Primitive> MakePooling(const od_load* load, PoolingKind kind,
                                     const od::WindowGeometry& geometry);

// Whether oneDNN uses AMX here. On Linux, the first call asks the system for those registers.
bool HasAmx();

inline constexpr int64_t kPanelWidth = 64;
// Takes {A, B}: dense rows of bfloat16 pairs or of byte quads, and Panels of that width. It gives
// dense rows of sums.
std::optional<Primitive> MakeWordProduct(const od_load* load, Arithmetic arithmetic, int64_t m,
                                         int64_t n, int64_t words);

}  // namespace tuned::dnn
