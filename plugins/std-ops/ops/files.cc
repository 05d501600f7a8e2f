// Reading and writing whole files.
#include "definitions.h"

namespace std_ops {

void RegisterFiles(od::Plugin& plugin) {
  plugin.Op("ReadFile(filename: string) -> (contents: string)",
            {"The bytes of a file.", ScalarShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op("WriteFile(filename: string, contents: string) -> ()",
            {.summary = "Writes a file, and makes the folders above it.", .flags = OD_OP_STATEFUL});
}

}  // namespace std_ops
