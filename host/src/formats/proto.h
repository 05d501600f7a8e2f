// The host's types to and from TensorFlow's messages. Only this folder can include this file.
#pragma once

#include "ir/definition.h"
#include "memory/memory_budget.h"
#include "opdock_graph.pb.h"

namespace opdock::internal {

// What the tensors that are read count against; may be null.
using Budget = std::shared_ptr<MemoryBudget>;

// In proto_values.cc.
DType TypeFromProto(int type);
AttrDefinition FromProto(const std::string& name, const proto::Attr& attr, const Budget& budget);
std::vector<AttrDefinition> FromProto(const google::protobuf::Map<std::string, proto::Attr>& attrs,
                                      const Budget& budget);
// Throws if the value is unreadable, or has a placeholder.
AttrValue ValueFromProto(const proto::Attr& attr, const Budget& budget = nullptr);
proto::Attr ToProto(const AttrValue& value);
void ToProto(std::span<const AttrDefinition> attrs,
             google::protobuf::Map<std::string, proto::Attr>& out);
// What the attribute's tensors will take. A tensor of any size may be one value, to be repeated.
double TensorBytesIn(const proto::Attr& attr);

// In graph_def.cc, as is the rest.
GraphDefinition FromProto(const proto::Graph& graph, const Budget& budget);
std::shared_ptr<FunctionDefinition> FromProto(const proto::Function& function,
                                              const Budget& budget);
void ToProto(const GraphDefinition& definition, proto::Graph& out);
void ToProto(const Signature& signature, proto::Signature& out);
void ToProto(const NodeDefinition& node, proto::Node& out);
void ToProto(const FunctionDefinition& function, proto::Function& out);

// Parsing text skips unknown fields. `kind` names the message for an error.
void ParseText(std::string text, std::string_view kind, google::protobuf::Message& message);
// Equal messages give equal bytes.
std::string Serialize(const google::protobuf::MessageLite& message);

}  // namespace opdock::internal
