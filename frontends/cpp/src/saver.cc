#include <fmt/core.h>
#include <opdock/log.h>
#include <opdock/train/saver.h>

#include "checkpoint_folder.h"
#include "checkpoint_io.h"
#include "communicator.h"
#include "shards.h"
#include "variable_list.h"

namespace opdock::train {
namespace {

namespace fs = std::filesystem;
using Listing = std::map<std::string, Shape>;

constexpr std::string_view kShardFolder = "shards.tmp";

void MakeFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return;
  throw Error(Code::kFailedPrecondition,
              fmt::format("cannot make the folder '{}': {}", folder.string(), error.message()));
}

std::vector<Keyed> ByName(const std::vector<Variable>& variables) {
  std::vector<Keyed> entries;
  entries.reserve(variables.size());
  for (const Variable& variable : variables) entries.push_back({variable.name(), variable});
  return entries;
}

// What the checkpoint holds for this rank alone.
std::vector<Keyed> OwnEntries(const Listing& listing, const std::vector<Variable>& variables,
                              int rank) {
  std::vector<Keyed> entries;
  for (const Variable& variable : variables) {
    std::string key = OwnKey(rank, variable);
    if (listing.contains(key)) entries.push_back({std::move(key), variable});
  }
  return entries;
}

void RequireShapes(const Listing& listing, const std::vector<Keyed>& entries,
                   const fs::path& prefix) {
  for (const auto& [key, variable] : entries) {
    const auto stored = listing.find(key);
    if (stored == listing.end() || stored->second == variable.shape()) continue;
    throw Error(
        Code::kInvalidArgument,
        fmt::format("'{}' has shape {} in checkpoint '{}', but {} in this model", key,
                    stored->second.ToString(), prefix.string(), variable.shape().ToString()));
  }
}

void WarnOfAbsentRanks(const Listing& listing, int ranks, const fs::path& prefix) {
  for (const auto& [key, shape] : listing) {
    if (RankOfKey(key).value_or(0) < ranks) continue;
    Log(LogLevel::kWarning,
        fmt::format("'{}' holds state of ranks that this job lacks, such as '{}'; it goes unused",
                    prefix.string(), key));
    return;
  }
}

}  // namespace

class Saver::Impl {
 public:
  Impl(const Scope& scope, std::shared_ptr<const VariableList> list, fs::path folder,
       const SaverOptions& options)
      : list_(std::move(list)),
        first_count_(list_->Snapshot().size()),
        folder_(std::move(folder)),
        keep_(options.keep),
        ranks_(options.ranks),
        communicator_(scope, options.ranks),
        io_(scope) {}

  fs::path Save(Session& session, int64_t step) const {
    const std::string name = fmt::format("{}{}", kCheckpointStem, step);
    fs::path prefix = folder_ / name;
    const std::vector<Variable> variables = list_->Snapshot();
    communicator_.OnAll(session, [&] {
      MakeFolder(folder_);
      if (ranks_.rank() == 0) RequireReplaceable(session, name);
    });
    if (ranks_.size() == 1) {
      NoteAsOwn(prefix);
      io_.Write(session, prefix, ByName(variables));
    } else {
      WriteInShards(session, prefix, variables);
    }
    communicator_.OnFirst(session, [&] {
      RecordCheckpoint(folder_, name, keep_);
      return "";
    });
    return prefix;
  }

  // `set` gives rank 0's variables their values, and returns the prefix that they came from.
  std::string SetEverywhere(Session& session, const std::function<std::string()>& set) const {
    std::string prefix = communicator_.OnFirst(session, set);
    if (ranks_.size() == 1) return prefix;
    const std::vector<Variable> variables = list_->Snapshot();
    communicator_.OnAll(session, [&] { io_.InitializeEmpty(session, variables); });
    io_.Broadcast(session, ranks_, variables);
    communicator_.OnAll(session, [&] {
      if (ranks_.rank() == 0 || prefix.empty()) return;
      io_.Restore(session, prefix, OwnEntries(io_.List(session, prefix), variables, ranks_.rank()));
    });
    return prefix;
  }

