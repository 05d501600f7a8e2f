// NumPy's .npy files.
#pragma once

#include <opdock/draft_file.h>
#include <opdock/tensor.h>

#include <filesystem>

namespace opdock::io {

// Takes numbers, bools, bytes and text, which becomes UTF-8, in either byte order and in C or
// Fortran order.
Tensor ParseNpy(std::string_view file);
Tensor ReadNpy(const std::filesystem::path& path);

// NumPy has no bfloat16, so that is written as float32. Strings are padded with zero bytes,
// so one that ends in such a byte is refused.
std::string FormatNpy(const Tensor& tensor);
void WriteNpy(const DraftFile& draft, const Tensor& tensor);
void WriteNpy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace opdock::io
