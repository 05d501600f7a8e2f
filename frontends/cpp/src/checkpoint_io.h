// Moves the values of variables between a session and checkpoints.
#pragma once

#include <opdock/session.h>
#include <opdock/train/ranks.h>
#include <opdock/train/variables.h>

#include <mutex>
#include <optional>

namespace opdock::train {

// A variable, and its name in a checkpoint.
struct Keyed {
  std::string key;
  Variable variable;
};

// Adds nodes to the graph once for each list of variables. Thread-safe.
class CheckpointIo {
 public:
  using Path = std::filesystem::path;

  explicit CheckpointIo(const Scope& scope);

  // The shape under each key.
  std::map<std::string, Shape> List(Session& session, const Path& prefix);
  // False if a file is missing or damaged.
  bool IsSound(Session& session, const Path& prefix);

  // These do nothing for an empty list.
  void Write(Session& session, const Path& prefix, const std::vector<Keyed>& entries);
  // Reads the entries, but changes no variable.
  void Check(Session& session, const Path& prefix, const std::vector<Keyed>& entries);
  // Sets all of the variables, in one run.
  void Restore(Session& session, const Path& prefix, const std::vector<Keyed>& entries);
  // Runs the initializers of those that have no value yet.
  void InitializeEmpty(Session& session, const std::vector<Variable>& variables);

  void Merge(Session& session, const std::vector<std::string>& parts, const Path& prefix);
  // Gives every rank the values of rank 0. The others' variables must have values too.
  void Broadcast(Session& session, const Ranks& ranks, const std::vector<Variable>& variables);

 private:
  // Those for one list of variables.
  struct Nodes {
    std::optional<Operation> save;
    std::optional<std::vector<Output>> stored;
    std::optional<std::vector<Operation>> restore;
    std::optional<std::vector<Output>> are_initialized;
    std::optional<std::vector<Operation>> broadcast;
  };

  // What `slot` holds. If it is empty, `add` first adds the nodes, under the mutex.
  template <class T, class Add>
  T Once(std::optional<T>& slot, const Add& add) {
    const std::lock_guard lock(mutex_);
    if (!slot) slot = add();
    return *slot;
  }

  Nodes& NodesFor(const std::vector<Variable>& variables);
  // The variables' values as the checkpoint has them.
  std::vector<Output> StoredValues(const std::vector<Variable>& variables);
  Feed FeedOf(const Path& prefix) const;
  std::vector<Feed> FeedsOf(const Path& prefix, const std::vector<Keyed>& entries) const;

  const Scope scope_;
  const Output prefix_;
  const Output texts_;  // keys, or the prefixes to merge

  std::mutex mutex_;  // guards the rest
  std::optional<Operation> list_;
  std::optional<Operation> verify_;
  std::optional<Operation> merge_;
  std::map<std::vector<std::string>, Nodes> nodes_;  // by the variables' names
};

}  // namespace opdock::train
