// Runs a chain's formula, once it has checked the shapes as the nodes themselves would.
#pragma once

#include "drivers/formula.h"

namespace gpu {

// How the shape of one tensor follows from those before it.
struct ShapeRule {
  enum Kind : uint8_t {
    kScalar,
    kInput,        // that of the call's `input`
    kVariable,     // that of the variable behind `input`
    kBroadcast,    // the operands broadcast
    kSame,         // they have one shape
    kSelect,       // the last two have one shape, and the first is a scalar or has it too
    kBias,         // the others are vectors along the last axis of the first
    kBatchNorm,    // the same, for images
    kBroadcastTo,  // `input` lists the sizes
  };

  Kind kind;
  std::vector<size_t> operands;  // numbers of rules
  int input = 0;
};

struct ChainKernel {
  void operator()(od::Call& call) const;

  Program program;
  std::vector<ShapeRule> rules;
  // The numbers of rules: for the program's inputs, and for its outputs. The call's outputs come
  // first among those, and then the variables.
  std::vector<size_t> inputs, outputs, variables;
};

}  // namespace gpu
