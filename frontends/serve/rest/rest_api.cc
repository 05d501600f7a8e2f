#include "serve/rest/rest_api.h"

#include <strings.h>

#include "serve/rest/gzip.h"
#include "serve/rest/json_reports.h"
#include "serve/rest/json_requests.h"
#include "serve/rest/url.h"
#include "serve/scheduling/scheduler.h"

namespace opdock::serve {
namespace {

// It is decoded in less time than handing it to a worker would take.
constexpr size_t kSmallBody = 4096;

bool IsGzipped(const HttpCall& call) {
  const char* encoding = call.content_encoding.c_str();
  if (*encoding == '\0' || strcasecmp(encoding, "identity") == 0) return false;
  if (strcasecmp(encoding, "gzip") == 0) return true;
  Refuse("the Content-Encoding '{}' is not supported; send plain JSON, or gzip", encoding);
}

Job Decode(const Services& services, const Endpoint& endpoint, Call& call) {
  std::shared_ptr<Servable> servable = services.catalog.Find(endpoint.model);
  if (endpoint.api == Api::kPredict) {
    return DecodePredictJson(call.body, std::move(servable), services.settings);
  }
  return DecodeExamplesJson(endpoint.api, call.body, std::move(servable), services.settings);
}

void HandleInference(const Services& services, Endpoint endpoint,
                     const std::shared_ptr<HttpCall>& call) {
  const bool is_gzipped = IsGzipped(*call);
  if (!is_gzipped && call->body.size() <= kSmallBody) {
    return services.scheduler.SubmitSmall(
        call, [&](Call& self) { return Decode(services, endpoint, self); });
  }
  services.scheduler.Submit(call,
                            [&services, endpoint = std::move(endpoint), is_gzipped](Call& self) {
                              if (is_gzipped) Gunzip(self, services.settings.limits);
                              return Decode(services, endpoint, self);
                            });
}

void HandlePreflight(HttpCall& call) {
  call.LeaveUncounted();
  if (!call.origin.starts_with("http://") && !call.origin.starts_with("https://")) {
    Fail(Code::kFailedPrecondition, "Origin header is missing in CORS preflight");
  }
  call.Succeed("");
}

void Handle(const Services& services, const std::shared_ptr<HttpCall>& call) {
  const std::string_view path = std::string_view(call->target).substr(0, call->target.find('?'));
  if (call->method == "OPTIONS") return HandlePreflight(*call);
  if (!path.empty() && path == services.metrics_path) {
    call->LeaveUncounted();
    call->reply_type = "text/plain; version=0.0.4";
    return services.scheduler.Report(
        call, [&services](Call& /*self*/) { return services.make_metrics_page(); });
  }

  Endpoint endpoint = ParseEndpoint(call->method, path);
  call->Label(endpoint.api, endpoint.model.name);
  if (endpoint.api != Api::kStatus && endpoint.api != Api::kMetadata) {
    return HandleInference(services, std::move(endpoint), call);
  }
  services.scheduler.Report(call, [&catalog = services.catalog, endpoint](Call& /*self*/) {
    if (endpoint.api == Api::kStatus) return StatusJson(catalog.StatusOf(endpoint.model));
    return MetadataJson(*catalog.Find(endpoint.model));
  });
}

}  // namespace

void HandleRest(const Services& services, const std::shared_ptr<HttpCall>& call) {
  try {
    Handle(services, call);
  } catch (...) {
    call->Fail(CurrentStatus());
  }
}

}  // namespace opdock::serve
