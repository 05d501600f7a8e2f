// What the standard ops are: signatures, shape functions and gradients. Kernels live elsewhere.
#include "std_ops/op_files.h"

OD_PLUGIN("std-ops", OPDOCK_VERSION, std_ops::RegisterOps)
