// Writes opdock/ops.h, ops.cc and ops.md for the ops that one plugin defines.
#include <fstream>
#include <iostream>
#include <sstream>

#include "generator.h"

namespace {

void WriteIfChanged(const std::filesystem::path& path, const std::string& text) {
  std::ostringstream old_text;
  old_text << std::ifstream(path).rdbuf();
  if (old_text.view() == text) return;
  std::filesystem::create_directories(path.parent_path());
  if (!(std::ofstream(path) << text << std::flush)) {
    throw std::runtime_error("cannot write " + path.string());
  }
}

void Generate(const std::filesystem::path& plugin, const std::filesystem::path& folder) {
  using namespace opdock::generator;
  const opdock::Runtime runtime(
      {.threads = 1, .defaults = false, .plugins = {{.name = plugin.stem(), .path = plugin}}});
  const std::vector<opdock::OpInfo> ops = runtime.Ops();
  const std::vector<Builder> builders(ops.begin(), ops.end());
  WriteIfChanged(folder / "opdock/ops.h", Header(builders));
  WriteIfChanged(folder / "ops.cc", Source(builders));
  WriteIfChanged(folder / "ops.md", Reference(builders));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: opdock-generate-ops PLUGIN FOLDER");
  Generate(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
