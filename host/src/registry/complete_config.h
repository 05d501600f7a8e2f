// What a config leaves unsaid.
#pragma once

#include <opdock/config.h>

#include <array>

namespace opdock::internal {

// A default plugin that has the only kernels for some standard ops, and may not be installed.
struct AddOn {
  const char* name;
  const char* package;
  std::array<std::string_view, 8> marks;  // each of those ops has one of these in its name
};
inline constexpr AddOn kAddOns[] = {
    {"cpu-linalg",
     "opdock-linalg",
     {"Cholesky", "Lu", "Qr", "Svd", "Eig", "Matrix", "Triangular", "Tridiagonal"}},
    {"cpu-images", "opdock-images", {"DecodeImage", "Jpeg", "Png", "Gif", "Bmp"}},
};

// The config's plugins and the default ones, in order of preference.
std::vector<PluginConfig> WithDefaultPlugins(const Config& config);

// Checks a config, and spells out its plugins, their paths and the number of threads.
Config Complete(Config config);

}  // namespace opdock::internal
