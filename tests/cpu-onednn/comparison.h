// Compares cpu-onednn, in all its modes, with cpu-portable.
#pragma once

#include "support/support.h"

namespace opdock::testing {

struct Mode {
  std::string name;
  Runtime runtime;
  Runtime single_threaded;
};

// The default, oneDNN wherever it can, and the plugin's own loops in each instruction set.
const std::vector<Mode>& Modes();

Tensor Floats(const Shape& shape, unsigned seed = 1);
Tensor Sizes(const Shape& shape);

// In each mode the node runs on cpu-onednn, comes within `tolerance` of cpu-portable, and gives the
// same bits on one thread as on several. Returns cpu-portable's first output.
Tensor ExpectAgreement(const std::string& op, const std::vector<Tensor>& inputs,
                       const Attrs& attrs = {}, double tolerance = 1e-6);

void ExpectRefusal(const std::vector<std::string>& words, const std::string& op,
                   const std::vector<Tensor>& inputs, const Attrs& attrs = {});

}  // namespace opdock::testing
