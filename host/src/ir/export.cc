#include "ir/export.h"

#include <map>

#include "base/errors.h"
#include "ir/graph_state.h"

namespace opdock::internal {
namespace {

NodeDefinition Define(const Node& node, const std::function<std::string(Edge)>& name_of_input) {
  NodeDefinition definition{.name = node.name, .op = node.op_name, .device = node.device};
  for (const Edge& input : node.inputs) definition.inputs.push_back(name_of_input(input));
  for (const Node* control : node.controls) definition.inputs.push_back("^" + control->name);
  for (const auto& [name, value] : node.attrs) definition.attrs.push_back({name, value});
  return definition;
}

// "node" or "node:index", as a graph names a tensor.
std::string GraphName(Edge edge) { return edge.index == 0 ? edge.node->name : edge.name(); }

// "node:output:index", as a function's body names a tensor.
std::string BodyName(Edge edge) {
  int index = edge.index;
  for (const ArgSpec& arg : edge.node->op->signature.outputs) {
    const int size = ArgumentSize(arg, edge.node->attrs);
    if (index < size) return fmt::format("{}:{}:{}", edge.node->name, arg.name, index);
    index -= size;
  }
  Fail(Code::kNotFound, "no loaded plugin defines the op of {}",
       Label(edge.node->name, edge.node->op_name));
}

// The nodes that `results` and `effects` need, short of `arguments`, in the order added.
std::map<int, const Node*> Between(const std::map<Edge, std::string>& arguments,
                                   std::span<const Edge> results,
                                   std::span<const Node* const> effects) {
  std::vector<const Node*> pending(effects.begin(), effects.end());
  const auto follow = [&](std::span<const Edge> edges) {
    for (const Edge& edge : edges) {
      if (!arguments.contains(edge)) pending.push_back(edge.node);
    }
  };
  follow(results);
  std::map<int, const Node*> nodes;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!nodes.emplace(node->id, node).second) continue;
    Require(node->role() != Role::kPlaceholder,
            "it needs placeholder '{}', which is not among its inputs", node->name);
    follow(node->inputs);
    pending.insert(pending.end(), node->controls.begin(), node->controls.end());
  }
  return nodes;
}

ArgSpec Declare(const std::string& name, Edge edge) {
  Require(edge.info().dtype != DType::kNone, "'{}' is of an unknown op, and so of an unknown type",
          edge.name());
  return {name, edge.info().dtype};
}

}  // namespace

int OldestProducer(const NodeSet& nodes) {
  int producer = kGraphVersion;
  for (int id = 0; id < nodes.size(); ++id) producer = std::min(producer, nodes[id].producer);
  return producer;
}

NodeDefinition ExportNode(const Node& node) { return Define(node, GraphName); }

GraphDefinition ExportGraph(const NodeSet& nodes) {
  GraphDefinition graph{.library = nodes.library().Definitions(),
                        .producer = OldestProducer(nodes)};
  for (int id = 0; id < nodes.size(); ++id) graph.nodes.push_back(ExportNode(nodes[id]));
  return graph;
}

FunctionDefinition ExportFunction(std::span<const Edge> arguments, std::span<const Edge> results,
                                  std::span<const Node* const> effects) {
  FunctionDefinition function;
  std::map<Edge, std::string> argument_names;
  for (const Edge& argument : arguments) {
    const std::string name = fmt::format("argument_{}", argument_names.size());
    Require(argument_names.emplace(argument, name).second, "input '{}' is listed twice",
            argument.name());
    function.signature.inputs.push_back(Declare(name, argument));
  }
  const auto name_of = [&](Edge edge) {
    if (argument_names.contains(edge)) return argument_names.at(edge);
    return BodyName(edge);
  };
  for (const auto& [id, node] : Between(argument_names, results, effects)) {
    function.nodes.push_back(Define(*node, name_of));
    function.is_stateful |= node->op->Has(OD_OP_STATEFUL);
  }
  for (const Edge& result : results) {
    const std::string name = fmt::format("result_{}", function.results.size());
    function.results[name] = name_of(result);
    function.signature.outputs.push_back(Declare(name, result));
  }
  for (const Node* effect : effects) {
    const std::string label = fmt::format("effect_{}", function.effects.size());
    function.effects[label] = effect->name;
  }
  return function;
}

FunctionDefinition ExportFunction(const NodeSet& nodes, const FunctionSpec& spec) try {
  const std::vector<Edge> inputs = EdgesOf(spec.inputs);
  const std::vector<Edge> outputs = EdgesOf(spec.outputs);
  const std::vector<const Node*> effects = NodesOf(spec.effects);
  for (const Edge& edge : inputs) nodes.RequireOwn(edge);
  for (const Edge& edge : outputs) nodes.RequireOwn(edge);
  for (const Node* effect : effects) nodes.RequireOwn(effect);
  FunctionDefinition function = ExportFunction(inputs, outputs, effects);
  function.signature.name = spec.name;
  return function;
} catch (...) {
  RethrowIn("function " + spec.name);
}

}  // namespace opdock::internal
