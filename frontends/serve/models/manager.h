// Loads the models of the config, and follows their folders and the config's file.
#pragma once

#include <thread>

#include "serve/models/model_versions.h"

namespace opdock::serve {

// Thread-safe. One version loads at a time.
class Manager {
 public:
  // Reads the config that the settings give.
  Manager(Loader loader, Catalog& catalog);

  // Returns once every model has a version, and goes on polling from then on. Throws if waiting
  // cannot help.
  void Start();
  // Takes on another config. Throws the first thing that kept a part of it from taking effect.
  void Reload(const std::vector<ModelConfig>& configs);

 private:
  using Outcome = ModelVersions::Outcome;

  // These need `mutex_`.
  void Configure(const std::vector<ModelConfig>& configs);
  Outcome UpdateAll(bool is_patient);
  bool PollConfigFile();
  void Poll();

  const Loader loader_;
  const Settings& settings_;
  Catalog& catalog_;

  std::mutex mutex_;
  // These are guarded by `mutex_`.
  std::vector<ModelConfig> configs_;
  std::map<std::string, ModelVersions> models_;  // also those that are still unloading
  std::vector<ModelConfig> configs_of_file_;
  std::string file_problem_;
  std::string label_problem_;
  Clock::time_point next_file_poll_;
  Clock::time_point next_version_poll_;

  std::jthread poller_;  // last, so that it ends first
};

}  // namespace opdock::serve
