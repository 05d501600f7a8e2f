// Decodes and encodes image files. It alone needs the libraries of their formats.
#include "images/op_files.h"

OD_PLUGIN("cpu-images", OPDOCK_VERSION, images::RegisterOps)
