// Whole files in and out, with errors that name them.
#pragma once

#include <opdock/draft_file.h>
#include <opdock/opdock.h>

#include <filesystem>

namespace opdock::io {

std::string ReadFile(const std::filesystem::path& path);
void WriteDraft(const DraftFile& draft, std::initializer_list<std::string_view> parts);
// If this fails, the file that was there stays.
void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

// Throws the error on, with the file's name in front.
[[noreturn]] void RethrowFor(const std::filesystem::path& path, const Error& error);

}  // namespace opdock::io
