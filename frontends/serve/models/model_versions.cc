#include "serve/models/model_versions.h"

#include <malloc.h>
#include <opdock/log.h>

#include <utility>

namespace opdock::serve {

namespace fs = std::filesystem;

ModelVersions::Outcome ModelVersions::Update(const ModelConfig& config, bool is_patient) {
  Round round{config, is_patient, std::exchange(candidates_, {})};
  earlier_complaints_ = std::exchange(complaints_, {});
  ByVersion<Loaded> chosen;
  try {
    chosen = Choose(round, ListVersions(config.base_path));
  } catch (...) {
    Complain(round, CurrentStatus());
  }

  Route route{.latest = latest_};
  if (chosen.empty()) {
    chosen = served_;
  } else {
    route.latest = chosen.begin()->first;
  }
  if (chosen.empty()) return round.outcome;
  route.labels = AssignLabels(round, chosen);
  Publish(config.name, std::move(chosen), std::move(route));
  return round.outcome;
}

// Goes from the latest version down, until the policy has what it wants.
ByVersion<ModelVersions::Loaded> ModelVersions::Choose(Round& round,
                                                       const ByVersion<fs::path>& folders) {
  using enum VersionPolicy::Kind;
  const VersionPolicy& policy = round.config.policy;
  std::set<int64_t, std::greater<>> versions(policy.versions.begin(), policy.versions.end());
  if (policy.kind != kSpecific) {
    for (const auto& [version, folder] : folders) versions.insert(version);
    for (const auto& [version, loaded] : served_) versions.insert(version);
  }

  ByVersion<Loaded> chosen;
  bool lacks_successor = false;
  for (const int64_t version : versions) {
    if (policy.kind == kLatest && chosen.size() == policy.count) break;
    if (folders.contains(version)) {
      std::optional<Loaded> loaded = Obtain(round, version, folders.at(version));
      lacks_successor |= !loaded;
      if (loaded) chosen.emplace(version, std::move(*loaded));
    } else if (!served_.contains(version)) {
      Complain(round, {Code::kNotFound, fmt::format("its base path {} has no version {}",
                                                    round.config.base_path, version)});
    } else if (lacks_successor || policy.kind == kSpecific) {
      chosen.emplace(version, served_.at(version));  // although its folder is gone
    }
  }
  return chosen;
}

// A version that is served is loaded again if its files change: the copy that it was loaded from
// may have lacked the end of a vocabulary. Until that works, the old one counts.
std::optional<ModelVersions::Loaded> ModelVersions::Obtain(Round& round, int64_t version,
                                                           const fs::path& folder) {
  const Snapshot snapshot = Snapshot::Of(folder);
  std::optional<Loaded> current;
  if (served_.contains(version)) current = served_.at(version);
  if (current && current->snapshot == snapshot) return current;

  Candidate& candidate = candidates_[version] = round.earlier_candidates[version];
  const bool is_new = candidate.snapshot != snapshot;
  if (is_new) candidate = {snapshot};
  if (is_new && round.is_patient) {
    round.outcome.is_settling = true;
    return current;
  }

  const auto may_retry = [&] { return candidate.failures <= loader_.settings.load_retries; };
  if (may_retry() && Clock::now() >= candidate.next_try) {
    const Servable::Identity identity{round.config.name, version, folder};
    if (current) {
      Log(LogLevel::kNotice,
          fmt::format("{} is loaded again, as its files have changed", Describe(identity)));
    }
    if (std::shared_ptr<Servable> servable = TryLoad(identity, candidate)) {
      candidates_.erase(version);
      return Loaded{std::move(servable), snapshot};
    }
  }
  round.outcome.has_given_up |= !may_retry();
  if (round.outcome.problem.ok()) round.outcome.problem = candidate.problem;
  return current;
}

std::shared_ptr<Servable> ModelVersions::TryLoad(const Servable::Identity& identity,
                                                 Candidate& candidate) {
  ModelMetrics& metrics = loader_.metrics.AddModel(identity.name);
  catalog_.SetStatus(identity.name, identity.version, {VersionState::kLoading});
  try {
    const Clock::time_point start = Clock::now();
    std::shared_ptr<Servable> servable = loader_.Load(identity);
    if (Snapshot::Of(identity.folder) != candidate.snapshot) {
      Fail(Code::kAborted, "its files changed while it was loaded");
    }
    metrics.CountLoad(Code::kOk);
    Log(LogLevel::kNotice,
        fmt::format("{} is loaded from {}, in {:.2f} s", Describe(identity),
                    identity.folder.string(),
                    std::chrono::duration<double>(Clock::now() - start).count()));
    return servable;
  } catch (...) {
    const Status status = CurrentStatus();
    metrics.CountLoad(status.code);
    catalog_.SetStatus(identity.name, identity.version, {VersionState::kEnd, status});
    ++candidate.failures;
    candidate.next_try = Clock::now() + loader_.settings.load_retry_interval;
    candidate.problem = {status.code,
                         fmt::format("{} did not load: {}", Describe(identity), status.message)};
    Log(LogLevel::kWarning, candidate.problem.message);
    return nullptr;
  }
}

// A label moves only to a version that is there, and keeps its version loaded.
std::map<std::string, int64_t> ModelVersions::AssignLabels(Round& round,
                                                           ByVersion<Loaded>& chosen) const {
  std::map<std::string, int64_t> labels = round.config.labels;
  for (auto& [label, version] : labels) {
    if (!chosen.contains(version) && !served_.contains(version)) {
      if (round.outcome.label_problem.ok()) {
        round.outcome.label_problem = {
            Code::kFailedPrecondition,
            fmt::format("Request to assign label to version {} of model {}, which is not currently "
                        "available for inference",
                        version, round.config.name)};
      }
      if (labels_.contains(label) && served_.contains(labels_.at(label))) {
        version = labels_.at(label);
      }
    }
    if (served_.contains(version)) chosen.try_emplace(version, served_.at(version));
  }
  return labels;
}

void ModelVersions::Publish(const std::string& name, ByVersion<Loaded> chosen, Route route) {
  for (const auto& [version, loaded] : chosen) route.versions[version] = loaded.servable;
  for (const auto& [version, loaded] : served_) {
    if (!chosen.contains(version) || chosen.at(version).servable != loaded.servable) {
      retired_.push_back(loaded.servable);
    }
  }
  served_ = std::move(chosen);
  labels_ = route.labels;
  latest_ = route.latest;
  catalog_.Publish(name, std::move(route));
}

void ModelVersions::FreeRetired() {
  const size_t freed = std::erase_if(retired_, [&](const std::shared_ptr<Servable>& servable) {
    if (servable.use_count() > 1) return false;
    const Servable::Identity& identity = servable->identity();
    catalog_.SetStatus(identity.name, identity.version, {VersionState::kEnd});
    if (!served_.contains(identity.version)) {
      Log(LogLevel::kNotice, fmt::format("{} is unloaded", Describe(identity)));
    }
    return true;
  });
  if (freed > 0) malloc_trim(0);
}

void ModelVersions::Complain(Round& round, Status problem) {
  problem.message = fmt::format("model '{}': {}", round.config.name, problem.message);
  if (!earlier_complaints_.contains(problem.message)) Log(LogLevel::kWarning, problem.message);
  complaints_.insert(problem.message);
  if (round.outcome.problem.ok()) round.outcome.problem = std::move(problem);
}

}  // namespace opdock::serve
