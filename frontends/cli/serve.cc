// `opdock serve`, which hands over to a program of its own.

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include "commands.h"

namespace opdock::cli {

int Serve(const std::string& config, std::vector<std::string> arguments) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&Version), &library);
  const std::filesystem::path folder = std::filesystem::canonical(library.dli_fname).parent_path();
  std::string program = folder.parent_path() / "bin/opdock-serve";

  if (!config.empty()) arguments.insert(arguments.begin(), "--config=" + config);
  std::vector<char*> words = {program.data()};
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);
  execv(program.c_str(), words.data());
  throw Error(Code::kNotFound,
              fmt::format("cannot start {}: {}. Install the package opdock-serve, or build opdock "
                          "where gRPC, prometheus-cpp and simdjson are installed",
                          program, std::generic_category().message(errno)));
}

}  // namespace opdock::cli
