#include "flags.h"

#include <fmt/core.h>

#include <charconv>

namespace examples {
namespace {

void PrintHelp(std::string_view purpose, const std::vector<Flag>& flags) {
  fmt::print("{}\n\n", purpose);
  for (const Flag& flag : flags) {
    const std::string standard =
        std::visit([](const auto* value) { return fmt::format("{}", *value); }, flag.value);
    fmt::print("  {:<14}{}{}\n", flag.name, flag.help,
               standard.empty() ? "" : " (default: " + standard + ")");
  }
}

void Set(const Flag& flag, std::string_view text) {
  if (std::string* const* value = std::get_if<std::string*>(&flag.value)) {
    **value = text;
    return;
  }
  int64_t& number = *std::get<int64_t*>(flag.value);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) {
    throw std::runtime_error(fmt::format("{} takes a whole number, not '{}'", flag.name, text));
  }
}

}  // namespace

opdock::Config ParseFlags(int argc, char** argv, std::string_view purpose,
                          std::vector<Flag> flags) {
  std::string config;
  flags.push_back({"--config", &config, "a TOML file that chooses the plugins"});
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (argument == "--help" || argument == "-h") {
      PrintHelp(purpose, flags);
      std::exit(0);
    }
    const std::string_view name = argument.substr(0, argument.find('='));
    const auto flag = std::ranges::find(flags, name, &Flag::name);
    if (flag == flags.end())
      throw std::runtime_error(fmt::format("no flag '{}'; see --help", name));
    std::string_view value;
    if (name != argument) {
      value = argument.substr(name.size() + 1);
    } else if (++i < argc) {
      value = argv[i];
    }
    if (value.empty()) throw std::runtime_error(fmt::format("{} needs a value", name));
    Set(*flag, value);
  }
  return config.empty() ? opdock::Config::FromEnvironment() : opdock::Config::FromFile(config);
}

int Report(const std::exception& error) {
  std::fflush(stdout);
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}

}  // namespace examples
