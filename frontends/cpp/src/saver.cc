#include <fmt/core.h>
#include <opdock/log.h>
#include <opdock/ops.h>
#include <opdock/train/saver.h>

#include "checkpoint_folder.h"
#include "sizes.h"
#include "teamwork.h"

namespace opdock::train {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kShardFolder = "shards.tmp";

// The variables of each shard: the largest first, each to the shard that has least so far.
std::vector<std::vector<Variable>> ShareOut(std::vector<Variable> variables, size_t ranks) {
  if (ranks == 1) return {variables};
  const auto bytes = [](const Variable& variable) { return KnownBytes(variable.value) + 1; };
  std::ranges::stable_sort(variables, std::greater<>(), bytes);
  std::vector<std::vector<Variable>> shards(std::min(ranks, variables.size()));
  std::vector<int64_t> loads(shards.size());
  for (const Variable& variable : variables) {
    const auto least = std::ranges::min_element(loads);
    *least += bytes(variable);
    shards[least - loads.begin()].push_back(variable);
  }
  return shards;
}

std::vector<std::string> NamesOf(const std::vector<Variable>& variables) {
  std::vector<std::string> names(variables.size());
  std::ranges::transform(variables, names.begin(), &Variable::name);
  return names;
}

void MakeFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return;
  throw Error(Code::kFailedPrecondition,
              fmt::format("cannot make the folder '{}': {}", folder.string(), error.message()));
}

}  // namespace

class Saver::Impl {
 public:
  Impl(const Scope& scope, const Variables& variables, fs::path folder, const SaverOptions& options)
      : scope_(scope),
        variables_(variables),
        folder_(std::move(folder)),
        options_(options),
        team_(scope, options.ranks),
        prefix_(ops::Placeholder(scope, DType::kString, {.shape = {}})) {
    AddSaves();
    const std::vector<Variable>& all = variables.all();
    std::vector<DType> dtypes(all.size());
    std::ranges::transform(all, dtypes.begin(), &Variable::dtype);
    restored_ =
        ops::RestoreV2(scope, prefix_, NamesOf(all), std::vector<std::string>(all.size()), dtypes);
    for (size_t i = 0; i < all.size(); ++i) {
      assignments_.push_back(ops::AssignVariableOp(scope, all[i].handle, restored_[i]));
    }
    if (options.ranks.size() > 1) AddBroadcast();
  }

  fs::path Save(Session& session, int64_t step) const {
    const std::string name = fmt::format("{}{}", kCheckpointStem, step);
    fs::path prefix = folder_ / name;
    team_.OnAll(session, [&] {
      MakeFolder(folder_);
      const fs::path own = merge_ ? ShardPrefix(options_.ranks.rank()) : prefix;
      if (save_) session.Run({FeedOf(own)}, {}, {save_});
    });
    team_.OnFirst(session, [&] {
      if (merge_) Merge(session, prefix);
      RecordCheckpoint(folder_, name, options_.keep);
      return "";
    });
    return prefix;
  }

  // `set` gives rank 0's variables their values, and returns the prefix that they came from.
  std::string SetEverywhere(Session& session, const std::function<std::string()>& set) const {
    std::string prefix = team_.OnFirst(session, set);
    if (broadcast_.empty()) return prefix;
    if (options_.ranks.rank() != 0) session.Run({}, {}, variables_.initializers());
    session.Run({}, {}, broadcast_);
    return prefix;
  }

  void Restore(Session& session, const fs::path& prefix) const {
    std::vector<Tensor> values = session.Run({FeedOf(prefix)}, restored_);
    std::vector<Feed> feeds;
    for (size_t i = 0; i < values.size(); ++i) {
      const Variable& variable = variables_.all()[i];
      if (values[i].shape() != variable.shape()) {
        throw Error(Code::kInvalidArgument,
                    fmt::format("'{}' has shape {} in checkpoint '{}', but {} in this model",
                                variable.name(), values[i].shape().ToString(), prefix.string(),
                                variable.shape().ToString()));
      }
      feeds.push_back({restored_[i], std::move(values[i])});
    }
    session.Run(feeds, {}, assignments_);
  }

