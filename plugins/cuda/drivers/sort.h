// Sorting indices, so that equal ones can be handled in their given order and without atomics.
#pragma once

#include "drivers/basics.h"

namespace gpu {

// There must be indices, on the device and below `limit`. The result has the keys, which last for
// this call: each is an index above its position.
SortArgs Sort(const od::Call& call, od::Tensor indices, int64_t limit);

}  // namespace gpu
