// TensorFlow Serving's config files, which are protobuf's text. Errors name the file and the line.
#pragma once

#include <filesystem>

#include "serve/core/settings.h"

namespace opdock::serve {

namespace wire {
class ServerConfig;
}

// Checks the name, and makes the path absolute.
ModelConfig MakeModelConfig(const std::string& name, const std::string& base_path);
std::vector<ModelConfig> ModelsOf(const wire::ServerConfig& config);

std::vector<ModelConfig> ReadModelConfigFile(const std::filesystem::path& file);
BatchingSettings ReadBatchingFile(const std::filesystem::path& file);
TlsSettings ReadSslFile(const std::filesystem::path& file);
// Gives the path of the page of metrics, or nothing if the file turns it off.
std::string ReadMonitoringFile(const std::filesystem::path& file);

}  // namespace opdock::serve
