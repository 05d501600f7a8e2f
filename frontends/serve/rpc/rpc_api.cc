#include "serve/rpc/rpc_api.h"

#include "opdock_serving_admin.pb.h"
#include "serve/models/config_files.h"
#include "serve/rpc/inference.h"
#include "serve/rpc/messages.h"
#include "serve/scheduling/scheduler.h"

namespace opdock::serve {
namespace {

Api ApiOf(std::string_view method) {
  static const std::map<std::string_view, Api> kMethods = {
      {"/tensorflow.serving.PredictionService/Predict", Api::kPredict},
      {"/tensorflow.serving.PredictionService/Classify", Api::kClassify},
      {"/tensorflow.serving.PredictionService/Regress", Api::kRegress},
      {"/tensorflow.serving.PredictionService/MultiInference", Api::kMultiInference},
      {"/tensorflow.serving.PredictionService/GetModelMetadata", Api::kMetadata},
      {"/tensorflow.serving.ModelService/GetModelStatus", Api::kStatus},
      {"/tensorflow.serving.ModelService/HandleReloadConfigRequest", Api::kReloadConfig}};
  const auto found = kMethods.find(method);
  return found != kMethods.end() ? found->second : Api::kNone;
}

std::string ReplyWithMetadata(const Catalog& catalog, Call& call) {
  constexpr const char* kField = "signature_def";
  const auto request = ParseMessage<wire::MetadataRequest>(call.body);
  if (!request.has_model()) Refuse("Missing ModelSpec");
  call.Label(Api::kMetadata, request.model().name());
  if (request.fields().empty()) {
    Refuse("GetModelMetadataRequest must specify at least one metadata_field");
  }
  for (const std::string& field : request.fields()) {
    if (field != kField) Refuse("Metadata field {} is not supported", field);
  }
  const std::shared_ptr<Servable> servable = catalog.Find(ReadModelSpec(request.model()));
  wire::MetadataReply reply;
  WriteModelSpec(*servable, "", *reply.mutable_model());
  wire::MetadataReply::Entry& entry = *reply.add_metadata();
  entry.set_key(kField);
  entry.mutable_value()->set_type_url("type.googleapis.com/tensorflow.serving.SignatureDefMap");
  entry.mutable_value()->set_value(servable->signature_defs);
  return Serialize(reply);
}

std::string ReplyWithStatus(const Catalog& catalog, Call& call) {
  const auto request = ParseMessage<wire::MetadataRequest>(call.body);
  if (!request.has_model()) Refuse("Missing ModelSpec");
  call.Label(Api::kStatus, request.model().name());
  wire::StatusReply reply;
  for (const auto& [version, status] : catalog.StatusOf(ReadModelSpec(request.model()))) {
    wire::StatusReply::Version& entry = *reply.add_versions();
    entry.set_version(version);
    entry.set_state(static_cast<int32_t>(status.state));
    entry.mutable_health()->set_code(static_cast<int32_t>(status.health.code));
    entry.mutable_health()->set_message(status.health.message);
  }
  return Serialize(reply);
}

// The reply's one field is a status, and an empty one means success.
std::string Reload(const Services& services, const Call& call) {
  if (!services.settings.allows_config_reload) {
    Fail(Code::kPermissionDenied,
         "this server takes no config from the network; start it with --allow_config_reload");
  }
  services.reload(ModelsOf(ParseMessage<wire::ReloadRequest>(call.body).config()));
  return "";
}

}  // namespace

void HandleRpc(const Services& services, std::string_view method,
               const std::shared_ptr<Call>& call) {
  Scheduler& scheduler = services.scheduler;
  const Api api = ApiOf(method);
  switch (api) {
    case Api::kNone: return call->Fail({Code::kUnimplemented, "the server has no such method"});
    case Api::kMetadata:
      return scheduler.Report(call,
                              std::bind_front(ReplyWithMetadata, std::cref(services.catalog)));
    case Api::kStatus:
      return scheduler.Report(call, std::bind_front(ReplyWithStatus, std::cref(services.catalog)));
    case Api::kReloadConfig:
      call->Label(api, "");
      return scheduler.Reload(call, std::bind_front(Reload, std::cref(services)));
    default: break;
  }
  // Even a short message may stand for a large tensor, so each is decoded on a worker.
  scheduler.Submit(call, [&services, api](Call& self) {
    const auto find = [&](const ModelSpec& spec) {
      self.Label(api, spec.name);
      return services.catalog.Find(spec);
    };
    return DecodeInference(api, self.body, find, services.settings);
  });
}

}  // namespace opdock::serve
