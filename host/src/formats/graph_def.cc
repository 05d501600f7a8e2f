#include "formats/graph_def.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <utility>

#include "base/errors.h"
#include "base/limits.h"
#include "formats/proto.h"
#include "ir/node.h"

namespace opdock::internal {
namespace {

using NodeDefs = google::protobuf::RepeatedPtrField<proto::Node>;

AttrSpec SpecFromProto(const proto::Signature::AttrSpec& source, const Budget& budget) {
  AttrSpec spec = Signature::Parse("F() -> () {a: " + source.type() + "}").attrs.at(0);
  spec.name = source.name();
  if (source.has_default_value())
    spec.default_value = ValueFromProto(source.default_value(), budget);
  if (source.has_minimum()) spec.minimum = source.minimum();
  const proto::Attr::List& allowed = source.allowed_values().list();
  for (const int type : allowed.type()) spec.allowed_types.push_back(TypeFromProto(type));
  spec.allowed_strings.assign(allowed.s().begin(), allowed.s().end());
  return spec;
}

ArgSpec ArgFromProto(const proto::Signature::Arg& source, const Signature& signature) {
  const auto names_attr = [&](const std::string& name, AttrKind kind, bool is_list) {
    const AttrSpec* attr = signature.FindAttr(name);
    return name.empty() || (attr != nullptr && attr->kind == kind && attr->is_list == is_list);
  };
  ArgSpec arg{source.name(), TypeFromProto(source.type()), source.type_attr(),
              source.type_list_attr(), source.number_attr()};
  const int ways =
      int{SizeOf(arg.dtype) != 0} + int{!arg.type_attr.empty()} + int{!arg.type_list_attr.empty()};
  Require(ways == 1 && names_attr(arg.type_attr, AttrKind::kType, false) &&
              names_attr(arg.type_list_attr, AttrKind::kType, true) &&
              names_attr(arg.count_attr, AttrKind::kInt, false) &&
              (arg.count_attr.empty() || arg.type_list_attr.empty()),
          "argument '{}' has no valid type", arg.name);
  return arg;
}

Signature SignatureFromProto(const proto::Signature& source, const Budget& budget) {
  Signature signature{.name = source.name()};
  for (const auto& attr : source.attr()) signature.attrs.push_back(SpecFromProto(attr, budget));
  for (const auto& arg : source.input_arg())
    signature.inputs.push_back(ArgFromProto(arg, signature));
  for (const auto& arg : source.output_arg()) {
    signature.outputs.push_back(ArgFromProto(arg, signature));
  }
  return signature;
}

void SpecToProto(const ArgSpec& spec, proto::Signature::Arg& arg) {
  arg.set_name(spec.name);
  arg.set_type(static_cast<proto::DataType>(spec.dtype));
  arg.set_type_attr(spec.type_attr);
  arg.set_type_list_attr(spec.type_list_attr);
  arg.set_number_attr(spec.count_attr);
  arg.set_is_ref(spec.is_ref);
}

void SpecToProto(const AttrSpec& spec, proto::Signature::AttrSpec& attr) {
  const std::string kind(NameOf(spec.kind));
  attr.set_name(spec.name);
  attr.set_type(spec.is_list ? "list(" + kind + ")" : kind);
  if (spec.default_value) *attr.mutable_default_value() = ToProto(*spec.default_value);
  attr.set_has_minimum(spec.minimum.has_value());
  attr.set_minimum(spec.minimum.value_or(0));
  if (!spec.allowed_types.empty()) *attr.mutable_allowed_values() = ToProto(spec.allowed_types);
  if (!spec.allowed_strings.empty()) *attr.mutable_allowed_values() = ToProto(spec.allowed_strings);
}

// The fields that our .proto files leave out.
std::string UnknownFieldsOf(const google::protobuf::Message& message) {
  std::string bytes;
  message.GetReflection()->GetUnknownFields(message).SerializeToString(&bytes);
  return bytes;
}

std::vector<NodeDefinition> NodesFromProto(const NodeDefs& nodes, const Budget& budget) {
  std::vector<NodeDefinition> definitions;
  definitions.reserve(nodes.size());
  for (const proto::Node& node : nodes) {
    definitions.push_back({.name = node.name(),
                           .op = node.op(),
                           .device = node.device(),
                           .inputs = {node.input().begin(), node.input().end()},
                           .attrs = FromProto(node.attr(), budget),
                           .unread = UnknownFieldsOf(node)});
  }
  return definitions;
}

// Before any of them is allocated.
void RequireRoomForConstants(const proto::Graph& graph, const MemoryBudget& budget) {
  double bytes = 0;
  const auto add = [&](const NodeDefs& defs) {
    for (const proto::Node& def : defs) {
      for (const auto& [name, attr] : def.attr()) bytes += TensorBytesIn(attr);
      if (bytes <= static_cast<double>(budget.limit())) continue;
      Fail(Code::kResourceExhausted,
           "with {}, the constants need {:.0f} bytes, and the limit is {}. Raise `memory_limit` in "
           "the config",
           Label(def.name(), def.op()), bytes, budget.limit());
    }
  };
  add(graph.node());
  for (const proto::Function& function : graph.library().function()) add(function.node_def());
}

}  // namespace

std::shared_ptr<FunctionDefinition> FromProto(const proto::Function& function,
                                              const Budget& budget) try {
  // The signature has much that only TensorFlow reads, such as what a handle holds. All of it
  // stays.
  proto::Function unread;
  *unread.mutable_signature() = function.signature();
  return std::make_shared<FunctionDefinition>(
      FunctionDefinition{.signature = SignatureFromProto(function.signature(), budget),
                         .is_stateful = function.signature().is_stateful(),
                         .attrs = FromProto(function.attr(), budget),
                         .nodes = NodesFromProto(function.node_def(), budget),
                         .results = {function.ret().begin(), function.ret().end()},
                         .effects = {function.control_ret().begin(), function.control_ret().end()},
                         .unread = Serialize(unread) + UnknownFieldsOf(function)});
} catch (...) {
  RethrowIn("function " + function.signature().name());
}

GraphDefinition FromProto(const proto::Graph& graph, const Budget& budget) {
  const proto::Graph::Versions& versions = graph.versions();
  Require(versions.min_consumer() <= kGraphVersion &&
              std::ranges::count(versions.bad_consumers(), kGraphVersion) == 0,
          "the GraphDef needs a reader of version {} or later, and opdock is of version {}",
          versions.min_consumer(), kGraphVersion);
  RequireRoomForConstants(graph, *budget);
  GraphDefinition definition{.nodes = NodesFromProto(graph.node(), budget),
                             .producer = versions.producer()};
  for (const proto::Function& function : graph.library().function()) {
    definition.library.functions.push_back(FromProto(function, budget));
  }
  for (const proto::Library::Gradient& entry : graph.library().gradient()) {
    definition.library.gradients.emplace_back(entry.function_name(), entry.gradient_func());
  }
  return definition;
}

void ToProto(const Signature& signature, proto::Signature& out) {
  out.set_name(signature.name);
  for (const ArgSpec& arg : signature.inputs) SpecToProto(arg, *out.add_input_arg());
  for (const ArgSpec& arg : signature.outputs) SpecToProto(arg, *out.add_output_arg());
  for (const AttrSpec& attr : signature.attrs) SpecToProto(attr, *out.add_attr());
}

void ToProto(const NodeDefinition& node, proto::Node& out) {
  out.ParseFromString(node.unread);
  out.set_name(node.name);
  out.set_op(node.op);
  out.set_device(node.device);
  for (const std::string& input : node.inputs) out.add_input(input);
  ToProto(node.attrs, *out.mutable_attr());
}

void ToProto(const FunctionDefinition& function, proto::Function& out) {
  out.ParseFromString(function.unread);
  if (!out.has_signature()) {  // it comes from no file
    proto::Signature& signature = *out.mutable_signature();
    ToProto(function.signature, signature);
    signature.set_is_stateful(function.is_stateful);
    for (const auto& [label, node] : function.effects) signature.add_control_output(label);
  }
  ToProto(function.attrs, *out.mutable_attr());
  for (const NodeDefinition& node : function.nodes) ToProto(node, *out.add_node_def());
  for (const auto& [output, tensor] : function.results) (*out.mutable_ret())[output] = tensor;
  for (const auto& [label, node] : function.effects) (*out.mutable_control_ret())[label] = node;
}

void ToProto(const GraphDefinition& definition, proto::Graph& out) {
  out.mutable_versions()->set_producer(definition.producer);
  for (const NodeDefinition& node : definition.nodes) ToProto(node, *out.add_node());
  proto::Library& library = *out.mutable_library();
  for (const auto& function : definition.library.functions) {
    ToProto(*function, *library.add_function());
  }
  for (const auto& [function, gradient] : definition.library.gradients) {
    proto::Library::Gradient& entry = *library.add_gradient();
    entry.set_function_name(function);
    entry.set_gradient_func(gradient);
  }
}

GraphDefinition ReadGraphDef(std::string_view bytes, GraphFormat format, const Budget& budget) {
  Require(std::in_range<int>(bytes.size()), "a GraphDef cannot exceed 2 GiB");
  proto::Graph graph;
  if (format == GraphFormat::kText) {
    ParseText(std::string(bytes), "GraphDef", graph);
  } else {
    Require(graph.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
            "these {} bytes are no binary GraphDef: they are cut short, or in another format",
            bytes.size());
  }
  return FromProto(graph, budget);
}

std::string WriteGraphDef(const GraphDefinition& definition, GraphFormat format) {
  proto::Graph graph;
  ToProto(definition, graph);
  if (format == GraphFormat::kBinary) return Serialize(graph);
  std::string text;
  google::protobuf::TextFormat::PrintToString(graph, &text);
  return text;
}

void ParseText(std::string text, std::string_view kind, google::protobuf::Message& message) {
  struct FirstError : google::protobuf::io::ErrorCollector {
    void AddError(int line, int column, const std::string& problem) override {
      if (text.empty()) text = fmt::format("line {}, column {}: {}", line + 1, column + 1, problem);
    }
    std::string text;
  };

  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);  // such as debug information, which we do not keep
  parser.SetRecursionLimit(kDeepestMessage);
  parser.RecordErrorsTo(&error);
  const google::protobuf::LogSilencer quiet;
  const bool parsed = parser.ParseFromString(text, &message);
  Require(parsed, "this is no text {}: {}", kind, error.text);
}

std::string Serialize(const google::protobuf::MessageLite& message) {
  Require(std::in_range<int>(message.ByteSizeLong()),
          "a GraphDef cannot exceed 2 GiB; keep large tensors in variables and checkpoints");
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream output(&stream);
    output.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&output);
  }
  return bytes;
}

}  // namespace opdock::internal
