// The changes to a config that are worth a trial.
#pragma once

#include <opdock/tuning.h>

#include <functional>
#include <set>

#include "tune/worker.h"

namespace opdock::cli {

struct Choice {
  std::string label;
  std::function<void(Config&)> apply;
  std::string plugin;    // that must then be loaded, even if it is optional; empty for none
  bool narrows = false;  // it keeps fewer bits than the graph asks for
};

// A config, and what is known of it.
struct Candidate {
  Config config;
  std::vector<std::string> labels;  // of the choices that led to it from the default
  bool narrows = false;
  int threads = 0;
  std::vector<StepCost> costs;
};

// The plugins that the user's config adds to the default ones are *contenders*: each must earn its
// place. All else that it states is kept, and so are the plugins that its rules or its shadow name.
class Choices {
 public:
  Choices(Config given, bool allows_narrow);

  // What may serve as the default, in the order in which to try it: no contender, and then, for a
  // model that needs their ops, contenders behind all other plugins.
  std::vector<Config> Defaults() const;

  // What trials show decides which choices are offered later.
  void Learn(const RuntimeReport& report);
  void Learn(const std::vector<StepCost>& costs);

  std::vector<Choice> OfPlugins(const Candidate& best) const;
  std::vector<Choice> OfThreads(const Candidate& best) const;
  std::vector<Choice> OfOptions(const Candidate& best) const;
  std::vector<Choice> OfPlacements(const Candidate& best) const;

 private:
  struct KnownPlugin {
    std::string name;
    std::set<std::string> ops;  // that it has a kernel for, or was seen to claim
    std::vector<OptionChoice> options;
    std::map<std::string, double> least_seconds;  // that it took for an op which it ran unfused
  };

  PluginConfig EntryOf(const std::string& name) const;
  bool IsContender(const std::string& name) const;
  void List(Config& config, const std::string& name) const;
  void ListFirst(Config& config, const std::string& name) const;
  void Place(Config& config, const std::string& op, const std::string& plugin) const;

  const Config given_;
  const bool allows_narrow_;
  std::vector<std::string> contenders_;
  std::vector<KnownPlugin> known_;  // those that have loaded
  int most_threads_ = 0;
};

}  // namespace opdock::cli
