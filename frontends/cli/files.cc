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

Graph LoadModel(const Runtime& runtime, const std::filesystem::path& path) {
  if (path.stem() == "saved_model" || std::filesystem::exists(path / "saved_model.pb")) {
    throw Error(
        Code::kUnimplemented,
        path.string() + " is a SavedModel, which opdock cannot load; freeze it to a GraphDef");
  }
  const std::string bytes = ReadFile(path);
  Graph graph(runtime);
  try {
    graph.Import(bytes, {path.extension() == ".pbtxt" ? GraphFormat::kText : GraphFormat::kBinary});
    if (graph.Operations().empty()) throw Error(Code::kInvalidArgument, "it holds no nodes");
  } catch (const Error& error) {
    RethrowFor(path, error);
  }
  return graph;
}

}  // namespace opdock::cli
