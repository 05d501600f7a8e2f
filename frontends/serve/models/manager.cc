#include "serve/models/manager.h"

#include <opdock/log.h>

#include <utility>

#include "serve/core/periodic.h"
#include "serve/models/config_files.h"

namespace opdock::serve {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kTick = 50ms;
// For how long a new folder must stay the same, unless polls come more often.
constexpr std::chrono::milliseconds kSettlingTime = 1s;

Clock::time_point NextPoll(std::chrono::milliseconds interval) {
  return interval > 0ms ? Clock::now() + interval : Clock::time_point::max();
}

void ThrowIfFailed(const Status& status) {
  if (!status.ok()) throw Error(status.code, status.message);
}

// So that a mistyped path withdraws no other model.
void RequireVersions(const ModelConfig& config) {
  try {
    ListVersions(config.base_path);
  } catch (const Error& error) {
    Fail(error.code(), "model '{}': {}", config.name, error.what());
  }
}

}  // namespace

Manager::Manager(Loader loader, Catalog& catalog)
    : loader_(std::move(loader)), settings_(loader_.settings), catalog_(catalog) {
  if (settings_.model_config_file.empty()) {
    Configure({MakeModelConfig(settings_.model_name, settings_.model_base_path)});
    next_file_poll_ = Clock::time_point::max();
  } else {
    configs_of_file_ = ReadModelConfigFile(settings_.model_config_file);
    Configure(configs_of_file_);
    next_file_poll_ = NextPoll(settings_.config_poll_interval);
  }
}

void Manager::Start() {
  const std::lock_guard lock(mutex_);
  const auto is_served = [&](const ModelConfig& config) {
    return models_.at(config.name).serves();
  };
  for (bool is_first = true;; is_first = false) {
    const Outcome outcome = UpdateAll(/*is_patient=*/!is_first);
    if (std::ranges::all_of(configs_, is_served)) {
      if (!settings_.allows_labels_for_unavailable) ThrowIfFailed(outcome.label_problem);
      break;
    }
    if (settings_.version_poll_interval <= 0ms || outcome.has_given_up) {
      ThrowIfFailed(outcome.problem);
    }
    if (is_first) Log(LogLevel::kNotice, "the ports stay closed until every model has a version");
    std::this_thread::sleep_for(std::min(settings_.version_poll_interval, kSettlingTime));
    PollConfigFile();
  }
  poller_ = Periodically(kTick, [this] {
    const std::lock_guard polling(mutex_);
    Poll();
  });
}

void Manager::Reload(const std::vector<ModelConfig>& configs) {
  const std::lock_guard lock(mutex_);
  for (const ModelConfig& config : configs) RequireVersions(config);
  Configure(configs);
  const Outcome outcome = UpdateAll(/*is_patient=*/false);
  ThrowIfFailed(outcome.problem);
  if (!settings_.allows_labels_for_unavailable) ThrowIfFailed(outcome.label_problem);
}

void Manager::Configure(const std::vector<ModelConfig>& configs) {
  for (const ModelConfig& config : configs) {
    const bool is_new = models_.try_emplace(config.name, loader_, catalog_).second;
    if (!is_new || !config.asks_for_request_log) continue;
    Log(LogLevel::kWarning,
        fmt::format("model '{}': logging_config is ignored: no request is logged", config.name));
  }
  for (auto& [name, model] : models_) {
    if (std::ranges::count(configs, name, &ModelConfig::name) == 0) model.Withdraw(name);
  }
  configs_ = configs;
}

// The outcome has the problem of a model that serves nothing, if there is such a model.
Manager::Outcome Manager::UpdateAll(bool is_patient) {
  Outcome all;
  for (const ModelConfig& config : configs_) {
    ModelVersions& model = models_.at(config.name);
    const Outcome outcome = model.Update(config, is_patient);
    if (!outcome.problem.ok() && (all.problem.ok() || !model.serves()))
      all.problem = outcome.problem;
    if (all.label_problem.ok()) all.label_problem = outcome.label_problem;
    all.is_settling |= outcome.is_settling;
    all.has_given_up |= outcome.has_given_up && !model.serves();
    model.FreeRetired();
  }
  const std::string& problem = all.label_problem.message;
  // The version that a label waits for may be among those that settle.
  if (!all.is_settling && std::exchange(label_problem_, problem) != problem && !problem.empty()) {
    Log(LogLevel::kWarning, problem);
  }
  std::chrono::milliseconds interval = settings_.version_poll_interval;
  if (all.is_settling) interval = std::min(interval, kSettlingTime);
  next_version_poll_ = NextPoll(interval);
  return all;
}

// Returns whether the file has brought a new config.
bool Manager::PollConfigFile() {
  if (Clock::now() < next_file_poll_) return false;
  next_file_poll_ = NextPoll(settings_.config_poll_interval);
  try {
    const std::vector<ModelConfig> configs = ReadModelConfigFile(settings_.model_config_file);
    file_problem_.clear();
    if (configs == std::exchange(configs_of_file_, configs)) return false;
    Log(LogLevel::kNotice, fmt::format("{} has changed", settings_.model_config_file));
    Configure(configs);
    return true;
  } catch (...) {
    const std::string problem = CurrentStatus().message;
    if (std::exchange(file_problem_, problem) != problem) {
      Log(LogLevel::kWarning, fmt::format("the models stay as they are: {}", problem));
    }
    return false;
  }
}

void Manager::Poll() {
  if (PollConfigFile()) {
    UpdateAll(/*is_patient=*/settings_.version_poll_interval > 0ms);
  } else if (Clock::now() >= next_version_poll_) {
    UpdateAll(/*is_patient=*/true);
  }
  for (auto& [name, model] : models_) model.FreeRetired();
  std::erase_if(models_, [&](const auto& entry) {
    return entry.second.is_empty() &&
           std::ranges::count(configs_, entry.first, &ModelConfig::name) == 0;
  });
}

}  // namespace opdock::serve
