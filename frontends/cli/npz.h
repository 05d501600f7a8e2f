// NumPy's .npz files: zip archives of .npy files.
#pragma once

#include <opdock/tensor.h>

#include <filesystem>
#include <map>

namespace opdock::cli {

// As np.savez and np.savez_compressed write them.
std::map<std::string, Tensor> ReadNpz(const std::filesystem::path& path);
void WriteNpz(const std::filesystem::path& path, std::span<const std::string> names,
              std::span<const Tensor> tensors);

}  // namespace opdock::cli
