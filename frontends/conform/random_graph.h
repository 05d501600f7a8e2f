// Seeded random graphs, to show to claimers.
#pragma once

#include "conform/trial.h"
#include "conform/values.h"

namespace opdock::conform {

// The ops that can follow any tensor of a suitable rank, with all their attributes drawn.
std::vector<std::string> LayerOps();

struct GraphSpec {
  std::string op;                    // that the graph is to have, if any
  std::optional<Case> start;         // for an op that is no layer: a case of it, to grow from
  int size = 1;                      // about how many nodes
  std::vector<std::string> favored;  // the layers that most nodes are drawn from
  DType dtype = DType::kFloat32;     // without `start`
};

// Its nodes read earlier ones at random, and some in the middle are fetched. Weights are constants,
// variables or feeds.
Case RandomGraph(const GraphSpec& spec, Random& random, const Runtime& reference);

// A chain of one binary op, with more inputs than a word has bits.
Case LongChain(const std::string& op, Random& random);

}  // namespace opdock::conform
