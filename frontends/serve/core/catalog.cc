#include "serve/core/catalog.h"

namespace opdock::serve {
namespace {

// Keeps the status of a model small, however many versions come and go.
void ForgetOldest(ByVersion<VersionStatus>& statuses) {
  constexpr size_t kMostEnded = 128;
  size_t ended = 0;
  std::erase_if(statuses, [&](const auto& entry) {
    return entry.second.state == VersionState::kEnd && ++ended > kMostEnded;
  });
}

}  // namespace

std::optional<int64_t> Catalog::VersionOf(const ModelSpec& spec) const {
  if (!spec.label) return spec.version;
  if (const auto route = routes_.find(spec.name); route != routes_.end()) {
    const auto label = route->second.labels.find(*spec.label);
    if (label != route->second.labels.end()) return label->second;
  }
  Refuse("Unrecognized servable version label: {}", *spec.label);
}

std::shared_ptr<Servable> Catalog::Find(const ModelSpec& spec) const {
  if (spec.name.empty()) Refuse("ModelSpec has no name specified.");
  const std::lock_guard lock(mutex_);
  const std::optional<int64_t> version = VersionOf(spec);
  if (const auto route = routes_.find(spec.name); route != routes_.end()) {
    const auto& versions = route->second.versions;
    const auto found = versions.find(version.value_or(route->second.latest));
    if (found != versions.end()) return found->second;
  }
  if (!version) Fail(Code::kNotFound, "Servable not found for request: Latest({})", spec.name);
  Fail(Code::kNotFound, "Servable not found for request: Specific({}, {})", spec.name, *version);
}

ByVersion<VersionStatus> Catalog::StatusOf(const ModelSpec& spec) const {
  const std::lock_guard lock(mutex_);
  const std::optional<int64_t> version = VersionOf(spec);
  const auto model = statuses_.find(spec.name);
  if (!version) {
    if (model != statuses_.end()) return model->second;
    Fail(Code::kNotFound, "Could not find any versions of model {}", spec.name);
  }
  if (model == statuses_.end() || !model->second.contains(*version)) {
    Fail(Code::kNotFound, "Could not find version {} of model {}", *version, spec.name);
  }
  return {{*version, model->second.at(*version)}};
}

std::map<std::string, ByVersion<VersionStatus>> Catalog::AllStatuses() const {
  const std::lock_guard lock(mutex_);
  return statuses_;
}

void Catalog::Publish(const std::string& name, Route route) {
  const std::lock_guard lock(mutex_);
  Route& current = routes_[name];
  const auto mark = [&](VersionState state) {
    for (const auto& [version, servable] : current.versions) statuses_[name][version] = {state};
  };
  mark(VersionState::kUnloading);
  std::swap(current, route);
  mark(VersionState::kAvailable);
}

void Catalog::SetStatus(const std::string& name, int64_t version, VersionStatus status) {
  const std::lock_guard lock(mutex_);
  VersionStatus& current = statuses_[name][version];
  if (current.state == VersionState::kAvailable) return;
  current = std::move(status);
  ForgetOldest(statuses_[name]);
}

}  // namespace opdock::serve
