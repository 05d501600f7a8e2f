// Writes opdock/ops.h and ops.cc for the ops that one plugin defines. Given the plugins that have
// their kernels too, it writes ops.md instead.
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

void Generate(const std::filesystem::path& folder, std::span<char*> plugins) {
  using namespace opdock::generator;
  opdock::Config config{.threads = 1, .defaults = false};
  for (const std::filesystem::path plugin : plugins)
    config.plugins.push_back({.name = plugin.stem(), .path = plugin});
  const opdock::Runtime runtime(config);
  std::vector<opdock::OpInfo> ops = runtime.Ops();
  std::erase_if(ops, [&](const opdock::OpInfo& op) { return op.plugin != config.plugins[0].name; });
  const std::vector<Builder> builders(ops.begin(), ops.end());
  if (plugins.size() > 1)
    return WriteIfChanged(folder / "ops.md", Reference(builders, runtime.Plugins()));
  WriteIfChanged(folder / "opdock/ops.h", Header(builders));
  WriteIfChanged(folder / "ops.cc", Source(builders));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: opdock-generate-ops FOLDER PLUGIN...");
  Generate(argv[1], {argv + 2, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
