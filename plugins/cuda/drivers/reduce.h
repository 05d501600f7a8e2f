// Folding axes away, and sharing rows out among threads.
#pragma once

#include "drivers/basics.h"

namespace gpu {

// Folds the axes that `reduced` marks.
void Reduce(const od::Call& call, const Fold& fold, const Operand& x, od::Dims reduced,
            Array output);

// Those of a tensor's last axis, which must not be empty.
Rows RowsOf(od::Tensor tensor, Lanes lanes);
inline int64_t BlocksFor(const Rows& rows) { return BlocksFor(rows.count, kThreads / rows.width); }

}  // namespace gpu
