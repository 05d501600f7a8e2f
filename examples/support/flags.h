// The command line of an example.
#pragma once

#include <opdock/config.h>

#include <string>
#include <variant>
#include <vector>

namespace examples {

struct Flag {
  std::string name;
  std::variant<std::string*, int64_t*> value;  // holds the default; numbers are not negative
  std::string help;
};

// Reads "--name value" and "--name=value", and exits after --help. Every example also takes
// --config, whose file, or else the environment's config, this returns.
opdock::Config ParseFlags(int argc, char** argv, std::string_view purpose, std::vector<Flag> flags);

// Prints the error, and returns the program's exit status.
int Report(const std::exception& error);

}  // namespace examples
