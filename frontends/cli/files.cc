#include "files.h"

#include <fstream>
#include <sstream>

namespace opdock::cli {
namespace {

[[noreturn]] void FailOn(const std::filesystem::path& path, const char* action) {
  throw Error(errno == ENOENT ? Code::kNotFound : Code::kFailedPrecondition,
              std::string("cannot ") + action + " " + path.string() + ": " +
                  std::generic_category().message(errno));
}

}  // namespace

std::string ReadFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) FailOn(path, "read");
  if (std::filesystem::is_directory(path)) {
    throw Error(Code::kInvalidArgument, path.string() + " is a folder; name a file");
  }
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  if (!file) FailOn(path, "write");
}

void RethrowFor(const std::filesystem::path& path, const Error& error) {
  throw Error(error.code(), path.string() + ": " + error.what());
}

}  // namespace opdock::cli
