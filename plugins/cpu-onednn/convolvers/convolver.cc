#include "convolvers/convolver.h"

namespace tuned {

std::unique_ptr<Convolver> MakeOwnConvolver(const Context& context, Pass pass,
                                            const od::WindowGeometry& geometry) {
  if (HasSmallMultiplier(geometry)) return MakeMultiplied(context, pass, geometry);
  if (pass == Pass::kForward) return MakeForward(context, geometry);
  if (pass == Pass::kInputGradient) return MakeInputGradient(context, geometry);
  if (IsDepthwise(geometry)) return MakeDepthwiseFilterGradient(context, geometry);
  return MakeFilterGradient(context, geometry);
}

}  // namespace tuned
