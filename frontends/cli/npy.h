// NumPy's .npy files.
#pragma once

#include <opdock/tensor.h>

#include <filesystem>

namespace opdock::cli {

// Takes numbers, bools and byte strings, in either byte order and in C or Fortran order.
Tensor ReadNpy(const std::filesystem::path& path);

// NumPy has no bfloat16, so that is written as float32. Strings are padded with zero bytes.
void WriteNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace opdock::cli
