// The ways to run a convolution or one of its gradients.
#pragma once

#include <memory>

#include "context.h"
#include "onednn.h"
#include "patches.h"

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

// These two have no pass for the input's gradient. The direct one takes any geometry, costs nothing
// for each call and wastes nothing on few input channels. For `spread`, see Patches.
std::unique_ptr<Convolver> MakeDirectConvolver(const Context& context, Pass pass,
                                               const common::WindowGeometry& geometry,
                                               std::array<int64_t, 2> spread = {1, 1});
bool SuitsWinograd(const common::WindowGeometry& geometry);
std::unique_ptr<Convolver> MakeWinogradConvolver(const Context& context, Pass pass,
                                                 const common::WindowGeometry& geometry);

}  // namespace tuned
