// Values to and from their GraphDef form. Few files include this: protobuf is slow to compile.
#pragma once

#include <opdock/signature.h>

#include "memory/memory_budget.h"
#include "proto/opdock_graph.pb.h"

namespace opdock::internal {

struct AttrContext {
  std::shared_ptr<MemoryBudget> budget;  // that tensors count against, if any
  const Attrs* bindings = nullptr;       // the values of a function's attribute placeholders
};

AttrValue FromProto(const proto::Attr& attr, const AttrContext& context = {});
// What the attribute's tensors will take. A tensor of any size may be one value, to be repeated.
double TensorBytesIn(const proto::Attr& attr);
proto::Attr ToProto(const AttrValue& value);
Signature FromProto(const proto::Signature& signature, const AttrContext& context);

// Skips unknown fields. `kind` names the message for an error.
void ParseText(std::string text, std::string_view kind, google::protobuf::Message& message);

// Equal messages give equal bytes.
std::string Serialize(const google::protobuf::MessageLite& message);

}  // namespace opdock::internal
