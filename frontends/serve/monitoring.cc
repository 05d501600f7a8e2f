#include "serve/monitoring.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace opdock::serve {
namespace {

using Json = nlohmann::json;
using prometheus::Labels;

// Values with the same name and labels add up.
class Page {
 public:
  void Gauge(const char* name, const char* help, double value, const Labels& labels = {}) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry_).Add(labels).Increment(value);
  }
  void Counter(const char* name, const char* help, double value, const Labels& labels = {}) {
    prometheus::BuildCounter().Name(name).Help(help).Register(registry_).Add(labels).Increment(
        value);
  }
  std::string Text() const { return prometheus::TextSerializer().Serialize(registry_.Collect()); }

 private:
  prometheus::Registry registry_;
};

double ResidentBytes() {
  double all_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * getpagesize();
}

// The runtime's status writes an infinite difference as a string.
double DifferenceOf(const Json& json) {
  return json.is_number() ? json.get<double>() : std::numeric_limits<double>::infinity();
}

void AddShadow(const Json& shadow, Page& page) {
  const Labels build = {{"plugin", shadow["plugin"]}, {"build_id", shadow["build_id"]}};
  page.Counter("opdock_shadow_runs_total", "Runs that the shadow has repeated.", shadow["runs"],
               build);
  page.Gauge("opdock_shadow_diverged", "1 once a node has left the tolerance, or the build failed.",
             shadow["divergence"].is_null() ? 0 : 1, build);
  for (const Json& op : shadow["ops"]) {
    Labels labels = build;
    labels["op"] = op["op"];
    page.Gauge("opdock_shadow_largest_difference", "Relative to the active build's largest value.",
               DifferenceOf(op["largest_difference"]), labels);
    for (const std::string side : {"active", "candidate"}) {
      labels["side"] = side;
      page.Counter("opdock_shadow_seconds_total", "Time of the compared calls, on each side.",
                   op[side + "_ns"].get<double>() / 1e9, labels);
    }
  }
}

void AddRuntime(const Json& status, Page& page) {
  for (const Json& plugin : status["plugins"]) {
    page.Gauge("opdock_plugin_info", "The build of each plugin that serves.", 1,
               {{"plugin", plugin["name"]},
                {"version", plugin["version"]},
                {"build_id", plugin["build_id"]}});
  }
  for (const auto& [outcome, key] : {std::pair{"accepted", "swapped"}, {"refused", "kept"}}) {
    page.Counter("opdock_swaps_total", "Changes of plugins and of their config.",
                 status["swaps"][key], {{"outcome", outcome}});
  }
  for (const Json& fallback : status["fallbacks"]) {
    page.Counter("opdock_fallbacks_total", "Nodes of plans that their plugin could not run.",
                 fallback["nodes"], {{"op", fallback["op"]}, {"plugin", fallback["plugin"]}});
  }
  page.Gauge("opdock_memory_bytes", "What counts against memory_limit.", status["memory"]["bytes"]);
  page.Gauge("opdock_memory_limit_bytes", "The memory_limit.", status["memory"]["limit_bytes"]);
  for (const Json& device : status["devices"]) {
    page.Gauge("opdock_device_memory_bytes", "Memory in use on each device.", device["bytes"],
               {{"device", device["name"]}});
  }
  if (!status["shadow"].is_null()) AddShadow(status["shadow"], page);
}

}  // namespace

std::string MetricsPage(const Traffic& traffic, const Catalog& catalog, const Runtime& runtime,
                        size_t waiting_requests) {
  Page page;
  page.Gauge("opdock_queued_requests", "Requests that wait for a worker or for their batch.",
             static_cast<double>(waiting_requests));
  page.Gauge("opdock_queued_bytes", "Memory of the requests and replies that the server holds.",
             static_cast<double>(traffic.held_bytes));
  page.Gauge("process_resident_memory_bytes", "Resident memory of the server.", ResidentBytes());
  for (const auto& [name, statuses] : catalog.AllStatuses()) {
    for (const auto& [version, status] : statuses) {
      if (status.state != VersionState::kAvailable) continue;
      page.Gauge("opdock_model_version_info", "The versions that are being served.", 1,
                 {{"model_name", name}, {"version", std::to_string(version)}});
    }
  }
  AddRuntime(Json::parse(runtime.Status()), page);
  return traffic.metrics.Serialize() + page.Text();
}

}  // namespace opdock::serve
