// The two ways to run a convolution or one of its gradients.
#pragma once

#include <memory>

#include "context.h"
#include "onednn.h"

namespace tuned {

using dnn::Pass;

// One pass, prepared for one geometry that is not empty. Images are NHWC, and filters HWIO.
class Convolver {
 public:
  virtual ~Convolver() = default;

  // The operands are {x, filter}, {dy, filter} or {x, dy}. Only the forward pass has an epilogue.
  virtual void Run(const od::Call& call, const float* first, const float* second, float* result,
                   Epilogue epilogue) const = 0;
};

// Each slice of the batch adds a partial gradient of the filter, so their number is limited.
inline constexpr int64_t kMaxPartialFilters = 16;

inline int64_t FilterFloats(const common::WindowGeometry& g) {
  return g.rows.window * g.cols.window * (g.in_channels / g.groups) * g.out_channels;
}

// Null if oneDNN has no tuned code for the geometry.
std::unique_ptr<Convolver> MakeOneDnnConvolver(const Context& context, Pass pass,
                                               const common::WindowGeometry& geometry);

// Takes any geometry. It has no cost for each call, and wastes nothing on few input channels.
std::unique_ptr<Convolver> MakeDirectConvolver(const Context& context, Pass pass,
                                               const common::WindowGeometry& geometry);

}  // namespace tuned
