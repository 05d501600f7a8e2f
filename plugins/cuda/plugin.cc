// The entry point and the options. docs/cuda.md describes them.
#include <opdock/plugin/tuning.h>

#include "device/device.h"
#include "fusion/fusions.h"
#include "gpu/op_files.h"

namespace gpu {
namespace {

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"devices", "memory_limit_mb", "tf32", "graphs", "arena",
                                            "cudnn_pooling", "cudnn", "cublas"});
  const auto flag = [&](const char* name, bool unset) {
    return options.Has(name) ? options.Bool(name) : unset;
  };
  const auto file = [&](const char* name) {
    return std::string(options.Has(name) ? options.Str(name) : "");
  };
  const od::DimVector indices =
      options.Has("devices") ? od::DimVector(options.Ints("devices")) : od::DimVector{0};
  od::Require(!indices.empty(), "the option 'devices' lists no GPU");
  DeviceOptions device_options{
      .memory_limit = UINT64_MAX, .graphs = flag("graphs", true), .arena = flag("arena", true)};
  if (options.Has("memory_limit_mb")) {
    const int64_t limit = options.Int("memory_limit_mb");
    od::Require(limit > 0 && limit <= INT32_MAX, "the option 'memory_limit_mb' cannot be ", limit);
    device_options.memory_limit = static_cast<uint64_t>(limit) << 20U;
  }
  Settings settings{.tf32 = flag("tf32", false),
                    .cudnn_pooling = flag("cudnn_pooling", true),
                    .has_bfloat16 = true};

  RequireDriver();
  for (const int64_t index : indices) {
    od::Require(std::ranges::count(indices, index) == 1, "the option 'devices' repeats ", index);
    if (DescribeGpu(index).major < 8) settings.has_bfloat16 = false;
  }
  const Blas blas(file("cublas"));  // first, for cuDNN needs it and may not know where it is
  const Dnn dnn(file("cudnn"));
  for (int ordinal = 0; const int64_t index : indices) {
    RegisterDevice(plugin, ordinal++, static_cast<int>(index), device_options, blas, dnn);
  }

  const Settings& kept = plugin.Keep(std::move(settings));
  RegisterOps(plugin, kept);
  RegisterFusions(plugin, kept);
}

}  // namespace
}  // namespace gpu

OD_TUNING(R"(
[options]
cudnn_pooling = [false]
graphs = [false]
[narrow]
tf32 = [true]
)");

// The driver keeps pointers to a build's kernels, and queued commands point to its code.
OD_PLUGIN("cuda", OPDOCK_VERSION, gpu::Register, OD_PLUGIN_RESIDENT)
