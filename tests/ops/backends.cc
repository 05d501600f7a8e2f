#include "ops/backends.h"

#include <cstdlib>

namespace opdock::testing {
namespace {

std::vector<std::string> selected_names;

// The emulator, or a GPU if OPDOCK_CUDA_CONFIG names a config.
Config CudaConfig() {
  if (const char* file = std::getenv("OPDOCK_CUDA_CONFIG")) return Config::FromFile(file);
  return {.plugins = {{"cuda", OPDOCK_BUILD_DIR "/tests/cuda/emulator/cuda-emulated.so"}}};
}

Config CudaConfigWithOwnPooling() {
  Config config = CudaConfig();
  config.plugins[0].options.insert_or_assign("cudnn_pooling", false);
  return config;
}

Config OpenClConfig() {
  Config config = Config::FromFile(OPDOCK_BUILD_DIR "/tests/opencl/build/opencl.toml");
  config.optimize.fuse = false;  // the driver would compile a kernel for each chain of ops
  return config;
}

std::vector<Backend> LoadBackends() {
  std::vector<Backend> backends;
  const auto is_selected = [](const char* name) {
    return selected_names.empty() || std::ranges::count(selected_names, name) > 0;
  };
  const auto add_device = [&](const char* name, Config (*make_config)()) {
    if (!is_selected(name)) return;
    Config config = make_config();
    const std::string plugin = config.plugins[0].name;
    config.rules = {{.plugin = plugin}};
    config.fallback = Fallback::kAllow;
    backends.push_back({name, plugin, Runtime(config), /*is_device=*/true});
  };
  const auto add_tuned = [&](const char* name, const Attrs& options) {
    if (!OPDOCK_ONEDNN || !is_selected(name)) return;
    const Config config{.threads = 3, .plugins = {{.name = "cpu-onednn", .options = options}}};
    backends.push_back({name, "cpu-onednn", Runtime(config)});
  };
  if (is_selected("cpu-portable")) backends.push_back({"cpu-portable", "cpu-portable", Portable()});
  add_tuned("cpu-onednn", {});
  add_tuned("onednn-engine", {{"engine", "onednn"}});
  add_tuned("simd-avx512", {{"engine", "simd"}, {"isa", "avx512"}});
  add_tuned("simd-avx2", {{"engine", "simd"}, {"isa", "avx2"}});
  add_tuned("simd-baseline", {{"engine", "simd"}, {"isa", "baseline"}});
  if (OPDOCK_CUDA) add_device("cuda", CudaConfig);
  if (OPDOCK_CUDA) add_device("cuda-own-pooling", CudaConfigWithOwnPooling);
  if (OPDOCK_OPENCL) add_device("opencl", OpenClConfig);
  for (const std::string& name : selected_names) {
    if (std::ranges::count(backends, name, &Backend::name) == 0) {
      throw Error(Code::kNotFound, "this build has no backend called " + name);
    }
  }
  return backends;
}

}  // namespace

const std::vector<Backend>& Backends() {
  // Never destroyed: at exit, a driver's libraries may be gone first.
  static const auto* backends = new std::vector<Backend>(LoadBackends());
  return *backends;
}

void SelectBackends(std::vector<std::string> names) { selected_names = std::move(names); }

double ToleranceBetweenBackends(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
    case DType::kComplex64: return 2e-5;
    case DType::kFloat16: return 2e-3;
    case DType::kBFloat16: return 1.6e-2;
    default: return 1e-12;
  }
}

}  // namespace opdock::testing
