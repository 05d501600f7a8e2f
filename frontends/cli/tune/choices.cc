#include "tune/choices.h"

#include <fmt/format.h>

#include <ranges>

#include "tune/config_text.h"

namespace opdock::cli {
namespace {

constexpr const char* kPortable = "cpu-portable";
constexpr const char* kTuned = "cpu-onednn";

bool IsDefaultPlugin(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"std-ops", kTuned, "checkpoint", "cpu-linalg", "cpu-images", kPortable});
  return std::ranges::count(kNames, name) > 0;
}

bool Lists(const Config& config, const std::string& name) {
  return std::ranges::count(config.plugins, name, &PluginConfig::name) > 0;
}

void Unlist(Config& config, const std::string& name) {
  std::erase_if(config.plugins, [&](const PluginConfig& plugin) { return plugin.name == name; });
  std::erase_if(config.rules, [&](const PlacementRule& rule) { return rule.plugin == name; });
}

bool RunsAnything(const Candidate& candidate, const std::string& plugin) {
  return std::ranges::count(candidate.costs, plugin, &StepCost::plugin) > 0;
}

std::vector<std::string> OpsOf(const StepCost& step) {
  std::vector<std::string> ops;
  for (const auto op : std::views::split(step.op, '+')) ops.emplace_back(op.begin(), op.end());
  return ops;
}

// A list of strings joins the one that is there, so that several can be kept.
void SetOption(Attrs& options, const OptionChoice& choice) {
  const auto old = options.find(choice.option);
  if (old == options.end() || !choice.value.is_list() || choice.value.strings().empty()) {
    options.insert_or_assign(choice.option, choice.value);
    return;
  }
  std::set<std::string> all(old->second.strings().begin(), old->second.strings().end());
  all.insert(choice.value.strings().begin(), choice.value.strings().end());
  old->second = std::vector(all.begin(), all.end());
}

// The steps in which one plugin runs one op.
struct OpCost {
  std::string op;
  std::string plugin;
  double seconds = 0;
  bool is_always_fused = true;
};

// The costliest first. A fused step counts in full for each of its ops.
std::vector<OpCost> CostlyOps(const std::vector<StepCost>& steps) {
  constexpr double kLeastShare = 0.02;
  std::vector<OpCost> costs;
  double total = 0;
  for (const StepCost& step : steps) {
    total += step.seconds;
    const std::vector<std::string> ops = OpsOf(step);
    for (const std::string& op : std::set(ops.begin(), ops.end())) {
      auto cost = std::ranges::find_if(costs, [&](const OpCost& other) {
        return other.op == op && other.plugin == step.plugin;
      });
      if (cost == costs.end()) cost = costs.insert(cost, {op, step.plugin});
      cost->seconds += step.seconds;
      if (ops.size() == 1) cost->is_always_fused = false;
    }
  }
  std::erase_if(costs, [&](const OpCost& cost) { return cost.seconds < kLeastShare * total; });
  std::ranges::sort(costs, std::greater(), &OpCost::seconds);
  return costs;
}

}  // namespace

Choices::Choices(Config given, bool allows_narrow)
    : given_(std::move(given)), allows_narrow_(allows_narrow) {
  for (const PluginConfig& plugin : given_.plugins) {
    const bool is_named =
        std::ranges::count(given_.rules, plugin.name, &PlacementRule::plugin) > 0 ||
        (given_.shadow && given_.shadow->plugin == plugin.name);
    if (!is_named && !IsDefaultPlugin(plugin.name)) contenders_.push_back(plugin.name);
  }
}

std::vector<Config> Choices::Defaults() const {
  Config bare = given_;
  for (const std::string& name : contenders_) Unlist(bare, name);
  std::vector<Config> configs = {bare};
  Config with_all = bare;
  for (const std::string& name : contenders_) {
    List(configs.emplace_back(bare), name);
    List(with_all, name);
  }
  if (contenders_.size() > 1) configs.push_back(with_all);
  return configs;
}

void Choices::Learn(const RuntimeReport& report) {
  most_threads_ = std::max(most_threads_, report.threads);
  for (const PluginInfo& plugin : report.plugins) {
    if (std::ranges::count(known_, plugin.name, &KnownPlugin::name) > 0) continue;
    known_.push_back({plugin.name, {plugin.kernel_ops.begin(), plugin.kernel_ops.end()}});
    try {
      known_.back().options = ReadOptionChoices(plugin.path);
    } catch (const std::exception& error) {
      Log(LogLevel::kWarning,
          fmt::format("the options of {} are not tuned, since its OD_TUNING is malformed: {}",
                      plugin.name, error.what()));
    }
  }
}

void Choices::Learn(const std::vector<StepCost>& costs) {
  for (const StepCost& step : costs) {
    const auto plugin = std::ranges::find(known_, step.plugin, &KnownPlugin::name);
    if (plugin == known_.end()) continue;
    const std::vector<std::string> ops = OpsOf(step);
    plugin->ops.insert(ops.begin(), ops.end());
    if (ops.size() > 1) continue;
    double& least = plugin->least_seconds.try_emplace(step.op, step.seconds).first->second;
    least = std::min(least, step.seconds);
  }
}

