// Element-wise ops, alone or as a formula that runs as one OpenCL kernel.
#pragma once

#include "opencl.h"

namespace opencl {

struct ElementwiseOp {
  const char* name;
  const char* expression;  // of the operands a and b
  bool broadcasts = true;
};

// Null if there is no such op here.
const ElementwiseOp* FindElementwiseOp(std::string_view name);

// A tree of ops whose leaves are a kernel's inputs.
struct Formula {
  const ElementwiseOp* op = nullptr;  // null for a leaf
  int input = 0;                      // of a leaf
  std::vector<Formula> operands;
};

// Computes output 0.
void Evaluate(const od::Call& call, const Formula& formula);

}  // namespace opencl
