// Applying a model's signature to other tensors of its graph.
#pragma once

#include <opdock/model.h>

namespace opdock::internal {

// See Model::Apply. `inputs` has no key that the signature lacks.
AppliedSignature ApplySignature(Graph& graph, const ModelSignature& signature,
                                const std::map<std::string, Output>& inputs,
                                const std::string& prefix);

}  // namespace opdock::internal
