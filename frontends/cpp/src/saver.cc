#include <fmt/core.h>
#include <opdock/ops.h>
#include <opdock/train/saver.h>

#include "checkpoint_state.h"

namespace opdock::train {
namespace {

namespace fs = std::filesystem;
using Entry = CheckpointState::Entry;

// Takes the oldest of our own entries off the list until `keep` of them remain, and returns them.
std::vector<Entry> TakeSurplus(std::vector<Entry>& entries, int keep) {
  std::vector<Entry> surplus;
  while (keep > 0 && std::ranges::count_if(entries, &Entry::is_ours) > keep) {
    const auto oldest = std::ranges::find_if(entries, &Entry::is_ours);
    surplus.push_back(*oldest);
    entries.erase(oldest);
  }
  return surplus;
}

}  // namespace

std::optional<fs::path> LatestCheckpoint(const fs::path& folder) {
  const std::string latest = CheckpointState::Read(folder).latest;
  std::error_code ignored;
  if (fs::is_regular_file(folder / (latest + ".index"), ignored) ||
      fs::is_regular_file(folder / latest, ignored)) {
    return folder / latest;
  }
  return std::nullopt;
}

Saver::Saver(const Scope& scope, const Variables& variables, fs::path folder,
             const SaverOptions& options)
    : variables_(variables), folder_(std::move(folder)), options_(options) {
  if (variables.all().empty()) throw Error(Code::kInvalidArgument, "a Saver needs some variables");
  if (options.keep < 0) throw Error(Code::kInvalidArgument, "a Saver's keep must not be negative");
  std::vector<std::string> names;
  std::vector<DType> dtypes;
  for (const Variable& variable : variables.all()) {
    names.push_back(variable.name());
    dtypes.push_back(variable.dtype());
  }
  const std::vector<std::string> no_slices(names.size());
  const Scope inner = scope.With("saver");
  prefix_ = ops::Placeholder(inner, DType::kString, {.shape = {}});
  save_ = ops::SaveV2(inner, prefix_, names, no_slices, variables.all());
  restored_ = ops::RestoreV2(inner, prefix_, names, no_slices, dtypes);
  for (size_t i = 0; i < restored_.size(); ++i) {
    assignments_.push_back(ops::AssignVariableOp(inner, variables.all()[i].handle, restored_[i]));
  }
}

fs::path Saver::Save(Session& session, int64_t step) const {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) {
    throw Error(Code::kFailedPrecondition,
                fmt::format("cannot make the folder '{}': {}", folder_.string(), error.message()));
  }
  const std::string name = fmt::format("ckpt-{}", step);
  fs::path prefix = folder_ / name;
  session.Run({{prefix_, Tensor::Scalar(prefix.string())}}, {}, {save_});

  CheckpointState state = CheckpointState::Read(folder_);
  state.latest = name;
  std::erase_if(state.all, [&](const Entry& entry) { return entry.prefix == name; });
  state.all.push_back({name, true});
  const std::vector<Entry> surplus = TakeSurplus(state.all, options_.keep);
  state.Write(folder_);
  // The new checkpoint is safe by now, so an old one that will not go is no reason to fail.
  for (const Entry& entry : surplus) {
    for (const char* ending : {".index", ".data-00000-of-00001"}) {
      fs::remove(folder_ / (entry.prefix + ending), error);
    }
  }
  return prefix;
}

void Saver::Restore(Session& session, const fs::path& prefix) const {
  std::vector<Tensor> values = session.Run({{prefix_, Tensor::Scalar(prefix.string())}}, restored_);
  std::vector<Feed> feeds;
  for (size_t i = 0; i < values.size(); ++i) {
    const Variable& variable = variables_.all()[i];
    if (values[i].shape() != variable.shape()) {
      throw Error(
          Code::kInvalidArgument,
          fmt::format("'{}' has shape {} in checkpoint '{}', but {} in this model", variable.name(),
                      values[i].shape().ToString(), prefix.string(), variable.shape().ToString()));
    }
    feeds.push_back({restored_[i], std::move(values[i])});
  }
  session.Run(feeds, {}, assignments_);
}

std::optional<fs::path> Saver::RestoreOrInitialize(Session& session) const {
  std::optional<fs::path> latest = LatestCheckpoint(folder_);
  if (latest) {
    Restore(session, *latest);
  } else {
    session.Run({}, {}, variables_.initializers());
  }
  return latest;
}

}  // namespace opdock::train
