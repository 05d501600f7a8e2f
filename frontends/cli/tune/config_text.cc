#include "tune/config_text.h"

#include <fmt/format.h>

#include <utility>

namespace opdock::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLineWidth = 100;

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    if (const auto code = static_cast<uint8_t>(letter); code < ' ' || code == 0x7f) {
      quoted += fmt::format("\\u{:04x}", code);
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

// A long list gets a line for each item, since the reader limits the dots in a line.
std::string List(const std::vector<std::string>& items) {
  std::string line = fmt::format("[{}]", fmt::join(items, ", "));
  if (line.size() <= kLineWidth) return line;
  return fmt::format("[\n  {},\n]", fmt::join(items, ",\n  "));
}

std::string QuotedList(std::vector<std::string> items) {
  for (std::string& item : items) item = Quoted(item);
  return List(items);
}

// A whole number must not read back as an integer.
std::string FloatText(double value) {
  std::string text = fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

std::string SizeText(size_t bytes) {
  constexpr size_t kLargestCount = 1'000'000;
  constexpr std::array kUnits = {"KB", "MB", "GB", "TB"};
  constexpr std::array kBinaryUnits = {"KiB", "MiB", "GiB", "TiB"};
  for (size_t power = 4, unit = 1'000'000'000'000; power > 0; --power, unit /= 1000) {
    const size_t binary_unit = size_t{1} << (10 * power);
    if (bytes % binary_unit == 0 && bytes / binary_unit <= kLargestCount)
      return fmt::format("{} {}", bytes / binary_unit, kBinaryUnits[power - 1]);
    if (bytes % unit == 0 && bytes / unit <= kLargestCount)
      return fmt::format("{} {}", bytes / unit, kUnits[power - 1]);
  }
  // Dividing by a power of two is exact.
  double count = std::max(1.0, static_cast<double>(bytes) / 1024);
  size_t unit = 0;
  for (; count >= 1024 && unit + 1 < kBinaryUnits.size(); ++unit) count /= 1024;
  return fmt::format("{} {}", count, kBinaryUnits[unit]);
}

// Writes only what differs from the defaults.
class Writer {
 public:
  explicit Writer(fs::path folder) : folder_(std::move(folder)) {}

  std::string Write(const Config& config) {
    // This stops compiling when Config gains a field, which would else be lost in silence.
    const auto& [threads, fallback, defaults, plugins, rules, watched_file, shadow, optimize,
                 memory_limit, files, profile, trial, cache] = config;
    if (threads > 0) Set("threads", std::to_string(threads));
    if (fallback == Fallback::kAllow) Set("fallback", Quoted("allow"));
    if (fallback == Fallback::kError) Set("fallback", Quoted("error"));
    if (!defaults) Set("defaults", "false");
    if (!watched_file.empty()) Set("watch", "true");
    if (memory_limit > 0) Set("memory_limit", Quoted(SizeText(memory_limit)));
    SetPath("profile", profile);
    for (const PluginConfig& plugin : plugins) WritePlugin(plugin);
    for (const PlacementRule& rule : rules) WriteRule(rule);
    if (shadow) WriteShadow(*shadow);
    WriteOptimizations(optimize);
    Begin("[files]");
    SetFolders("read", files.read);
    SetFolders("write", files.write);
    WriteTrial(trial);
    Begin("[cache]");
    if (!cache.enabled) Set("enabled", "false");
    SetPath("folder", cache.folder);
    return text_;
  }

 private:
  // A table's header appears with its first key.
  void Begin(std::string_view header) { header_ = header; }

  void Set(std::string_view key, const std::string& value) {
    if (!header_.empty() && !text_.empty()) text_ += '\n';
    if (!header_.empty()) text_ += std::exchange(header_, "") + '\n';
    text_ += fmt::format("{} = {}\n", key, value);
  }

  // No link is resolved, since a deployment may point it at another build later.
  std::string PathText(const fs::path& path) const {
    fs::path ancestor;
    fs::path text = path;
    for (auto part = path.begin(); part != path.end();) {
      ancestor /= *part++;
      std::error_code ignored;
      if (!fs::equivalent(ancestor, folder_, ignored)) continue;
      for (text.clear(); part != path.end(); ++part) text /= *part;
    }
    return text.empty() ? "." : text.string();
  }

  void SetPath(std::string_view key, const fs::path& path) {
    if (!path.empty()) Set(key, Quoted(PathText(path)));
  }

  void SetFolders(std::string_view key, const std::optional<std::vector<fs::path>>& folders) {
    if (!folders) return;
    std::vector<std::string> paths;
    for (const fs::path& folder : *folders) paths.push_back(PathText(folder));
    Set(key, QuotedList(paths));
  }

  void WritePlugin(const PluginConfig& plugin) {
    const auto& [name, path, optional, options, watch] = plugin;
    Begin("[[plugin]]");
    Set("name", Quoted(name));
    SetPath("path", path);
    if (optional) Set("optional", "true");
    if (watch) Set("watch", "true");
    std::vector<std::string> entries;
    for (const auto& [option, value] : options) entries.push_back(OptionText(option, value));
    if (!entries.empty()) Set("options", fmt::format("{{ {} }}", fmt::join(entries, ", ")));
  }

  void WriteRule(const PlacementRule& rule) {
    const auto& [ops, nodes, plugin, device] = rule;
    Begin("[[place]]");
    if (!ops.empty()) Set("ops", QuotedList(ops));
    if (!nodes.empty()) Set("nodes", QuotedList(nodes));
    Set("plugin", Quoted(plugin));
    if (device >= 0) Set("device", std::to_string(device));
  }

  void WriteShadow(const ShadowConfig& shadow) {
    const auto& [plugin, path, every, tolerance, watch] = shadow;
    Begin("[shadow]");
    Set("plugin", Quoted(plugin));
    SetPath("path", path);
    if (every != ShadowConfig().every) Set("every", std::to_string(every));
    if (tolerance != kDefaultTolerance) Set("tolerance", FloatText(tolerance));
    if (watch) Set("watch", "true");
  }

  void WriteOptimizations(const Optimizations& optimize) {
    const auto& [merge, fold, fuse, reuse, programs, branches] = optimize;
    Begin("[optimize]");
    if (!merge) Set("merge", "false");
    if (!fold) Set("fold", "false");
    if (!fuse) Set("fuse", "false");
    if (!reuse) Set("reuse", "false");
    if (!programs) Set("programs", "false");
    if (!branches) Set("branches", "false");
  }

  void WriteTrial(const TrialConfig& trial) {
    const auto& [enabled, tolerance, timeout, cases] = trial;
    Begin("[trial]");
    if (!enabled) Set("enabled", "false");
    if (tolerance != kDefaultTolerance) Set("tolerance", FloatText(tolerance));
    if (timeout != TrialConfig().timeout) Set("timeout", std::to_string(timeout.count() / 1000));
    SetPath("cases", cases);
  }

  fs::path folder_;
  std::string header_;
  std::string text_;
};

}  // namespace

std::string ConfigText(const Config& config, const fs::path& folder) {
  return Writer(folder).Write(config);
}

std::string OptionText(const std::string& option, const AttrValue& value) {
  std::vector<std::string> items;
  for (const int64_t number : value.ints()) items.push_back(std::to_string(number));
  for (const float number : value.floats()) items.push_back(FloatText(number));
  for (const uint8_t flag : value.bools()) items.emplace_back(flag != 0 ? "true" : "false");
  for (const std::string& text : value.strings()) items.push_back(Quoted(text));
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<uint8_t>(letter)) != 0 || letter == '_' || letter == '-';
  };
  const bool is_bare = !option.empty() && std::ranges::all_of(option, is_plain);
  return (is_bare ? option : Quoted(option)) + " = " + (value.is_list() ? List(items) : items[0]);
}

std::string CommentText(std::string_view text) {
  std::string plain;
  for (const char letter : text) {
    const auto code = static_cast<uint8_t>(letter);
    plain += code >= ' ' && code < 0x7f ? std::string(1, letter) : fmt::format("\\x{:02x}", code);
  }
  if (plain.empty()) return "#\n";
  std::string lines;
  std::string_view prefix = "# ";
  for (std::string_view rest = plain; !rest.empty(); prefix = "#     ") {
    const size_t room = kLineWidth - prefix.size();
    size_t end = rest.size() <= room ? rest.size() : rest.rfind(' ', room);
    if (end == std::string_view::npos || end == 0) end = room;
    lines += fmt::format("{}{}\n", prefix, rest.substr(0, end));
    rest.remove_prefix(end);
    if (rest.starts_with(' ')) rest.remove_prefix(1);
  }
  return lines;
}

}  // namespace opdock::cli
