// Reports for programs to read.

#include <opdock/draft_file.h>
#include <opdock/profile.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/errors.h"
#include "services/runtime_state.h"

namespace opdock {
namespace {

using Json = nlohmann::ordered_json;

// Names from a model need not be valid UTF-8.
std::string Dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json Folders(const FileAccess& access,
             const std::optional<std::vector<std::filesystem::path>>& folders) {
  if (!access.is_set()) return "default";
  if (!folders) return Json::array();
  return std::vector<std::string>(folders->begin(), folders->end());
}

Json Describe(const Config& config) {
  static constexpr std::array kFallbacks = {"allow", "warn", "error"};
  const Optimizations& optimize = config.optimize;
  const FileAccess& files = config.files;
  Json rules = Json::array();
  for (const PlacementRule& rule : config.rules) {
    rules.push_back({{"ops", rule.ops}, {"nodes", rule.nodes}, {"plugin", rule.plugin}});
    if (rule.device >= 0) rules.back()["device"] = rule.device;
  }
  return {
      {"threads", config.threads},
      {"fallback", kFallbacks[static_cast<size_t>(config.fallback)]},
      {"watched_file", config.watched_file.string()},
      {"profile", config.profile.string()},
      {"cache", config.cache.folder.string()},
      {"trial",
       {{"enabled", config.trial.enabled},
        {"tolerance", config.trial.tolerance},
        {"timeout", std::chrono::duration<double>(config.trial.timeout).count()},
        {"cases", config.trial.cases.string()}}},
      {"place", rules},
      {"optimize",
       {{"merge", optimize.merge},
        {"fold", optimize.fold},
        {"fuse", optimize.fuse},
        {"reuse", optimize.reuse},
        {"programs", optimize.programs},
        {"branches", optimize.branches}}},
      {"files", {{"read", Folders(files, files.read)}, {"write", Folders(files, files.write)}}}};
}

Json Describe(const internal::Plugin& plugin) {
  const PluginInfo info = plugin.Describe();
  Json options = Json::object();
  for (const auto& [key, value] : plugin.config().options) options[key] = value.ToString();
  return {{"name", info.name},           {"version", info.version},
          {"path", info.path.string()},  {"build_id", info.build_id},
          {"abi_built", info.abi_built}, {"watch", plugin.config().watch},
          {"options", options},          {"cache_bytes", plugin.cache_bytes.load()}};
}

// JSON has no infinity.
Json Difference(double value) { return std::isfinite(value) ? Json(value) : Json("inf"); }

Json Describe(const internal::Shadow& shadow) {
  const Comparison report = shadow.Report();
  Json json = {{"plugin", shadow.config().plugin},
               {"build_id", shadow.build_id()},
               {"runs", report.runs},
               {"ops", Json::array()},
               {"divergence", nullptr}};
  for (const OpComparison& op : report.ops) {
    json["ops"].push_back({{"op", op.op},
                           {"calls", op.calls},
                           {"largest_difference", Difference(op.largest_difference)},
                           {"active_ns", op.active_time.count()},
                           {"candidate_ns", op.candidate_time.count()}});
  }
  if (const std::optional<Divergence>& first = report.divergence) {
    json["divergence"] = {{"node", first->node},
                          {"op", first->op},
                          {"difference", Difference(first->difference)},
                          {"detail", first->detail}};
  }
  return json;
}

}  // namespace

std::string internal::StatusOf(const RuntimeState& runtime) {
  const auto [generation, shadow] = runtime.swapper.active();
  const Journal::Events events = runtime.journal.events();
  const MemoryBudget& budget = *runtime.registry.budget();
  Json status = {
      {"version", Version()},
      {"config", Describe(generation->config())},
      {"plugins", Json::array()},
      {"devices", Json::array()},
      {"fallbacks", Json::array()},
      {"swaps",
       {{"swapped", events.swapped}, {"kept", events.kept}, {"latest", events.latest_swaps}}},
      {"shadow", shadow != nullptr ? Describe(*shadow) : Json()},
      {"plans_made", runtime.registry.plan_count()},
      {"memory",
       {{"bytes", budget.used()}, {"peak_bytes", budget.peak()}, {"limit_bytes", budget.limit()}}}};
  for (const auto& plugin : generation->plugins()) status["plugins"].push_back(Describe(*plugin));
  for (const auto& device : generation->devices()) {
    status["devices"].push_back({{"name", device->label()},
                                 {"plugin", device->plugin_name()},
                                 {"description", device->info().description},
                                 {"bytes", device->bytes_in_use()}});
  }
  for (const auto& [fallback, nodes] : events.fallbacks) {
    status["fallbacks"].push_back({{"op", fallback.op},
                                   {"plugin", fallback.plugin},
                                   {"reason", fallback.reason},
                                   {"nodes", nodes}});
  }
  return Dump(status, 2);
}

void WriteTrace(std::span<const Span> spans, const std::filesystem::path& file) {
  using Microseconds = std::chrono::duration<double, std::micro>;
  DraftFile draft(file);
  std::ofstream out(draft.path());
  out << R"({"displayTimeUnit":"ns","traceEvents":[)";
  for (const Span& span : spans) {
    const Json event = {{"name", span.op.empty() ? span.name : span.op},
                        {"cat", span.plugin},
                        {"ph", "X"},
                        {"ts", Microseconds(span.start.time_since_epoch()).count()},
                        {"dur", Microseconds(span.duration).count()},
                        {"pid", getpid()},
                        {"tid", span.thread},
                        {"args", {{"node", span.name}, {"plugin", span.plugin}}}};
    out << (&span == spans.data() ? "\n" : ",\n") << Dump(event, -1);
  }
  out << "\n]}\n";
  out.close();
  if (!out) draft.FailToWrite();
  draft.Commit();
}

}  // namespace opdock
