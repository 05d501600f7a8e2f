// Keeps the served versions of one model in line with its policy and its folders.
//
// A version is replaced only by one that has loaded. So whatever happens to the folders, a model
// that has served goes on serving.
#pragma once

#include "serve/models/folders.h"
#include "serve/models/loader.h"

namespace opdock::serve {

// One thread at a time may use it.
class ModelVersions {
 public:
  // What an update has left undone.
  struct Outcome {
    Status problem;             // the first one
    Status label_problem;       // likewise, for a label whose version is not served
    bool is_settling = false;   // a folder has just changed, and wants another look soon
    bool has_given_up = false;  // on a version, until its folder changes
  };

  ModelVersions(const Loader& loader, Catalog& catalog) : loader_(loader), catalog_(catalog) {}

  // With `is_patient`, a folder is loaded only once it is the same as at the last update, since it
  // may be in the middle of being copied.
  Outcome Update(const ModelConfig& config, bool is_patient);
  // Stops serving the model.
  void Withdraw(const std::string& name) { Publish(name, {}, {}); }
  // Frees the versions whose last requests have ended, which would take those requests' threads too
  // long.
  void FreeRetired();

  bool serves() const { return !served_.empty(); }
  bool is_empty() const { return served_.empty() && retired_.empty(); }

 private:
  struct Loaded {
    std::shared_ptr<Servable> servable;
    Snapshot snapshot;
  };

  // A state of a folder that is wanted, but not loaded.
  struct Candidate {
    Snapshot snapshot;
    int64_t failures = 0;
    Clock::time_point next_try;
    Status problem;
  };

  // The state of one update.
  struct Round {
    const ModelConfig& config;
    bool is_patient;
    ByVersion<Candidate> earlier_candidates;
    Outcome outcome;
  };

  ByVersion<Loaded> Choose(Round& round, const ByVersion<std::filesystem::path>& folders);
  std::optional<Loaded> Obtain(Round& round, int64_t version, const std::filesystem::path& folder);
  std::shared_ptr<Servable> TryLoad(const Servable::Identity& identity, Candidate& candidate);
  std::map<std::string, int64_t> AssignLabels(Round& round, ByVersion<Loaded>& chosen) const;
  void Publish(const std::string& name, ByVersion<Loaded> chosen, Route route);
  void Complain(Round& round, Status problem);

  const Loader& loader_;
  Catalog& catalog_;
  ByVersion<Loaded> served_;
  std::map<std::string, int64_t> labels_;
  int64_t latest_ = 0;
  ByVersion<Candidate> candidates_;
  std::vector<std::shared_ptr<Servable>> retired_;
  std::set<std::string> complaints_;  // of the last update, so that each is logged once
  std::set<std::string> earlier_complaints_;
};

}  // namespace opdock::serve
