// A plain CPU kernel for every op: the fallback, and the reference for other plugins.
// To add a kernel, write and register it in the file of ops/ whose namesake in std-ops has its op.
#include "portable/op_files.h"

OD_PLUGIN("cpu-portable", OPDOCK_VERSION, portable::RegisterOps)
