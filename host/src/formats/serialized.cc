#include <opdock/serialized.h>

#include <utility>

#include "base/errors.h"
#include "formats/proto.h"
#include "ir/graph_state.h"
#include "ir/import.h"

namespace opdock {
namespace {

using internal::GraphState;
using internal::Require;
using internal::Serialize;
using internal::ToProto;

template <class Message>
Message Parse(std::string_view bytes, std::string_view kind) {
  Message message;
  Require(std::in_range<int>(bytes.size()) &&
              message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "these {} bytes are no binary {}", bytes.size(), kind);
  return message;
}

proto::Function ParseFunction(std::string_view bytes) {
  return Parse<proto::Function>(bytes, "FunctionDef");
}

void Describe(const ArgSpec& spec, proto::Signature::Arg& arg) {
  arg.set_name(spec.name);
  arg.set_type(static_cast<proto::DataType>(spec.dtype));
  arg.set_type_attr(spec.type_attr);
  arg.set_type_list_attr(spec.type_list_attr);
  arg.set_number_attr(spec.count_attr);
  arg.set_is_ref(spec.is_ref);
}

void Describe(const AttrSpec& spec, proto::Signature::AttrSpec& attr) {
  const std::string kind(NameOf(spec.kind));
  attr.set_name(spec.name);
  attr.set_type(spec.is_list ? "list(" + kind + ")" : kind);
  if (spec.default_value) *attr.mutable_default_value() = ToProto(*spec.default_value);
  attr.set_has_minimum(spec.minimum.has_value());
  attr.set_minimum(spec.minimum.value_or(0));
  if (!spec.allowed_types.empty()) *attr.mutable_allowed_values() = ToProto(spec.allowed_types);
  if (!spec.allowed_strings.empty()) *attr.mutable_allowed_values() = ToProto(spec.allowed_strings);
}

void Describe(const OpInfo& op, proto::Signature& def) {
  def.set_name(op.signature.name);
  def.set_summary(op.summary);
  def.set_is_stateful(op.is_stateful);
  for (const ArgSpec& arg : op.signature.inputs) Describe(arg, *def.add_input_arg());
  for (const ArgSpec& arg : op.signature.outputs) Describe(arg, *def.add_output_arg());
  for (const AttrSpec& attr : op.signature.attrs) Describe(attr, *def.add_attr());
}

void RenameOutputs(proto::Function& function, const std::vector<std::string>& names) {
  auto& outputs = *function.mutable_signature()->mutable_output_arg();
  Require(std::ssize(names) == outputs.size(), "{} outputs need as many names, not {}",
          outputs.size(), names.size());
  const auto sources = function.ret();
  function.clear_ret();
  for (int i = 0; i < outputs.size(); ++i) {
    Require(!names[i].empty() && !function.ret().contains(names[i]),
            "the output name '{}' is empty or used twice", names[i]);
    (*function.mutable_ret())[names[i]] = sources.at(outputs[i].name());
    outputs[i].set_name(names[i]);
  }
}

}  // namespace

AttrValue ParseAttrValue(std::string_view bytes) {
  return internal::FromProto(Parse<proto::Attr>(bytes, "AttrValue"));
}

Shape ParseTensorShape(std::string_view bytes) {
  proto::Attr attr;
  *attr.mutable_shape() = Parse<proto::Shape>(bytes, "TensorShapeProto");
  return internal::FromProto(attr).shapes()[0];
}

std::string SerializeAttrValue(const AttrValue& value) { return Serialize(ToProto(value)); }
std::string SerializeTensorShape(const Shape& shape) { return Serialize(ToProto(shape).shape()); }

std::string SerializeNodeDef(Operation operation) {
  Require(static_cast<bool>(operation), "the operation is null");
  proto::Node def;
  internal::ExportNode(*operation.node(), def);
  return Serialize(def);
}

std::string SerializeOpList(std::span<const OpInfo> ops) {
  proto::OpList list;
  for (const OpInfo& op : ops) Describe(op, *list.add_op());
  return Serialize(list);
}

OpInfo DescribeOp(const Graph& graph, std::string_view op) {
  internal::Library& library = GraphState::Of(graph).library;
  const std::lock_guard lock(library.mutex);
  const internal::Op& found = library.GetOp(op);
  return {found.signature, found.summary, "", found.Has(OD_OP_STATEFUL)};
}

std::string SerializeOpDef(const OpInfo& op) {
  proto::Signature def;
  Describe(op, def);
  return Serialize(def);
}

std::string SerializeVersionDef(const Graph& graph) {
  GraphState& state = GraphState::Of(graph);
  const std::lock_guard lock(state.library.mutex);
  proto::Graph::Versions versions;
  versions.set_producer(internal::OldestProducer(state.nodes));
  return Serialize(versions);
}

FunctionDef::FunctionDef(std::string bytes)
    : name_(ParseFunction(bytes).signature().name()), bytes_(std::move(bytes)) {}

FunctionDef::FunctionDef(const Graph& body, const FunctionSpec& spec, const Naming& naming) try
    : name_(spec.name) {
  const internal::NodeSet& nodes = GraphState::Of(body).nodes;
  const std::vector<internal::Edge> inputs = internal::EdgesOf(spec.inputs);
  const std::vector<internal::Edge> outputs = internal::EdgesOf(spec.outputs);
  const std::vector<const internal::Node*> effects = internal::NodesOf(spec.effects);
  for (const internal::Edge& edge : inputs) nodes.RequireOwn(edge);
  for (const internal::Edge& edge : outputs) nodes.RequireOwn(edge);
  for (const internal::Node* effect : effects) nodes.RequireOwn(effect);

  proto::Function function = internal::ExportFunction(inputs, outputs, effects);
  if (!naming.outputs.empty()) RenameOutputs(function, naming.outputs);
  function.mutable_signature()->set_description(naming.description);
  if (naming.appends_hash) {
    name_ += fmt::format("_{:x}", std::hash<std::string>()(Serialize(function)));
  }
  function.mutable_signature()->set_name(name_);
  bytes_ = Serialize(function);
} catch (...) {
  internal::RethrowIn("function " + spec.name);
}

std::vector<FunctionDef> FunctionDef::AllOf(const Graph& graph) {
  internal::Library& library = GraphState::Of(graph).library;
  const std::lock_guard lock(library.mutex);
  proto::Library all;
  library.Export(all);
  std::vector<FunctionDef> functions;
  for (const proto::Function& function : all.function())
    functions.emplace_back(Serialize(function));
  return functions;
}

std::optional<AttrValue> FunctionDef::FindAttr(const std::string& attr) const {
  const proto::Function function = ParseFunction(bytes_);
  const auto found = function.attr().find(attr);
  if (found == function.attr().end()) return std::nullopt;
  return internal::FromProto(found->second);
}

void FunctionDef::SetAttr(const std::string& attr, const AttrValue& value) {
  proto::Function function = ParseFunction(bytes_);
  (*function.mutable_attr())[attr] = ToProto(value);
  bytes_ = Serialize(function);
}

void FunctionDef::AddTo(Graph& graph, const FunctionDef* gradient) const {
  GraphState& state = GraphState::Of(graph);
  state.Atomically([&] {
    state.library.Add(ParseFunction(bytes_));
    if (gradient == nullptr) return;
    state.library.Add(ParseFunction(gradient->bytes_));
    state.library.SetGradient(name_, gradient->name_);
  });
}

}  // namespace opdock
