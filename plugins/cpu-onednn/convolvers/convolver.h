// The ways to run a convolution or one of its gradients.
#pragma once

#include <memory>

#include "common/window_kinds.h"
#include "convolvers/patches.h"
#include "gemm.h"
#include "onednn.h"

namespace tuned {

using dnn::Pass;

// One pass, prepared for one geometry that is not empty. Images are NHWC, and filters HWIO.
class Convolver {
 public:
  // The operands are {x, filter}, {dy, filter} or {x, dy}. A row of an image is one pixel. Only the
  // forward pass has formulas, and only on the plugin's own loops may its pixels lie apart.
  struct Operands {
    Rows<const float> first;
    const float* second;
    Rows<float> result;
    Absorbed absorbed = {kNoFormula, kNoFormula};
    bool filter_is_finite = false;  // where it is known, and matters
    // Only for MakeWindowed and MakeSparseForward: with pairs, the channels of x and the filter are
    // words.
    Arithmetic arithmetic = Arithmetic::kFloat;
  };

  virtual ~Convolver() = default;
  virtual void Run(const od::Call& call, const Operands& operands) = 0;
};

// Each slice of the batch gives a partial gradient of the filter. A large filter gets few slices,
// for the memory and the time that adding them up takes.
inline int64_t MostSlices(int64_t filter_floats) {
  return std::clamp<int64_t>((int64_t{1} << 20) / filter_floats, 4, 16);
}
inline int64_t BlocksInSlice(const Patches& patches, int64_t filter_floats) {
  return CeilDiv(patches.block_count(), MostSlices(filter_floats));
}

inline int64_t FilterFloats(const od::WindowGeometry& g) {
  return g.rows.window * g.cols.window * (g.in_channels / g.groups) * g.out_channels;
}

inline bool IsDepthwise(const od::WindowGeometry& g) {
  return g.groups > 1 && g.groups == g.in_channels && g.groups == g.out_channels;
}

// Whether it is depthwise with a few filters for each channel, too few to fill a product's vectors.
inline bool HasSmallMultiplier(const od::WindowGeometry& g) {
  return g.groups > 1 && g.groups == g.in_channels && g.out_channels > g.groups &&
         g.out_channels <= 8 * g.groups;
}

// Only a pointwise convolution takes a prologue.
using common::IsPointwise;

// Where the pixels of a geometry's output go: to every step-th row and column of images of this
// size.
struct Lattice {
  int64_t step, height, width;
};

// The forward pass without its special cases. It takes no prologue.
std::unique_ptr<Convolver> MakeWindowed(const Context& context, const od::WindowGeometry& geometry);
// A forward pass that computes only every step-th row and column of its output, and leaves the
// other pixels as they are. It takes no prologue, and only an epilogue that fits the registers.
std::unique_ptr<Convolver> MakeSparseForward(const Context& context,
                                             const od::WindowGeometry& geometry, int64_t step);

// Null if oneDNN has no tuned code for the geometry. It may multiply zeros for padding and for the
// gaps of a stride, which makes NaN of a filter or a dy that is not finite.
std::unique_ptr<Convolver> MakeOneDnnConvolver(const Context& context, Pass pass,
                                               const od::WindowGeometry& geometry);

// The plugin's own loops take any geometry. This picks among the ways below.
std::unique_ptr<Convolver> MakeOwnConvolver(const Context& context, Pass pass,
                                            const od::WindowGeometry& geometry);
std::unique_ptr<Convolver> MakeMultiplied(const Context& context, Pass pass,
                                          const od::WindowGeometry& geometry);
// These two take only the terms that the op has.
std::unique_ptr<Convolver> MakeForward(const Context& context, const od::WindowGeometry& geometry);
std::unique_ptr<Convolver> MakeInputGradient(const Context& context,
                                             const od::WindowGeometry& geometry);
std::unique_ptr<Convolver> MakeDepthwiseInputGradient(const Context& context,
                                                      const od::WindowGeometry& geometry);
std::unique_ptr<Convolver> MakeDepthwiseFilterGradient(const Context& context,
                                                       const od::WindowGeometry& geometry);
// This one multiplies the padding as zeros. The termwise one does not, and is slow.
std::unique_ptr<Convolver> MakeFilterGradient(const Context& context,
                                              const od::WindowGeometry& geometry);
std::unique_ptr<Convolver> MakeTermwiseFilterGradient(const Context& context,
                                                      const od::WindowGeometry& geometry);

}  // namespace tuned
