// Decompositions of matrices and their solvers, on Eigen. Few models need them, and they are slow
// to compile, so they have a plugin of their own.
#include "linalg/op_files.h"

OD_PLUGIN("cpu-linalg", OPDOCK_VERSION, linalg::RegisterOps)
