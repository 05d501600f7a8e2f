#include "serve/rest/json_reports.h"

#include <absl/strings/ascii.h>

#include <nlohmann/json.hpp>

#include "opdock_serving_admin.pb.h"
#include "serve/rpc/messages.h"

namespace opdock::serve {
namespace {

using Json = nlohmann::ordered_json;
using Port = wire::SignatureDef::Port;

// Names from a model need not be valid UTF-8.
std::string Dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

const char* NameOf(VersionState state) {
  switch (state) {
    case VersionState::kLoading: return "LOADING";
    case VersionState::kAvailable: return "AVAILABLE";
    case VersionState::kUnloading: return "UNLOADING";
    case VersionState::kEnd: break;
  }
  return "END";
}

std::string DTypeName(int32_t dtype) {
  constexpr int32_t kRefOffset = 100;
  if (dtype > kRefOffset) return DTypeName(dtype % kRefOffset) + "_REF";
  if (SizeOf(DType{dtype}) == 0) return "DT_INVALID";
  return "DT_" + absl::AsciiStrToUpper(std::string(opdock::NameOf(DType{dtype})));
}

// Numbers of 64 bits are strings here.
Json ShapeJson(const wire::Shape& shape) {
  Json dims = Json::array();
  for (const wire::Shape::Dim& dim : shape.dim()) {
    dims.push_back({{"size", std::to_string(dim.size())}, {"name", dim.name()}});
  }
  return {{"dim", dims}, {"unknown_rank", shape.unknown_rank()}};
}

Json PortJson(const Port& port) {
  Json json = {{"dtype", DTypeName(port.dtype())}};
  if (port.has_shape()) json["tensor_shape"] = ShapeJson(port.shape());
  if (port.has_sparse()) {
    json["coo_sparse"] = {{"values_tensor_name", port.sparse().values()},
                          {"indices_tensor_name", port.sparse().indices()},
                          {"dense_shape_tensor_name", port.sparse().dense_shape()}};
  } else if (port.has_composite()) {
    Json& components = json["composite_tensor"]["components"] = Json::array();
    for (const Port& part : port.composite().components()) components.push_back(PortJson(part));
  } else {
    json["name"] = port.name();
  }
  return json;
}

Json SignatureJson(const wire::SignatureDef& signature) {
  Json json = {{"inputs", Json::object()},
               {"outputs", Json::object()},
               {"method_name", signature.method()},
               {"defaults", Json::object()}};
  for (const auto& input : signature.inputs())
    json["inputs"][input.key()] = PortJson(input.value());
  for (const auto& output : signature.outputs()) {
    json["outputs"][output.key()] = PortJson(output.value());
  }
  for (const wire::NamedTensor& entry : signature.defaults()) {
    json["defaults"][entry.key()] = {{"dtype", DTypeName(entry.value().dtype())},
                                     {"tensor_shape", ShapeJson(entry.value().shape())}};
  }
  return json;
}

}  // namespace

std::string StatusJson(const ByVersion<VersionStatus>& statuses) {
  Json list = Json::array();
  for (const auto& [version, status] : statuses) {
    const Json health = {{"error_code", opdock::NameOf(status.health.code)},
                         {"error_message", status.health.message}};
    list.push_back({{"version", std::to_string(version)},
                    {"state", NameOf(status.state)},
                    {"status", health}});
  }
  return Dump({{"model_version_status", list}});
}

std::string MetadataJson(const Servable& servable) {
  Json json;
  json["model_spec"] = {{"name", servable.identity().name},
                        {"signature_name", ""},
                        {"version", std::to_string(servable.identity().version)}};
  Json& signatures = json["metadata"]["signature_def"]["signature_def"] = Json::object();
  const auto definitions = ParseMessage<wire::SignatureDefMap>(servable.signature_defs);
  for (const wire::NamedSignatureDef& entry : definitions.signatures()) {
    signatures[entry.key()] = SignatureJson(entry.value());
  }
  return Dump(json);
}

}  // namespace opdock::serve
