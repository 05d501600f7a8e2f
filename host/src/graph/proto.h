// Values to and from their GraphDef form. Few files include this: protobuf is slow to compile.
#pragma once

#include <opdock/signature.h>

#include "proto/opdock_graph.pb.h"

namespace opdock::internal {

// `bindings` gives the values of a function's attribute placeholders.
AttrValue FromProto(const proto::Attr& attr, const Attrs& bindings = {});
proto::Attr ToProto(const AttrValue& value);
Signature FromProto(const proto::Signature& signature);

// Skips unknown fields. `kind` names the message for an error.
void ParseText(std::string text, std::string_view kind, google::protobuf::Message& message);

// Equal messages give equal bytes.
std::string Serialize(const google::protobuf::MessageLite& message);

}  // namespace opdock::internal
