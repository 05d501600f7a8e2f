// Reads and writes checkpoints, in the V1 and V2 formats.
#include "checkpoint/op_files.h"

OD_PLUGIN("checkpoint", OPDOCK_VERSION, checkpoint::RegisterOps)
