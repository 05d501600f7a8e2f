// Reading and writing whole files.
#include "drivers/files.h"
#include "drivers/text.h"

namespace portable {
namespace {

void ReadWholeFile(od::Call& call, Strings filename) {
  call.Output<od::String>(0, {})[0] = ReadFile(call, PathArgument(filename, "filename"));
}

void WriteWholeFile(od::Call& call, Strings filename, Strings contents) {
  WriteFile(call, PathArgument(filename, "filename"), contents.Scalar("contents"));
}

}  // namespace

void RegisterFiles(od::Plugin& plugin) {
  plugin.Kernel<ReadWholeFile>("ReadFile");
  plugin.Kernel<WriteWholeFile>("WriteFile");
}

}  // namespace portable
