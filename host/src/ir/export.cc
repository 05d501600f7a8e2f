#include <google/protobuf/text_format.h>

#include <map>

#include "base/errors.h"
#include "formats/proto.h"
#include "ir/import.h"

namespace opdock::internal {
namespace {

template <class NameInput>
void ExportNode(const Node& node, const NameInput& name_input, proto::Node& def) {
  def.set_name(node.name);
  def.set_op(node.op_name);
  def.set_device(node.device);
  for (const Edge& input : node.inputs) def.add_input(name_input(input));
  for (const Node* control : node.controls) def.add_input("^" + control->name);
  for (const auto& [name, value] : node.attrs) (*def.mutable_attr())[name] = ToProto(value);
}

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

void Declare(proto::Signature::Arg& arg, const std::string& name, Edge edge) {
  arg.set_name(name);
  arg.set_type(static_cast<proto::DataType>(edge.info().dtype));
}

}  // namespace

int OldestProducer(const NodeSet& nodes) {
  int producer = kGraphVersion;
  for (int id = 0; id < nodes.size(); ++id) producer = std::min(producer, nodes[id].producer);
  return producer;
}

void ExportNode(const Node& node, proto::Node& def) {
  ExportNode(node, [](Edge edge) { return edge.index == 0 ? edge.node->name : edge.name(); }, def);
}

std::string ExportGraph(const NodeSet& nodes, GraphFormat format) {
  proto::Graph graph;
  graph.mutable_versions()->set_producer(OldestProducer(nodes));
  for (int id = 0; id < nodes.size(); ++id) ExportNode(nodes[id], *graph.add_node());
  nodes.library().Export(*graph.mutable_library());
  if (format == GraphFormat::kBinary) return Serialize(graph);
  std::string text;
  google::protobuf::TextFormat::PrintToString(graph, &text);
  return text;
}

proto::Function ExportFunction(std::span<const Edge> arguments, std::span<const Edge> results,
                               std::span<const Node* const> effects) {
  proto::Function function;
  proto::Signature& signature = *function.mutable_signature();
  std::map<Edge, std::string> argument_names;
  for (const Edge& argument : arguments) {
    const std::string name = fmt::format("argument_{}", argument_names.size());
    Require(argument_names.emplace(argument, name).second, "input '{}' is listed twice",
            argument.name());
    Declare(*signature.add_input_arg(), name, argument);
  }
  const auto name_input = [&](Edge edge) {
    const auto argument = argument_names.find(edge);
    return argument != argument_names.end() ? argument->second : BodyName(edge);
  };
  for (const auto& [id, node] : Between(argument_names, results, effects)) {
    ExportNode(*node, name_input, *function.add_node_def());
    if (node->op->Has(OD_OP_STATEFUL)) signature.set_is_stateful(true);
  }
  for (const Edge& result : results) {
    const std::string name = fmt::format("result_{}", signature.output_arg_size());
    Declare(*signature.add_output_arg(), name, result);
    (*function.mutable_ret())[name] = name_input(result);
  }
  for (const Node* effect : effects) {
    const std::string name = fmt::format("effect_{}", signature.control_output_size());
    signature.add_control_output(name);
    (*function.mutable_control_ret())[name] = effect->name;
  }
  return function;
}

void AddFunction(Library& library, Library& source, const std::string& name,
                 std::span<const Edge> arguments, std::span<const Edge> results,
                 std::span<const Node* const> effects) {
  proto::Library additions;
  if (&source != &library) source.Export(additions);
  try {
    proto::Function& function = *additions.add_function();
    function = ExportFunction(arguments, results, effects);
    function.mutable_signature()->set_name(name);
  } catch (...) {
    RethrowIn("function " + name);
  }
  library.Add(additions);
}

}  // namespace opdock::internal
