#include "io/files.h"

#include <fstream>
#include <sstream>

namespace opdock::io {

std::string ReadFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    const int error = errno;
    throw Error(error == ENOENT ? Code::kNotFound : Code::kFailedPrecondition,
                "cannot read " + path.string() + ": " + std::generic_category().message(error));
  }
  if (std::filesystem::is_directory(path)) {
    throw Error(Code::kInvalidArgument, path.string() + " is a folder; name a file");
  }
  std::ostringstream content;
  content << file.rdbuf();
  return std::move(content).str();
}

void WriteDraft(const DraftFile& draft, std::initializer_list<std::string_view> parts) {
  std::ofstream file(draft.path(), std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  if (!file) draft.FailToWrite();
}

void WriteFile(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  DraftFile draft(path);
  WriteDraft(draft, parts);
  draft.Commit();
}

void RethrowFor(const std::filesystem::path& path, const Error& error) {
  throw Error(error.code(), path.string() + ": " + error.what());
}

}  // namespace opdock::io
