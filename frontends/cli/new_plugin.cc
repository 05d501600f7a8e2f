// `opdock new-plugin`: writes out plugin-api/template/, with the plugin's name filled in.

#include <fmt/core.h>

#include "commands.h"
#include "io/embedded.h"
#include "io/files.h"

namespace opdock::cli {
namespace {

namespace fs = std::filesystem;

void CheckName(const std::string& name) {
  const auto is_allowed = [](char c) {
    return std::isalnum(c & 0xff) != 0 || c == '-' || c == '_';
  };
  if (name.empty() || std::isalpha(name[0] & 0xff) == 0 || !std::ranges::all_of(name, is_allowed)) {
    throw Error(Code::kInvalidArgument,
                "'" + name +
                    "' is no name for a plugin: start with a letter, and go on with "
                    "letters, digits, - and _");
  }
}

// "my-npu" gives "MyNpu".
std::string CamelCase(std::string_view name) {
  std::string camel;
  bool starts_word = true;
  for (const char c : name) {
    if (c != '-' && c != '_') camel += starts_word ? static_cast<char>(std::toupper(c)) : c;
    starts_word = c == '-' || c == '_';
  }
  return camel;
}

std::string FilledIn(std::string_view text, const std::map<std::string, std::string>& values) {
  std::string filled(text);
  for (const auto& [key, value] : values) {
    for (size_t at = 0; (at = filled.find(key, at)) != std::string::npos; at += value.size()) {
      filled.replace(at, key.size(), value);
    }
  }
  return filled;
}

}  // namespace

int NewPlugin(const NewPluginOptions& options) {
  const auto& [name, folder, in_c] = options;
  CheckName(name);
  if (fs::exists(folder) && (!fs::is_directory(folder) || !fs::is_empty(folder))) {
    throw Error(Code::kAlreadyExists, folder + " exists; name a new or an empty folder");
  }
  const fs::path program = fs::read_symlink("/proc/self/exe");
  const std::string source = in_c ? "plugin.c" : "plugin.cc";
  const std::map<std::string, std::string> values = {
      {"@NAME@", name},
      {"@OP@", CamelCase(name) + "Cube"},
      {"@LANGUAGE@", in_c ? "C" : "CXX"},
      {"@SOURCE@", source},
      {"@VERSION@", std::string(Version())},
      {"@PREFIX@", program.parent_path().parent_path()}};
  fs::create_directories(folder);
  for (const io::EmbeddedFile& file : io::TemplateFiles()) {
    if (file.name.starts_with("plugin.") && file.name != source) continue;
    io::WriteFile(fs::path(folder) / file.name, {FilledIn(file.text, values)});
  }
  fmt::print(
      "Wrote plugin {}. Its kernel is in {}. To build and test it, run this in that folder:\n"
      "  cmake --workflow --preset release\n",
      name, (fs::path(folder) / source).string());
  return 0;
}

}  // namespace opdock::cli
