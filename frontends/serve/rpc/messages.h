// What the handlers of all gRPC methods share.
#pragma once

#include "opdock_serving.pb.h"
#include "serve/core/catalog.h"
#include "serve/core/servable.h"

namespace opdock::serve {

template <class Message>
Message ParseMessage(std::string_view bytes) {
  Message message;
  if (!std::in_range<int>(bytes.size()) ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    Refuse(
        "these {} bytes are not the message that was expected: they are cut short, or of "
        "another type",
        bytes.size());
  }
  return message;
}

inline std::string Serialize(const google::protobuf::MessageLite& message) {
  if (!std::in_range<int>(message.ByteSizeLong())) FailAsReplyIsTooLarge();
  return message.SerializeAsString();
}

inline ModelSpec ReadModelSpec(const wire::ModelSpec& message) {
  ModelSpec spec{.name = message.name()};
  if (message.has_version()) spec.version = message.version().value();
  if (message.has_label()) spec.label = message.label();
  return spec;
}

// Tells the client which version has answered.
inline void WriteModelSpec(const Servable& servable, const std::string& signature_name,
                           wire::ModelSpec& message) {
  message.set_name(servable.identity().name);
  message.mutable_version()->set_value(servable.identity().version);
  message.set_signature_name(signature_name);
}

}  // namespace opdock::serve
