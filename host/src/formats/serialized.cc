#include <opdock/serialized.h>

#include <utility>

#include "base/errors.h"
#include "formats/proto.h"
#include "ir/export.h"
#include "ir/graph_state.h"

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

void Describe(const OpInfo& op, proto::Signature& def) {
  ToProto(op.signature, def);
  def.set_summary(op.summary);
  def.set_is_stateful(op.is_stateful);
}

void RenameOutputs(internal::FunctionDefinition& function, const std::vector<std::string>& names) {
  std::vector<ArgSpec>& outputs = function.signature.outputs;
  Require(names.size() == outputs.size(), "{} outputs need as many names, not {}", outputs.size(),
          names.size());
  const auto sources = std::exchange(function.results, {});
  for (size_t i = 0; i < outputs.size(); ++i) {
    Require(!names[i].empty() && !function.results.contains(names[i]),
            "the output name '{}' is empty or used twice", names[i]);
    function.results[names[i]] = sources.at(outputs[i].name);
    outputs[i].name = names[i];
  }
}

}  // namespace

AttrValue ParseAttrValue(std::string_view bytes) {
  return internal::ValueFromProto(Parse<proto::Attr>(bytes, "AttrValue"));
}

Shape ParseTensorShape(std::string_view bytes) {
  proto::Attr attr;
  *attr.mutable_shape() = Parse<proto::Shape>(bytes, "TensorShapeProto");
  return internal::ValueFromProto(attr).shapes()[0];
}

std::string SerializeAttrValue(const AttrValue& value) { return Serialize(ToProto(value)); }
std::string SerializeTensorShape(const Shape& shape) { return Serialize(ToProto(shape).shape()); }

std::string SerializeNodeDef(Operation operation) {
  Require(static_cast<bool>(operation), "the operation is null");
  proto::Node def;
  ToProto(internal::ExportNode(*operation.node()), def);
  return Serialize(def);
}

std::string SerializeOpList(std::span<const OpInfo> ops) {
  proto::OpList list;
  for (const OpInfo& op : ops) Describe(op, *list.add_op());
  return Serialize(list);
}

OpInfo DescribeOp(const Graph& graph, std::string_view op) {
  internal::Library& library = GraphState::Of(graph).library;
  const internal::MutexLock lock(library.mutex);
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
  const internal::MutexLock lock(state.library.mutex);
  proto::Graph::Versions versions;
  versions.set_producer(internal::OldestProducer(state.nodes));
  return Serialize(versions);
}

FunctionDef::FunctionDef(std::string bytes)
    : name_(ParseFunction(bytes).signature().name()), bytes_(std::move(bytes)) {}

FunctionDef::FunctionDef(const Graph& body, const FunctionSpec& spec, const Naming& naming)
    : name_(spec.name) {
  internal::FunctionDefinition definition = ExportFunction(GraphState::Of(body).nodes, spec);
  try {
    if (!naming.outputs.empty()) RenameOutputs(definition, naming.outputs);
  } catch (...) {
    internal::RethrowIn("function " + spec.name);
  }
  decltype(definition.effects) effects;
  for (const auto& [label, node] : definition.effects) {
    const auto name = naming.effects.find(node);
    effects.insert(effects.end(), {name != naming.effects.end() ? name->second : label, node});
  }
  definition.effects = std::move(effects);
  proto::Function function;
  ToProto(definition, function);
  function.mutable_signature()->set_description(naming.description);
  if (naming.appends_hash) {
    name_ += fmt::format("_{:x}", std::hash<std::string>()(Serialize(function)));
    function.mutable_signature()->set_name(name_);
  }
  bytes_ = Serialize(function);
}

std::vector<FunctionDef> FunctionDef::AllOf(const Graph& graph) {
  const internal::Library& library = GraphState::Of(graph).library;
  const internal::MutexLock lock(library.mutex);
  std::vector<FunctionDef> functions;
  for (const auto& definition : library.Definitions().functions) {
    proto::Function function;
    ToProto(*definition, function);
    functions.emplace_back(Serialize(function));
  }
  return functions;
}

std::optional<AttrValue> FunctionDef::FindAttr(const std::string& attr) const {
  const proto::Function function = ParseFunction(bytes_);
  const auto found = function.attr().find(attr);
  if (found == function.attr().end()) return std::nullopt;
  return internal::ValueFromProto(found->second);
}

void FunctionDef::SetAttr(const std::string& attr, const AttrValue& value) {
  proto::Function function = ParseFunction(bytes_);
  (*function.mutable_attr())[attr] = ToProto(value);
  bytes_ = Serialize(function);
}

void FunctionDef::AddTo(Graph& graph, const FunctionDef* gradient) const {
  GraphState& state = GraphState::Of(graph);
  state.Atomically([&] {
    const internal::Budget& budget = state.library.registry().budget();
    state.library.Add(internal::FromProto(ParseFunction(bytes_), budget));
    if (gradient == nullptr) return;
    state.library.Add(internal::FromProto(ParseFunction(gradient->bytes_), budget));
    state.library.SetGradient(name_, gradient->name_);
  });
}

}  // namespace opdock
