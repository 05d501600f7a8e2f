// What a config leaves unsaid.
#pragma once

#include <opdock/config.h>

namespace opdock::internal {

// The config's plugins and the default ones, in order of preference.
std::vector<PluginConfig> WithDefaultPlugins(const Config& config);

// Checks a config, and spells out its plugins, their paths and the number of threads.
Config Complete(Config config);

}  // namespace opdock::internal