std::vector<Choice> Choices::OfPlugins(const Candidate& best) const {
  std::vector<Choice> choices;
  const auto offer_first = [&](const std::string& name) {
    choices.push_back({name + " first", [this, name](Config& c) { ListFirst(c, name); }, name});
  };
  for (const std::string& name : contenders_) offer_first(name);
  for (const std::string& name : contenders_) {
    if (!best.labels.empty() && Lists(best.config, name))
      choices.push_back({"without " + name, [name](Config& c) { Unlist(c, name); }});
  }
  const bool has_portable = std::ranges::count(known_, kPortable, &KnownPlugin::name) > 0;
  if (has_portable && RunsAnything(best, kTuned)) offer_first(kPortable);
  return choices;
}

std::vector<Choice> Choices::OfThreads(const Candidate& best) const {
  std::vector<Choice> choices;
  for (int threads = most_threads_; threads >= 1; threads /= 2) {
    if (threads == best.threads) continue;
    const int setting = threads == most_threads_ ? given_.threads : threads;
    choices.push_back(
        {fmt::format("threads = {}", threads), [setting](Config& c) { c.threads = setting; }});
  }
  return choices;
}

std::vector<Choice> Choices::OfOptions(const Candidate& best) const {
  std::vector<Choice> choices;
  for (const KnownPlugin& plugin : known_) {
    // A contender that has lost may yet win with another option.
    const bool is_idle = !RunsAnything(best, plugin.name);
    if (is_idle && !IsContender(plugin.name)) continue;
    for (const OptionChoice& option : plugin.options) {
      if (option.narrows && !allows_narrow_) continue;
      if (EntryOf(plugin.name).options.contains(option.option)) continue;
      const auto apply = [this, name = plugin.name, option, is_idle](Config& config) {
        if (is_idle) ListFirst(config, name);
        List(config, name);
        SetOption(std::ranges::find(config.plugins, name, &PluginConfig::name)->options, option);
      };
      const std::string label = fmt::format("{} {}with {}", plugin.name, is_idle ? "first, " : "",
                                            OptionText(option.option, option.value));
      // What the user has asked for by name comes first, in case the time runs out.
      choices.insert(option.narrows ? choices.begin() : choices.end(),
                     {label, apply, plugin.name, option.narrows});
    }
  }
  return choices;
}

std::vector<Choice> Choices::OfPlacements(const Candidate& best) const {
  constexpr double kHopeless = 3;  // times the cost of the steps that it would replace
  std::vector<Choice> choices;
  for (const OpCost& cost : CostlyOps(best.costs)) {
    for (const KnownPlugin& plugin : known_) {
      if (plugin.name == cost.plugin || !plugin.ops.contains(cost.op)) continue;
      // That would only break up a fusion, for which there are options.
      if (plugin.name == kPortable && cost.is_always_fused) continue;
      const auto seen = plugin.least_seconds.find(cost.op);
      if (seen != plugin.least_seconds.end() && seen->second > kHopeless * cost.seconds) continue;
      choices.push_back(
          {fmt::format("{} on {}", cost.op, plugin.name),
           [this, op = cost.op, name = plugin.name](Config& c) { Place(c, op, name); },
           plugin.name});
    }
  }
  return choices;
}

PluginConfig Choices::EntryOf(const std::string& name) const {
  const auto entry = std::ranges::find(given_.plugins, name, &PluginConfig::name);
  if (entry != given_.plugins.end()) return *entry;
  // As among the defaults, where the config must also load without it.
  return {.name = name, .optional = name == kTuned};
}

bool Choices::IsContender(const std::string& name) const {
  return std::ranges::count(contenders_, name) > 0;
}

// Makes sure that the plugin has an entry. A new one comes behind the CPU's kernels.
void Choices::List(Config& config, const std::string& name) const {
  if (Lists(config, name)) return;
  if (config.defaults && name != kTuned && !Lists(config, kPortable)) {
    // Unlisted, these would come behind it.
    for (const char* other : {kTuned, kPortable}) {
      if (other != name && !Lists(config, other)) config.plugins.push_back(EntryOf(other));
    }
  }
  config.plugins.push_back(EntryOf(name));
}

void Choices::ListFirst(Config& config, const std::string& name) const {
  std::vector<PluginConfig>& plugins = config.plugins;
  if (!Lists(config, name)) plugins.push_back(EntryOf(name));
  const auto entry = std::ranges::find(plugins, name, &PluginConfig::name);
  // The standard definitions keep their precedence.
  const auto first = plugins.begin() + (plugins[0].name == "std-ops" ? 1 : 0);
  std::rotate(first, entry, entry + 1);
}

// The user's rules come first, and so still win.
void Choices::Place(Config& config, const std::string& op, const std::string& plugin) const {
  if (IsContender(plugin) || plugin == kTuned) List(config, plugin);
  for (size_t i = given_.rules.size(); i < config.rules.size(); ++i) {
    if (config.rules[i].ops[0] != op) continue;
    config.rules[i].plugin = plugin;
    return;
  }
  config.rules.push_back({.ops = {op}, .plugin = plugin});
}

}  // namespace opdock::cli
