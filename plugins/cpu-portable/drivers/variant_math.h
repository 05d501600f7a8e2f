// The two operations that gradients need of every variant: zeros and sums.
#pragma once

#include "drivers/basics.h"

namespace portable {

// These take tensors of numbers or of variants. `depth` counts the variants around them.
void WriteZeros(od::Call& call, od::Tensor like, od::MutableTensor zeros, int depth = 0);
// `sum` is shaped like `x`, and may be `x`.
void WriteSum(od::Call& call, od::Tensor x, od::Tensor y, od::MutableTensor sum, int depth = 0);

// The kernel of AddN.
void AddVariants(od::Call& call, od::Tensor first);

}  // namespace portable