  void Restore(Session& session, const fs::path& prefix) const {
    const std::vector<Variable> variables = list_->Snapshot();
    const Listing listing = io_.List(session, prefix);
    // A checkpoint may be older than the variables that came after the saver.
    std::vector<Variable> wanted;
    std::vector<Variable> absent;
    for (size_t i = 0; i < variables.size(); ++i) {
      const bool is_wanted = i < first_count_ || listing.contains(variables[i].name());
      (is_wanted ? wanted : absent).push_back(variables[i]);
    }
    RequireShapes(listing, ByName(wanted), prefix);
    // Damage must show here, while no rank has changed and an older checkpoint can still serve.
    for (int rank = 1; rank < ranks_.size(); ++rank) {
      const std::vector<Keyed> own = OwnEntries(listing, variables, rank);
      RequireShapes(listing, own, prefix);
      io_.Check(session, prefix, own);
    }
    io_.Restore(session, prefix, ByName(wanted));
    NoteAsOwn(prefix);

    WarnOfAbsentRanks(listing, ranks_.size(), prefix);
    if (absent.empty()) return;
    io_.InitializeEmpty(session, absent);
    Log(LogLevel::kWarning,
        fmt::format("'{}' lacks {} of the variables that came after the saver, such as '{}'; they "
                    "keep their values, or get their initial ones",
                    prefix.string(), absent.size(), absent[0].name()));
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
    std::vector<Operation> initializers;
    for (const Variable& variable : list_->Snapshot()) initializers.push_back(variable.initializer);
    session.Run({}, {}, initializers);
    return "";
  }

 private:
  fs::path ShardPrefix(size_t shard) const {
    return folder_ / kShardFolder / fmt::format("part-{}", shard);
  }

  void WriteInShards(Session& session, const fs::path& prefix,
                     const std::vector<Variable>& variables) const {
    std::vector<int64_t> fingerprints;
    communicator_.OnAll(session, [&] { fingerprints = FingerprintsOf(session, variables); });
    const auto shards = ShareOut(variables, communicator_.Exchange(session, fingerprints));
    communicator_.OnAll(
        session, [&] { io_.Write(session, ShardPrefix(ranks_.rank()), shards[ranks_.rank()]); });
    communicator_.OnFirst(session, [&] {
      std::vector<std::string> parts;
      for (size_t shard = 0; shard < shards.size(); ++shard) {
        if (!shards[shard].empty()) parts.push_back(ShardPrefix(shard));
      }
      NoteAsOwn(prefix);
      io_.Merge(session, parts, prefix);
      std::error_code ignored;
      fs::remove_all(folder_ / kShardFolder, ignored);  // a larger job may have died in a save
      return "";
    });
  }

  void NoteAsOwn(const fs::path& prefix) const {
    const std::lock_guard lock(mutex_);
    last_prefix_ = prefix;
  }

  void RequireReplaceable(Session& session, const std::string& name) const {
    const fs::path prefix = folder_ / name;
    {
      const std::lock_guard lock(mutex_);
      std::error_code ignored;
      if (fs::equivalent(last_prefix_.string() + ".index", prefix.string() + ".index", ignored)) {
        return;
      }
    }
    if (!IsUnmarked(folder_, name) || !io_.IsSound(session, prefix)) return;
    throw Error(Code::kAlreadyExists,
                fmt::format("'{}' exists, and the folder's list does not mark it as a saver's. "
                            "Resume from it, move it away, or save into another folder",
                            prefix.string()));
  }

  // Returns what is damaged, if anything. Throws if a sound checkpoint cannot be restored.
  std::string RestoreIfSound(Session& session, const fs::path& prefix) const {
    try {
      Restore(session, prefix);
      return "";
    } catch (const Error& error) {
      // NOT_FOUND may also mean that the model has a variable that the checkpoint never had.
      const bool is_damaged = error.code() == Code::kDataLoss ||
                              (error.code() == Code::kNotFound && !io_.IsSound(session, prefix));
      if (!is_damaged) throw;
      return error.what();
    }
  }

  const std::shared_ptr<const VariableList> list_;
  const size_t first_count_;  // of the variables that the list had when the saver was made
  const fs::path folder_;
  const int keep_;
  const Ranks ranks_;
  const Communicator communicator_;
  mutable CheckpointIo io_;

  mutable std::mutex mutex_;
  mutable fs::path last_prefix_;  // that it restored or began to write, and so may replace
};

Saver::Saver(const Scope& scope, const Variables& variables, fs::path folder,
             const SaverOptions& options) {
  if (variables.all().empty()) throw Error(Code::kInvalidArgument, "a Saver needs some variables");
  if (options.keep < 0) throw Error(Code::kInvalidArgument, "a Saver's keep must not be negative");
  impl_ = std::make_shared<Impl>(scope.With("saver"), variables.list_, std::move(folder), options);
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
