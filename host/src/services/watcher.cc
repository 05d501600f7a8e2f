#include "services/watcher.h"

#include "base/errors.h"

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

void Watcher::StartIfAsked() {
  const Config config = swapper_.active().generation->config();
  if (!config.watched_file.empty()) files_.NoteReadIfNew(config.watched_file);
  const bool is_asked = !config.watched_file.empty() || (config.shadow && config.shadow->watch) ||
                        std::ranges::any_of(config.plugins, &PluginConfig::watch);
  const MutexLock lock(mutex_);
  if (!is_asked || thread_.is_started()) return;
  thread_.Start([this](const std::stop_token& stop) { Watch(stop); });
}

void Watcher::Watch(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "opdock-watcher");
  Mutex mutex;
  ConditionVariable never;  // only a stop ends a wait early
  const MutexLock lock(mutex);
  while (!never.wait_for(mutex, stop, kPollInterval, [&] { return stop.stop_requested(); })) {
    const ForkBarrier barrier;
    Poll(stop);
  }
}

// The swapper logs a refusal, and the next change gets its own try.
void Watcher::Poll(const std::stop_token& stop) {
  const auto has_new_build = [&](const std::filesystem::path& library) {
    return !IsBeingWritten(library) && files_.HasSettledChange(library);
  };
  const Config config = swapper_.active().generation->config();
  for (const PluginConfig& entry : config.plugins) {
    if (!entry.watch || !has_new_build(entry.path)) continue;
    FreeStatus(
        Guard([&] { swapper_.Swap(entry.name, {}, {.trial = config.trial.enabled}, stop); }));
  }
  if (config.shadow && config.shadow->watch && has_new_build(config.shadow->path)) {
    FreeStatus(Guard([&] { swapper_.ReloadShadow(); }));
  }
  if (!config.watched_file.empty() && files_.HasSettledChange(config.watched_file)) {
    FreeStatus(Guard([&] { swapper_.ApplyFile(config.watched_file, stop); }));
  }
}

}  // namespace opdock::internal
