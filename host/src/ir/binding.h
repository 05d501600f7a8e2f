// Matching inputs and attributes to a signature.
#pragma once

#include "ir/node.h"

namespace opdock::internal {

struct BindOptions {
  // The inputs of each argument, with -1 for a single one. Without it the inputs are flat.
  const std::vector<int>* argument_sizes = nullptr;
  // Whether missing types and lengths come from the inputs. A GraphDef must spell them out.
  bool infers = true;
};

// The dtype and ref-ness of each flat input and output.
struct Binding {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
};

// Completes `attrs` with inferred and default values, and checks them and the inputs. An input
// without a dtype fits any argument.
Binding Bind(const Signature& signature, std::span<const ValueInfo* const> inputs, Attrs& attrs,
             const BindOptions& options = {});

// How many tensors an argument stands for, under attributes that Bind has completed.
int ArgumentSize(const ArgSpec& arg, const Attrs& attrs);

}  // namespace opdock::internal
