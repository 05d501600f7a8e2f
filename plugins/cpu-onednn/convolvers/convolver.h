// The ways to run a convolution or one of its gradients.
#pragma once

#include <memory>

#include "context.h"
#include "convolvers/patches.h"
#include "onednn.h"

namespace tuned {

using dnn::Pass;

// One pass, prepared for one geometry that is not empty. Images are NHWC, and filters HWIO.
class Convolver {
 public:
  virtual ~Convolver() = default;

  // The operands are {x, filter}, {dy, filter} or {x, dy}. Only the forward pass has an epilogue,
  // and may be told where to keep its filter.
  virtual void Run(const od::Call& call, const float* first, const float* second, float* result,
                   Epilogue epilogue, PackedWeights* weights) const = 0;
};

// Each slice of the batch gives a partial gradient of the filter. A large filter gets few slices,
// for the memory and the time that adding them up takes.
inline int64_t MostSlices(int64_t filter_floats) {
  return std::clamp<int64_t>((int64_t{1} << 20) / filter_floats, 4, 16);
}
inline int64_t BlocksInSlice(const Patches& patches, int64_t filter_floats) {
  return CeilDiv(patches.block_count(), MostSlices(filter_floats));
}

inline int64_t FilterFloats(const common::WindowGeometry& g) {
  return g.rows.window * g.cols.window * (g.in_channels / g.groups) * g.out_channels;
}

inline bool IsDepthwise(const common::WindowGeometry& g) {
  return g.groups > 1 && g.groups == g.in_channels && g.groups == g.out_channels;
}

// Null if oneDNN has no tuned code for the geometry.
std::unique_ptr<Convolver> MakeOneDnnConvolver(const Context& context, Pass pass,
                                               const common::WindowGeometry& geometry);

// The plugin's own loops take any geometry, cost nothing for each call and waste nothing on few
// input channels. The first has the two passes that the second lacks.
std::unique_ptr<Convolver> MakeDirectConvolver(const Context& context, Pass pass,
                                               const common::WindowGeometry& geometry);
std::unique_ptr<Convolver> MakeInputGradient(const Context& context,
                                             const common::WindowGeometry& geometry);

// The others may multiply zeros for padding and for the gaps of a stride, which makes NaN of a
// filter or a dy that is not finite. This one is slow, and takes only the terms that the op has.
std::unique_ptr<Convolver> MakeTermwiseConvolver(const Context& context, Pass pass,
                                                 const common::WindowGeometry& geometry);

}  // namespace tuned
