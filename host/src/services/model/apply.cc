#include "services/model/apply.h"

#include "base/errors.h"
#include "ir/copy.h"
#include "ir/graph_state.h"
#include "services/model/state.h"

namespace opdock::internal {
namespace {

bool MayBeEqual(const Shape& a, const Shape& b) {
  const auto agree = [](int64_t x, int64_t y) {
    return x == y || x == Shape::kUnknown || y == Shape::kUnknown;
  };
  return !a.has_rank() || !b.has_rank() || std::ranges::equal(a.dims(), b.dims(), agree);
}

void RequireFit(const std::string& key, Output input, Output given) {
  Require(input.dtype() == given.dtype() && MayBeEqual(input.shape(), given.shape()),
          "input '{}' takes {} of shape {}, but '{}' is {} of shape {}; cast or reshape it", key,
          NameOf(input.dtype()), input.shape().ToString(), given.name(), NameOf(given.dtype()),
          given.shape().ToString());
}

// Fills in `tensors` and `variables`, from the nodes that have an id of `first` or more.
void ListContents(const NodeSet& nodes, int first, AppliedSignature& applied) {
  std::vector<Operation> handles;
  for (int id = first; id < nodes.size(); ++id) {
    const Operation node(&nodes[id]);
    for (const Output& output : node.outputs()) {
      applied.tensors[output.index() == 0 ? node.name() : output.name()] = output;
    }
    for (const Output& input : node.inputs()) handles.push_back(input.operation());
  }
  for (const Resource& resource : ResourcesOf(handles)) {
    if (resource.kind == Resource::Kind::kVariable) applied.variables.push_back(resource.handle);
  }
}

}  // namespace

AppliedSignature ApplySignature(Graph& graph, const ModelSignature& signature,
                                const std::map<std::string, Output>& inputs,
                                const std::string& prefix) {
  if (!prefix.empty()) RequireValidName(prefix);
  GraphState& state = GraphState::Of(graph);
  return state.Atomically([&] {
    const int first = state.nodes.size();
    const bool needs_slash = !prefix.empty() && !prefix.ends_with('/');
    Copier copier(state.nodes, {.prefix = needs_slash ? prefix + "/" : prefix,
                                .inlines_calls = true,
                                .shares_state = true});
    for (const auto& [key, input] : signature.inputs) {
      Output given;
      if (inputs.contains(key)) {
        given = inputs.at(key);
      } else if (signature.defaults.contains(key)) {
        given = graph.Constant(signature.defaults.at(key));
      } else {
        continue;
      }
      state.nodes.RequireOwn(EdgeOf(given));
      RequireFit(key, input, given);
      copier.Replace(EdgeOf(input), EdgeOf(given));
    }
    std::vector<Edge> results;
    results.reserve(signature.outputs.size());
    for (const auto& [key, output] : signature.outputs) results.push_back(EdgeOf(output));
    copier.Copy(results, NodesOf(signature.targets));

    AppliedSignature applied;
    for (const auto& [key, output] : signature.outputs) {
      const Edge copy = copier.CopyOf(EdgeOf(output));
      applied.outputs[key] = {Operation(copy.node), copy.index};
    }
    for (const Operation& target : signature.targets) {
      applied.targets.emplace_back(copier.CopyOf(target.node()));
    }
    ListContents(state.nodes, first, applied);
    return applied;
  });
}

}  // namespace opdock::internal
