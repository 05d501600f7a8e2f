// Folding axes away, in one launch or two.
#pragma once

#include "drivers/basics.h"

namespace gpu {

// Folds the axes that `reduced` marks, and divides by `divisor`.
void Reduce(const od::Call& call, ReduceOp op, od::Tensor x, od::Dims reduced, od::Tensor output,
            int64_t divisor = 1);

}  // namespace gpu
