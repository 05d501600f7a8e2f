// The plugins on which every line of the family files runs.
#pragma once

#include "support/support.h"

namespace opdock::testing {

struct Backend {
  std::string name;    // for the command line, and for messages
  std::string plugin;  // it gets every node that it has a kernel for
  Runtime runtime;
  bool is_device = false;  // its library of maths rounds less closely than the CPU's
};

// Those of the build, cpu-portable first. Each is loaded once, and lasts for the program.
const std::vector<Backend>& Backends();
// Narrows them to these names. Call it before Backends.
void SelectBackends(std::vector<std::string> names);

// What is allowed between two backends' results: two roundings, for the types of 16 bits.
double ToleranceBetweenBackends(DType dtype);

}  // namespace opdock::testing