  // Returns the prefix, or nothing if it ran the initializers.
  std::string RestoreOrInitialize(Session& session) const {
    for (std::vector<fs::path> candidates = RestoreCandidates(folder_); !candidates.empty();) {
      std::string first_damage;
      for (const fs::path& prefix : candidates) {
        const std::string damage = RestoreIfSound(session, prefix);
        if (!damage.empty()) {
          Log(LogLevel::kWarning, fmt::format("passing over '{}': {}", prefix.string(), damage));
          if (first_damage.empty()) first_damage = damage;
          continue;
        }
        if (!first_damage.empty()) {
          Log(LogLevel::kWarning,
              fmt::format("fell back to '{}', the newest sound checkpoint", prefix.string()));
        }
        return prefix;
      }
      // Another saver may have replaced them all meanwhile.
      const std::vector<fs::path> tried = std::exchange(candidates, RestoreCandidates(folder_));
      if (tried == candidates) {
        throw Error(Code::kDataLoss,
                    fmt::format("no checkpoint in '{}' is sound; remove it to start afresh. {}",
                                folder_.string(), first_damage));
      }
    }
    session.Run({}, {}, variables_.initializers());
    return "";
  }

 private:
  Feed FeedOf(const fs::path& prefix) const { return {prefix_, Tensor::Scalar(prefix.string())}; }
  fs::path ShardPrefix(size_t shard) const {
    return folder_ / kShardFolder / fmt::format("part-{}", shard);
  }

  void AddSaves() {
    const size_t rank = options_.ranks.rank();
    const auto shards = ShareOut(variables_.all(), options_.ranks.size());
    if (rank < shards.size()) {
      const std::vector<std::string> no_slices(shards[rank].size());
      save_ = ops::SaveV2(scope_, prefix_, NamesOf(shards[rank]), no_slices, shards[rank]);
    }
    if (options_.ranks.size() == 1) return;
    std::vector<std::string> parts(shards.size());
    for (size_t shard = 0; shard < parts.size(); ++shard) parts[shard] = ShardPrefix(shard);
    merge_ = ops::MergeV2Checkpoints(scope_, parts, prefix_);
  }

  void AddBroadcast() {
    const std::vector<Variable>& all = variables_.all();
    const std::vector<Output> values = options_.ranks.FromFirst(scope_, {all.begin(), all.end()});
    for (size_t i = 0; i < all.size(); ++i) {
      broadcast_.push_back(ops::AssignVariableOp(scope_, all[i].handle, values[i]));
    }
  }

  void Merge(Session& session, const fs::path& prefix) const {
    session.Run({FeedOf(prefix)}, {}, {merge_});
    std::error_code ignored;
    fs::remove_all(folder_ / kShardFolder, ignored);  // a larger job may have died in a save
  }

  // Returns what is damaged, if anything. Throws if a sound checkpoint cannot be restored.
  std::string RestoreIfSound(Session& session, const fs::path& prefix) const {
    try {
      Restore(session, prefix);
      return "";
    } catch (const Error& error) {
      const bool is_damaged = error.code() == Code::kDataLoss ||
                              (error.code() == Code::kNotFound && LacksFiles(session, prefix));
      if (!is_damaged) throw;
      return error.what();
    }
  }

  // NOT_FOUND may also mean that the model has a variable that the checkpoint never had.
  bool LacksFiles(Session& session, const fs::path& prefix) const {
    const Output verify = scope_.NewOperation("VerifyCheckpoint").Input(prefix_).Finish();
    try {
      const Tensor problems = session.Run({FeedOf(prefix)}, {verify})[0];
      return std::ranges::any_of(problems.values<String>(),
                                 [](std::string_view problem) { return !problem.empty(); });
    } catch (const Error& error) {
      return error.code() == Code::kNotFound;
    }
  }

  Scope scope_;
  Variables variables_;
  fs::path folder_;
  SaverOptions options_;
  Teamwork team_;
  Output prefix_;
  Operation save_;   // of this rank's shard, if it has one
  Operation merge_;  // if there are several ranks
  std::vector<Output> restored_;
  std::vector<Operation> assignments_;
  std::vector<Operation> broadcast_;
};

Saver::Saver(const Scope& scope, const Variables& variables, fs::path folder,
             const SaverOptions& options) {
  if (variables.all().empty()) throw Error(Code::kInvalidArgument, "a Saver needs some variables");
  if (options.keep < 0) throw Error(Code::kInvalidArgument, "a Saver's keep must not be negative");
  impl_ = std::make_shared<Impl>(scope.With("saver"), variables, std::move(folder), options);
}

fs::path Saver::Save(Session& session, int64_t step) const { return impl_->Save(session, step); }

void Saver::Restore(Session& session, const fs::path& prefix) const {
  impl_->SetEverywhere(session, [&] {
    impl_->Restore(session, prefix);
    return prefix.string();
  });
}

std::optional<fs::path> Saver::RestoreOrInitialize(Session& session) const {
  const std::string prefix =
      impl_->SetEverywhere(session, [&] { return impl_->RestoreOrInitialize(session); });
  return prefix.empty() ? std::nullopt : std::optional<fs::path>(prefix);
}

}  // namespace opdock::train
