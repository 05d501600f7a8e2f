// The entry point.
#include <dlfcn.h>

#include "opencl.h"

namespace opencl {
namespace {

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"platform", "device"});
  const auto index = [&](const char* name) { return options.Has(name) ? options.Int(name) : 0; };

  // A driver's threads outlive the plugin, so OpenCL must stay loaded when the plugin goes.
  dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);

  RegisterDevice(plugin, index("platform"), index("device"));
  RegisterElementwise(plugin);
  RegisterFusion(plugin);
  RegisterLayers(plugin);
  RegisterPooling(plugin);
  RegisterTraining(plugin);
}

}  // namespace
}  // namespace opencl

OD_PLUGIN("opencl", "1.0", opencl::Register)
