// Folding axes away. Sums and products of floats are kept in double.
#pragma once

#include "drivers/basics.h"

namespace portable {

enum class ReduceRule : uint8_t { kSum, kMean, kProduct, kMax, kMin, kHalfSumOfSquares, kNorm };

// Sets output 0, of shape `result`, to `x` seen as `dims` without the axes that `reduced` marks.
void Reduce(od::Call& call, ReduceRule rule, od::Tensor x, od::Dims dims, od::Dims reduced,
            od::Dims result);

}  // namespace portable
