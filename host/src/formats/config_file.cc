// Reading TOML: a config file, and the options that a plugin declares for tuning.

#include <opdock/tuning.h>
#include <toml++/toml.h>

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/errors.h"
#include "registry/complete_config.h"
#include "registry/tuning_note.h"

namespace opdock {
namespace {

using internal::Fail;
using internal::Suggestion;

constexpr uintmax_t kLargestFile = 1 << 20;
// toml++ recurses once for each part of a dotted key, and would overflow the stack.
constexpr ptrdiff_t kMostDotsInLine = 256;

using Keys = std::vector<std::string>;

// The keys of each table, by its header. The top level has none.
const std::map<std::string_view, Keys>& KeysByHeader() {
  static const std::map<std::string_view, Keys> kKeys = {
      {"",
       {"threads", "fallback", "defaults", "watch", "memory_limit", "profile", "plugin", "place",
        "shadow", "optimize", "files", "trial", "cache"}},
      {"[[plugin]]", {"name", "path", "optional", "watch", "options"}},
      {"[[place]]", {"ops", "nodes", "plugin", "device"}},
      {"[shadow]", {"plugin", "path", "every", "tolerance", "watch"}},
      {"[optimize]", {"merge", "fold", "fuse", "reuse", "programs", "branches"}},
      {"[files]", {"read", "write"}},
      {"[trial]", {"enabled", "tolerance", "timeout", "cases"}},
      {"[cache]", {"enabled", "folder"}},
  };
  return kKeys;
}

// What to do about a key that is not among `known`.
std::string HintFor(std::string_view key, const Keys& known) {
  const std::string suggestion = Suggestion(key, known);
  return suggestion.empty() ? "; the keys here are " + internal::Join(known) : suggestion;
}

// The same in a config, where the key may be in the wrong table.
std::string ConfigHintFor(std::string_view key, const Keys& known) {
  std::vector<std::string> homes;
  for (const auto& [header, keys] : KeysByHeader()) {
    if (std::ranges::count(keys, key) == 0) continue;
    homes.push_back(header.empty() ? "above the first table" : fmt::format("under {}", header));
  }
  return homes.empty() ? HintFor(key, known) : "; it belongs " + internal::Join(homes, " or ");
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : path_(path) {}

  Config Read() const {
    const toml::table root = Parse(ReadText());
    RequireKeysOf("", root);
    Config config;
    if (Flag(root, "watch", false)) config.watched_file = std::filesystem::absolute(path_);
    config.threads = Number(root, "threads", 1, 1024, 0);
    if (root.contains("memory_limit")) config.memory_limit = Bytes(root, "memory_limit");
    if (root.contains("profile")) config.profile = Resolve(Text(root, "profile"));
    if (const toml::table* table = Table(root, "optimize"))
      config.optimize = ReadOptimizations(*table);
    if (const toml::table* table = Table(root, "files")) config.files = ReadFileAccess(*table);
    if (const toml::table* table = Table(root, "trial")) config.trial = ReadTrial(*table);
    if (const toml::table* table = Table(root, "cache")) config.cache = ReadCache(*table);
    if (root.contains("fallback")) config.fallback = ReadFallback(root);
    config.defaults = Flag(root, "defaults", true);
    std::vector<std::string> names;
    for (const toml::table* table : Tables(root, "plugin")) {
      config.plugins.push_back(ReadPlugin(*table));
      const std::string& name = config.plugins.back().name;
      if (std::ranges::count(names, name) > 0) Refuse(*table, "'" + name + "' is listed twice");
      names.push_back(name);
    }
    for (const PluginConfig& plugin : internal::WithDefaultPlugins(config)) {
      if (std::ranges::count(names, plugin.name) == 0) names.push_back(plugin.name);
    }
    for (const toml::table* table : Tables(root, "place")) {
      config.rules.push_back(ReadRule(*table, names));
    }
    if (const toml::table* table = Table(root, "shadow")) config.shadow = ReadShadow(*table, names);
    return config;
  }

  std::vector<OptionChoice> ReadChoices() const {
    const toml::table root = Parse(internal::ReadTuningNote(path_));
    RequireKeys(root, {"options", "narrow"}, HintFor);
    std::vector<OptionChoice> choices;
    for (const std::string_view name : {"options", "narrow"}) {
      const toml::table* table = Table(root, name);
      if (table == nullptr) continue;
      for (const auto& [key, values] : *table) {
        if (!values.is_array()) Refuse(values, fmt::format("'{}' must list its values", key.str()));
        for (const toml::node& value : *values.as_array()) {
          choices.push_back({std::string(key.str()), Option(value), name == "narrow"});
        }
      }
    }
    return choices;
  }

 private:
  [[noreturn]] void Refuse(size_t line, std::string_view problem) const {
    Fail(Code::kInvalidArgument, "{}:{}: {}", path_.string(), line, problem);
  }
  [[noreturn]] void Refuse(const toml::node& node, std::string_view problem) const {
    Refuse(node.source().begin.line, problem);
  }

  std::string ReadText() const {
    std::ifstream file(path_, std::ios::binary);
    if (!file) {
      Fail(errno == ENOENT ? Code::kNotFound : Code::kPermissionDenied, "config {}: {}",
           path_.string(), std::generic_category().message(errno));
    }
    internal::Require(!std::filesystem::is_directory(path_),
                      "config {} is a folder; name a .toml file", path_.string());
    std::string text;
    for (char letter = 0; text.size() <= kLargestFile && file.get(letter);) text += letter;
    internal::Require(text.size() <= kLargestFile, "config {} is larger than the limit of 1 MiB",
                      path_.string());
    return text;
  }

  toml::table Parse(const std::string& text) const {
    std::istringstream lines(text);
    size_t number = 1;
    for (std::string line; std::getline(lines, line); ++number) {
      if (std::ranges::count(line, '.') > kMostDotsInLine) {
        Refuse(number, fmt::format("a line may hold at most {} dots", kMostDotsInLine));
      }
    }
    try {
      return toml::parse(text);
    } catch (const toml::parse_error& error) {
      Refuse(error.source().begin.line, error.description());
    }
  }

  void RequireKeys(const toml::table& table, const Keys& known, decltype(&HintFor) hint) const {
    for (const auto& [key, value] : table) {
      if (std::ranges::count(known, key.str()) > 0) continue;
      Refuse(key.source().begin.line,
             fmt::format("unknown key '{}'{}", key.str(), hint(key.str(), known)));
    }
  }
  void RequireKeysOf(std::string_view header, const toml::table& table) const {
    RequireKeys(table, KeysByHeader().at(header), ConfigHintFor);
  }

  std::string Text(const toml::table& table, std::string_view key) const {
    const toml::node* node = table.get(key);
    if (node == nullptr) Refuse(table, fmt::format("this table needs the key '{}'", key));
    if (!node->is_string()) Refuse(*node, fmt::format("'{}' must be a string in quotes", key));
    return node->as_string()->get();
  }

  bool Flag(const toml::table& table, std::string_view key, bool otherwise) const {
    const toml::node* node = table.get(key);
    if (node == nullptr) return otherwise;
    if (!node->is_boolean()) Refuse(*node, fmt::format("'{}' must be true or false", key));
    return node->as_boolean()->get();
  }

  int Number(const toml::table& table, std::string_view key, int least, int most,
             int otherwise) const {
    const toml::node* node = table.get(key);
    if (node == nullptr) return otherwise;
    const std::optional<int64_t> value = node->value_exact<int64_t>();
    if (!value || *value < least || *value > most) {
      Refuse(*node, fmt::format("'{}' must be a whole number from {} to {}", key, least, most));
    }
    return static_cast<int>(*value);
  }

  size_t Bytes(const toml::table& table, std::string_view key) const {
    static constexpr std::array<std::string_view, 8> kUnits = {"KiB", "KB", "MiB", "MB",
                                                               "GiB", "GB", "TiB", "TB"};
    std::istringstream text(table.get(key)->value_or(std::string()));
    text.imbue(std::locale::classic());
    double count = 0;
    std::string unit;
    text >> count >> unit;
    const auto* found = std::ranges::find(kUnits, unit);
    if (found == kUnits.end() || !text.eof() || count < 1 || count > 1e6) {
      Refuse(*table.get(key),
             fmt::format(R"('{}' must be a size such as "512 MiB" or "1.5 GiB")", key));
    }
    const ptrdiff_t index = found - kUnits.begin();
    const ptrdiff_t power = index / 2 + 1;
    return static_cast<size_t>(count * std::pow(index % 2 == 0 ? 1024 : 1000, power));
  }

  std::filesystem::path Resolve(const std::string& path) const {
    return std::filesystem::absolute(path_).parent_path() / path;
  }

  const toml::table* Table(const toml::table& root, std::string_view key) const {
    const toml::node* node = root.get(key);
    if (node == nullptr) return nullptr;
    if (!node->is_table())
      Refuse(*node, fmt::format("write it as [{}], with single brackets", key));
    return node->as_table();
  }

  std::vector<const toml::table*> Tables(const toml::table& root, std::string_view key) const {
    std::vector<const toml::table*> tables;
    const toml::node* node = root.get(key);
    if (node == nullptr || (node->is_array() && node->as_array()->empty())) return tables;
    if (!node->is_array_of_tables()) {
      Refuse(*node, fmt::format("write each entry as [[{}]], with double brackets", key));
    }
    for (const toml::node& entry : *node->as_array()) tables.push_back(entry.as_table());
    return tables;
  }

  template <class Stored, class Read = Stored>
  static std::vector<Stored> Items(const toml::array& array) {
    std::vector<Stored> items;
    for (const toml::node& item : array) items.push_back(static_cast<Stored>(*item.value<Read>()));
    return items;
  }

  std::vector<std::string> Patterns(const toml::table& table, std::string_view key) const {
    const toml::node* node = table.get(key);
    if (node == nullptr) return {};
    if (!node->is_array() || !node->is_homogeneous(toml::node_type::string)) {
      Refuse(*node, fmt::format("'{}' must be a list of one or more strings", key));
    }
    return Items<std::string>(*node->as_array());
  }

  AttrValue Option(const toml::node& node) const {
    using Type = toml::node_type;
    if (node.is_integer()) return node.as_integer()->get();
    if (node.is_floating_point()) return node.as_floating_point()->get();
    if (node.is_boolean()) return node.as_boolean()->get();
    if (node.is_string()) return node.as_string()->get();
    if (const toml::array* array = node.as_array()) {
      if (array->empty() || array->is_homogeneous(Type::integer)) return Items<int64_t>(*array);
      if (array->is_homogeneous(Type::floating_point)) return Items<float, double>(*array);
      if (array->is_homogeneous(Type::boolean)) return Items<bool>(*array);
      if (array->is_homogeneous(Type::string)) return Items<std::string>(*array);
    }
    Refuse(node, "an option must be a number, a bool, a string, or a list of one of those");
  }

  Fallback ReadFallback(const toml::table& root) const {
    const std::string word = Text(root, "fallback");
    if (word == "allow") return Fallback::kAllow;
    if (word == "warn") return Fallback::kWarn;
    if (word == "error") return Fallback::kError;
    Refuse(*root.get("fallback"),
           fmt::format(R"('fallback' is "{}", but must be "allow", "warn" or "error")", word));
  }

  PluginConfig ReadPlugin(const toml::table& table) const {
    RequireKeysOf("[[plugin]]", table);
    PluginConfig plugin{.name = Text(table, "name"),
                        .optional = Flag(table, "optional", false),
                        .watch = Flag(table, "watch", false)};
    if (plugin.name.empty()) Refuse(table, "'name' may not be empty");
    if (table.contains("path")) plugin.path = Resolve(Text(table, "path"));
    if (const toml::node* options = table.get("options")) {
      if (!options->is_table()) Refuse(*options, "'options' must be a table: { key = value }");
      for (const auto& [key, value] : *options->as_table()) {
        plugin.options.emplace(key.str(), Option(value));
      }
    }
    return plugin;
  }

  std::string PluginName(const toml::table& table, const std::vector<std::string>& plugins) const {
    std::string name = Text(table, "plugin");
    if (std::ranges::count(plugins, name) == 0) {
      Refuse(*table.get("plugin"),
             fmt::format("no [[plugin]] is named '{}'{}", name, Suggestion(name, plugins)));
    }
    return name;
  }

  PlacementRule ReadRule(const toml::table& table, const std::vector<std::string>& plugins) const {
    RequireKeysOf("[[place]]", table);
    return {Patterns(table, "ops"), Patterns(table, "nodes"), PluginName(table, plugins),
            Number(table, "device", 0, 1023, -1)};
  }

  ShadowConfig ReadShadow(const toml::table& table, const std::vector<std::string>& plugins) const {
    RequireKeysOf("[shadow]", table);
    ShadowConfig shadow{.plugin = PluginName(table, plugins),
                        .path = Resolve(Text(table, "path")),
                        .watch = Flag(table, "watch", false)};
    shadow.every = Number(table, "every", 1, 1'000'000'000, shadow.every);
    shadow.tolerance = Tolerance(table);
    return shadow;
  }

  double Tolerance(const toml::table& table) const {
    const toml::node* node = table.get("tolerance");
    if (node == nullptr) return kDefaultTolerance;
    const double tolerance = node->value_or(-1.0);
    if (!(tolerance >= 0)) Refuse(*node, "'tolerance' must be a number from 0");
    return tolerance;
  }

  TrialConfig ReadTrial(const toml::table& table) const {
    RequireKeysOf("[trial]", table);
    TrialConfig trial{.enabled = Flag(table, "enabled", true), .tolerance = Tolerance(table)};
    if (table.contains("timeout")) {
      trial.timeout = std::chrono::seconds(Number(table, "timeout", 1, 86'400, 0));
    }
    if (table.contains("cases")) trial.cases = Resolve(Text(table, "cases"));
    return trial;
  }

  CacheConfig ReadCache(const toml::table& table) const {
    RequireKeysOf("[cache]", table);
    CacheConfig cache{.enabled = Flag(table, "enabled", true)};
    if (table.contains("folder")) cache.folder = Resolve(Text(table, "folder"));
    return cache;
  }

  Optimizations ReadOptimizations(const toml::table& table) const {
    RequireKeysOf("[optimize]", table);
    return {Flag(table, "merge", true),    Flag(table, "fold", true),
            Flag(table, "fuse", true),     Flag(table, "reuse", true),
            Flag(table, "programs", true), Flag(table, "branches", true)};
  }

  // Once the table is there, what it does not list is forbidden.
  FileAccess ReadFileAccess(const toml::table& table) const {
    RequireKeysOf("[files]", table);
    const auto folders = [&](std::string_view key) {
      std::vector<std::filesystem::path> paths;
      if (const toml::array* list = table[key].as_array(); list != nullptr && list->empty())
        return paths;
      if (table.contains(key) && !table[key].is_array())
        Refuse(*table.get(key), fmt::format("'{}' must be a list of folders", key));
      for (const std::string& folder : Patterns(table, key)) paths.push_back(Resolve(folder));
      return paths;
    };
    return {folders("read"), folders("write")};
  }

  const std::filesystem::path& path_;
};

}  // namespace

Config Config::FromFile(const std::filesystem::path& path) { return Reader(path).Read(); }

Config Config::FromEnvironment() {
  const char* path = std::getenv("OPDOCK_CONFIG");
  if (path != nullptr && *path != '\0') return FromFile(path);
  return {};
}

std::vector<OptionChoice> ReadOptionChoices(const std::filesystem::path& library) {
  return Reader(library).ReadChoices();
}

}  // namespace opdock
