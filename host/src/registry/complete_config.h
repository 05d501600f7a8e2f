// What a config leaves unsaid.
#pragma once

#include <opdock/config.h>

namespace opdock::internal {

// A default plugin that has the only kernels for some standard ops, and may not be installed.
struct AddOn {
  const char* name;
  const char* package;
  const char* serves;
};
inline constexpr AddOn kAddOns[] = {
    {"cpu-linalg", "opdock-linalg", "Decompositions of matrices and their solvers"},
    {"cpu-images", "opdock-images", "Decoders and encoders of images"},
};

// The config's plugins and the default ones, in order of preference.
std::vector<PluginConfig> WithDefaultPlugins(const Config& config);

// Checks a config, and spells out its plugins, their paths and the number of threads.
Config Complete(Config config);

}  // namespace opdock::internal
