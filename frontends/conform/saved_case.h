// The cases that `opdock compare` writes: a folder with graph.pb, input_0.npy, input_1.npy, ...
#pragma once

#include "conform/trial.h"

namespace opdock::conform {

struct SavedCase {
  std::string op;  // of its one node, or kClaims for nodes that ran as one kernel
  Case test;
};

SavedCase LoadCase(const std::filesystem::path& folder, const Runtime& runtime);

}  // namespace opdock::conform
