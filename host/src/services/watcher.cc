// Swapping when a watched file changes. Polling sees every way of replacing a file, such as turning
// a link to another folder, and works on network file systems.

#include <utility>

#include "base/errors.h"
#include "services/runtime_state.h"

namespace opdock::internal {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

// A linker may pause for longer than one interval. A fresh file that is not whole gets some time.
bool IsBeingWritten(const std::filesystem::path& library) {
  constexpr std::chrono::seconds kPatience{2};
  std::error_code error;
  const auto written = std::filesystem::last_write_time(library, error);
  if (error || abs(std::filesystem::file_time_type::clock::now() - written) > kPatience)
    return false;
  try {
    ReadBuildId(library);
    return false;
  } catch (const std::exception&) {
    return true;
  }
}

}  // namespace

void RuntimeState::WatchIfAsked() {
  const std::shared_ptr<const Generation> generation = current();
  const Config& config = generation->config();
  if (!config.watched_file.empty())
    loaded_.emplace(config.watched_file, StampOf(config.watched_file));
  const bool is_asked = !config.watched_file.empty() || (config.shadow && config.shadow->watch) ||
                        std::ranges::any_of(config.plugins, &PluginConfig::watch);
  if (is_asked && !watcher_.is_started()) {
    watcher_.Start([this](const std::stop_token& stop) { Watch(stop); });
  }
}

// A change counts once the file exists and has stood still for one interval.
bool RuntimeState::HasSettledChange(const std::filesystem::path& file) {
  const std::lock_guard lock(swap_mutex_);
  const FileStamp now = StampOf(file);
  const bool is_settled = std::exchange(polled_[file], now) == now && now != FileStamp();
  return is_settled && std::exchange(loaded_[file], now) != now;
}

void RuntimeState::Watch(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "opdock-watcher");
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  while (!never.wait_for(lock, stop, kPollInterval, [&] { return stop.stop_requested(); })) {
    const ForkBarrier barrier;
    // A refusal is logged where it happens, and the next change gets its own try.
    const Config config = current()->config();
    for (const PluginConfig& entry : config.plugins) {
      if (!entry.watch || IsBeingWritten(entry.path) || !HasSettledChange(entry.path)) continue;
      FreeStatus(Guard([&] { Swap(entry.name, {}); }));
    }
    if (config.shadow && config.shadow->watch && !IsBeingWritten(config.shadow->path) &&
        HasSettledChange(config.shadow->path)) {
      ReloadShadow();
    }
    if (config.watched_file.empty() || !HasSettledChange(config.watched_file)) continue;
    try {
      const Config changed = Config::FromFile(config.watched_file);
      FreeStatus(Guard([&] { Apply(changed); }));
    } catch (...) {
      LogKept("config");
    }
  }
}

}  // namespace opdock::internal
