// Saves and restores all the state of a loaded model.
//
// A model's own saver writes what it covers, under the keys that TensorFlow expects. The *rest* of
// the variables and tables, which without such a saver is all of them, go by their names, through
// nodes that this class adds to the graph.
#pragma once

#include <opdock/session.h>

#include <set>

#include "memory/record.h"
#include "services/model/state.h"

namespace opdock::internal {

// Not thread-safe.
class ModelSaver {
 public:
  // From the model's SaverDef. All are null if it has none.
  struct Own {
    Output filename;
    Operation save;
    Operation restore;
  };

  // A checkpoint to read. One that the caller did not name must be among the model's own files.
  struct Source {
    std::filesystem::path prefix;
    bool is_named_by_caller = false;
  };

  // `graph` holds the model as it was loaded. This adds nothing to it yet.
  ModelSaver(Graph graph, Own own, std::vector<Feed> assets, std::vector<Operation> init_ops);

  // `records` are those of the session.
  void Save(Session& session, RecordTable& records, const std::filesystem::path& prefix);
  // Sets everything in one run.
  void Restore(Session& session, const Source& source);
  // Restores a new session and runs the init ops, which cannot undo the restore of the rest.
  void Start(Session& session, const Source& source);
  // For a graph without a saver: adds one that covers all the state that the init ops do not. All
  // of the result is null if there is no such state.
  Own AddOwnSaver(Session& session);

 private:
  // The nodes that read one resource.
  struct Reader {
    Output fullness;  // true, or a count above zero, if it holds anything
    std::vector<Output> values;
  };
  // The nodes that restore some resources.
  struct Restorer {
    Operation read;
    Operation assignments;
  };
  using Keys = std::vector<std::string>;

  // In saver.cc: what to save and to restore, and in which order.
  std::vector<Resource> FindRest(Session& session);
  bool IsRequired(const Resource& resource) const;
  std::vector<Resource> WithContents(Session& session, const std::vector<Resource>& resources);
  std::vector<Resource> FoundIn(Session& session, const Source& source,
                                const std::vector<Resource>& resources);
  void RequireNothingElse(Session& session, RecordTable& records);
  void SaveBoth(Session& session, const std::filesystem::path& prefix, Operation save_rest);
  std::vector<Operation> OwnRestoreOps();
  std::vector<Feed> RestoreFeeds(const Source& source) const;

  // In saver_nodes.cc. Each adds its nodes once.
  Operation Add(const std::string& op, const std::vector<Output>& inputs = {}, Attrs attrs = {},
                const std::vector<Operation>& after = {});
  Operation AddCheckpointReader(const std::string& op, const std::vector<Output>& inputs,
                                Attrs attrs = {});
  std::string UnusedName(const std::string& op);
  Operation Assignment(Operation target, Operation source, const std::vector<Operation>& after);
  Output Strings(const Keys& texts);
  Output Prefix();
  Keys KeysOf(std::span<const Resource> resources) const;
  const Reader& ReaderOf(const Resource& resource);
  Operation SaveOf(const std::vector<Resource>& resources);
  const Restorer& RestorerOf(const std::vector<Resource>& resources);

  Graph graph_;
  const Own own_;
  const std::vector<Feed> assets_;
  const std::vector<Operation> init_ops_;
  const size_t loaded_nodes_;
  std::vector<KerasCopy> copies_;

  std::set<std::string> covered_;  // the identities of what the own saver or the init ops see to
  // The names of the tables that those two get from calls.
  std::optional<std::set<std::string>> saved_by_calls_;
  std::set<std::string> filled_by_calls_;
  std::vector<std::string> private_tables_;  // see ExposeResourcesOfFunctions

  int64_t added_nodes_ = 0;
  Output prefix_;
  Output listing_;
  Output parts_;
  Operation merge_;
  std::vector<Operation> copy_updates_;
  std::vector<Operation> own_restore_ops_;
  std::map<std::string, Reader> readers_;          // by identity
  std::map<std::string, Output> gradient_counts_;  // by the accumulator's node
  std::map<Keys, Operation> saves_;
  std::map<Keys, Restorer> restorers_;
};

}  // namespace opdock::internal
