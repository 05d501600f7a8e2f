// A convolution over three axes, and its gradients, with the channels last.
#pragma once

#include "common/convolution.h"
#include "drivers/volume.h"

namespace portable {

// Adds to `tensors.result`, which starts as zeros. `filter` is the filter's shape, which ends in
// the input channels of one group and all output channels. T is float or double.
template <class T>
void ConvolveVolume(od::Call& call, const Volume& g, od::Dims filter, common::Goal goal,
                    const common::Operands<T>& tensors);

}  // namespace portable
