// Whole files in and out, with errors that name them.
#pragma once

#include <opdock/opdock.h>

#include <filesystem>

namespace opdock::cli {

std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

// Throws the error on, with the file's name in front.
[[noreturn]] void RethrowFor(const std::filesystem::path& path, const Error& error);

}  // namespace opdock::cli
