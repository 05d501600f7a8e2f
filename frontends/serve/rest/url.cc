#include "serve/rest/url.h"

#include <strings.h>

#include <charconv>

namespace opdock::serve {
namespace {

// The fixed words of a path may have any case.
bool TakeWord(std::string_view& path, std::string_view word) {
  if (path.size() < word.size() || strncasecmp(path.data(), word.data(), word.size()) != 0) {
    return false;
  }
  path.remove_prefix(word.size());
  return true;
}

// Takes all up to the next slash or colon, and decodes each %NN in it.
std::string TakeName(std::string_view& path) {
  std::string name;
  while (!path.empty() && path[0] != '/' && path[0] != ':') {
    uint8_t byte = 0;
    const bool is_escape = path[0] == '%' && path.size() >= 3 &&
                           std::from_chars(&path[1], &path[2] + 1, byte, 16).ptr == &path[2] + 1;
    name += is_escape ? static_cast<char>(byte) : path[0];
    path.remove_prefix(is_escape ? 3 : 1);
  }
  return name;
}

int64_t ParseVersion(const std::string& text) {
  int64_t version = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  if (error != std::errc() || end != text.data() + text.size() || version < 0) {
    Refuse("Failed to convert version: {} to numeric.", text);
  }
  return version;
}

Api ApiOf(std::string_view method, std::string_view suffix) {
  if (method == "POST") {
    if (suffix == ":predict") return Api::kPredict;
    if (suffix == ":classify") return Api::kClassify;
    if (suffix == ":regress") return Api::kRegress;
  } else if (method == "GET" || method == "HEAD") {
    if (suffix.empty()) return Api::kStatus;
    if (suffix == "/metadata") return Api::kMetadata;
  }
  return Api::kNone;
}

}  // namespace

Endpoint ParseEndpoint(std::string_view method, std::string_view path) {
  std::string_view rest = path;
  if (!TakeWord(rest, "/v1/")) {
    Fail(Code::kNotFound,
         "there is no page {}. A model's status is at /v1/models/NAME, and the metrics are where "
         "--monitoring_config_file says",
         path);
  }
  Endpoint endpoint;
  if (TakeWord(rest, "models")) {
    if (TakeWord(rest, "/")) endpoint.model.name = TakeName(rest);
    if (TakeWord(rest, "/versions/")) {
      endpoint.model.version = ParseVersion(TakeName(rest));
    } else if (TakeWord(rest, "/labels/")) {
      endpoint.model.label = TakeName(rest);
    }
    endpoint.api = ApiOf(method, rest);
  }
  if (endpoint.api == Api::kNone) Refuse("Malformed request: {} {}", method, path);
  if (endpoint.model.name.empty()) Refuse("Missing model name in request.");
  return endpoint;
}

}  // namespace opdock::serve
