// What each file in ops/ includes. To add an op, find its family in ../families.txt, and give its
// shape function, gradient and signature in that family's file. Its tests go into the file of the
// same name in tests/ops.
#pragma once

#include <opdock/plugin.hpp>

#include "expressions.h"
#include "shapes.h"

namespace std_ops {

// The flags of an op that changes a variable, a table or an accumulator.
inline constexpr uint32_t kWrites = OD_OP_STATEFUL | OD_OP_WRITES;

}  // namespace std_ops
