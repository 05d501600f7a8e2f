#include "services/model/saver.h"

#include <random>

#include "base/errors.h"
#include "ir/node.h"

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;
using Kind = Resource::Kind;

// Records that no checkpoint needs. As in TensorFlow, random ops start again after a restart.
// Accumulators are checked by their own op.
constexpr std::array<std::string_view, 5> kPassingRecordTypes = {
    "random stream", "print count", "tensor array", "stack", "accumulator"};

Tensor PathTensor(const fs::path& path) { return Tensor::Scalar(path.string()); }

bool HasIndex(const fs::path& prefix) {
  std::error_code ignored;
  return fs::exists(prefix.string() + ".index", ignored);
}

bool IsFull(const Tensor& fullness) {
  if (fullness.dtype() == DType::kBool) return fullness.scalar<bool>();
  return fullness.scalar<int64_t>() > 0;
}

bool HoldsAnything(Record& record) {
  const std::shared_lock lock(record.mutex);
  if (record.is_variable) return record.value() != nullptr;
  return !record.tensors.empty() || record.byte_count > 0;
}

bool IsPlaceholder(Operation node) { return node.op() == "Placeholder"; }

// A model that was loaded and exported again gets its tables from calls. Only running those tells
// which tables `roots` depend on.
std::set<std::string> NamesFromCalls(Session& session, const std::vector<Operation>& roots) {
  std::vector<Output> handles;
  for (const Operation& node : AncestorsOf(roots)) {
    const Role role = node.node()->role();
    if (role != Role::kPartitionedCall && role != Role::kFunction) continue;
    if (node.output_count() != 1 || node.output(0).dtype() != DType::kResource) continue;
    if (std::ranges::none_of(AncestorsOf({node}), IsPlaceholder)) handles.emplace_back(node);
  }
  if (handles.empty()) return {};
  std::set<std::string> names;
  for (const Tensor& handle : session.Run({}, handles)) {
    if (const Record* record = RecordIn(handle)) names.insert(record->name);
  }
  return names;
}

// Names the usual cause of a tensor that the checkpoint lacks.
void RunRestore(Session& session, const std::vector<Feed>& feeds,
                const std::vector<Operation>& targets, const ModelSaver::Source& source) try {
  session.Run(feeds, {}, targets);
} catch (const Error& error) {
  if (error.code() != Code::kNotFound || !source.is_named_by_caller || !HasIndex(source.prefix))
    throw;
  Fail(Code::kNotFound,
       "{}. The model reads its own keys, which `model.save` and `opdock run --save` write. If a "
       "train.Saver wrote this checkpoint, restore it with a saver of the same variables, and then "
       "save or export the model. `opdock checkpoint ls` lists the keys",
       error.what());
}

// A new folder beside a prefix, which goes with all that it holds.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& prefix)
      : path_(fmt::format("{}_temp_{:08x}", prefix.string(), std::random_device()())) {
    std::error_code ignored;  // the save says what is wrong with the folder
    fs::create_directory(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace

ModelSaver::ModelSaver(Graph graph, Own own, std::vector<Feed> assets,
                       std::vector<Operation> init_ops)
    : graph_(std::move(graph)),
      own_(own),
      assets_(std::move(assets)),
      init_ops_(std::move(init_ops)),
      loaded_nodes_(graph_.Operations().size()) {
  for (const Resource& resource : ResourcesOf(AncestorsOf(init_ops_))) {
    if (resource.kind == Kind::kStaticTable) covered_.insert(resource.identity);
  }
  if (!own_.restore) return;
  std::vector<Operation> roots = {own_.save ? own_.save : own_.restore};
  copies_ = KerasCopiesOf(own_.restore);
  for (const KerasCopy& pair : copies_) roots.push_back(pair.original);
  // A variable that holds an asset's path must follow the model to its next folder.
  for (const Feed& asset : assets_) {
    for (const Consumer& consumer : asset.output.operation().consumers()) {
      const Operation user = consumer.operation;
      if (user.op() == "Assign" || user.op() == "AssignVariableOp") roots.push_back(user);
    }
  }
  for (const Resource& resource : ResourcesOf(AncestorsOf(roots))) {
    covered_.insert(resource.identity);
  }
}

void ModelSaver::Save(Session& session, RecordTable& records, const fs::path& prefix) {
  if (own_.restore && !own_.save) {
    Fail(Code::kFailedPrecondition, "the model's saver can only restore");
  }
  const std::vector<Resource> rest = WithContents(session, FindRest(session));
  RequireNothingElse(session, records);
  if (!own_.save && rest.empty()) {
    Fail(Code::kFailedPrecondition, "the model has no variables or tables to save");
  }
  for (const KerasCopy& pair : std::span(copies_).subspan(copy_updates_.size())) {
    copy_updates_.push_back(Assignment(pair.copy, pair.original, {}));
  }
  if (!copy_updates_.empty()) session.Run({}, {}, copy_updates_);

  std::error_code ignored;  // the save says what is wrong with the folder
  fs::create_directories(prefix.parent_path(), ignored);
  if (rest.empty()) {
    session.Run({{own_.filename, PathTensor(prefix)}}, {}, {own_.save});
  } else if (own_.save) {
    SaveBoth(session, prefix, SaveOf(rest));
  } else {
    session.Run({{Prefix(), PathTensor(prefix)}}, {}, {SaveOf(rest)});
  }
}

// Only the merge touches `prefix`, so the checkpoint there is replaced whole or not at all.
void ModelSaver::SaveBoth(Session& session, const fs::path& prefix, Operation save_rest) {
  const ScratchFolder scratch(prefix);
  const fs::path own_part = scratch.path() / "own";
  const fs::path rest_part = scratch.path() / "rest";
  session.Run({{own_.filename, PathTensor(own_part)}, {Prefix(), PathTensor(rest_part)}}, {},
              {own_.save, save_rest});
  if (!HasIndex(own_part)) {
    Fail(Code::kUnimplemented,
         "the model's saver leaves out '{}', and writes no V2 checkpoint to which that could be "
         "added. Export the model with a V2 saver",
         WithContents(session, FindRest(session)).at(0).name);
  }
  if (!merge_) {
    parts_ = Add("Placeholder", {}, {{"dtype", DType::kString}, {"shape", Shape{2}}});
    merge_ = Add("MergeV2Checkpoints", {parts_, Prefix()});
  }
  const Tensor parts = Tensor::Strings({2}, {own_part.string(), rest_part.string()});
  session.Run({{parts_, parts}, {Prefix(), PathTensor(prefix)}}, {}, {merge_});
}

void ModelSaver::Restore(Session& session, const Source& source) {
  const std::vector<Resource> rest = FindRest(session);
  if (!own_.restore && rest.empty()) {
    Fail(Code::kFailedPrecondition, "the model has no variables or tables to restore");
  }
  const std::vector<Resource> found = FoundIn(session, source, rest);
  std::vector<Operation> targets = OwnRestoreOps();
  if (!found.empty()) {
    const Restorer& restorer = RestorerOf(found);
    // Damage to the rest must show before the model's own saver has changed anything.
    if (own_.restore) session.Run(RestoreFeeds(source), {}, {restorer.read});
    targets.push_back(restorer.assignments);
  }
  RunRestore(session, RestoreFeeds(source), targets, source);

  std::set<std::string> restored;
  for (const Resource& resource : found) restored.insert(resource.identity);
  std::vector<Resource> lacking = rest;
  std::erase_if(lacking, [&](const Resource& resource) {
    return resource.kind == Kind::kStaticTable || restored.contains(resource.identity);
  });
  for (const Resource& resource : WithContents(session, lacking)) {
    Log(LogLevel::kWarning, fmt::format("checkpoint '{}' has no '{}', which stays as it was",
                                        source.prefix.string(), resource.key));
  }
}

void ModelSaver::Start(Session& session, const Source& source) {
  if (own_.restore) {
    RunRestore(session, RestoreFeeds(source), OwnRestoreOps(), source);
  } else {
    Restore(session, source);
    if (init_ops_.empty()) return;
  }
  if (!init_ops_.empty()) session.Run(assets_, {}, init_ops_);
  std::vector<Resource> rest = FindRest(session);
  // An export of Keras 3 has spare variables, which are not worth a second look at the checkpoint.
  if (!copies_.empty() && std::ranges::all_of(rest, IsNeverWritten)) return;
  rest = FoundIn(session, source, rest);
  if (rest.empty()) return;
  const Operation assignments = RestorerOf(rest).assignments;
  session.Run(RestoreFeeds(source), {}, {assignments});
}

ModelSaver::Own ModelSaver::AddOwnSaver(Session& session) {
  assert(!own_.restore);
  const std::vector<Resource> all = WithContents(session, FindRest(session));
  if (all.empty()) return {};
  // TensorFlow fetches a tensor to save.
  const Operation save = Add("Identity", {Prefix()}, {}, {SaveOf(all)});
  return {Prefix(), save, RestorerOf(all).assignments};
}

std::vector<Feed> ModelSaver::RestoreFeeds(const Source& source) const {
  const PathUse use = source.is_named_by_caller ? PathUse::kRead : PathUse::kNone;
  std::vector<Feed> feeds = assets_;
  for (const Output& input : {own_.filename, prefix_}) {
    if (input) feeds.push_back({input, PathTensor(source.prefix), use});
  }
  return feeds;
}

// Of a Keras 3 model, tf.saved_model.save stores only the copies. Their originals follow them.
std::vector<Operation> ModelSaver::OwnRestoreOps() {
  if (!own_.restore || !own_restore_ops_.empty()) return own_restore_ops_;
  std::set<const Node*> restored;
  for (const Output& input : own_.restore.inputs()) restored.insert(input.operation().node());
  std::vector<Operation> ops = {own_.restore};
  for (const KerasCopy& pair : copies_) {
    if (!restored.insert(pair.original.node()).second) continue;
    ops.push_back(Assignment(pair.original, pair.copy, {own_.restore}));
  }
  own_restore_ops_ = ops;
  return ops;
}

std::vector<Resource> ModelSaver::FindRest(Session& session) {
  private_tables_ = ExposeResourcesOfFunctions(graph_);
  if (!saved_by_calls_) {
    filled_by_calls_ = NamesFromCalls(session, init_ops_);
    saved_by_calls_ = NamesFromCalls(session, {own_.save});
  }
  std::vector<Resource> rest = ResourcesOf(graph_.Operations());
  std::erase_if(rest, [&](const Resource& resource) {
    if (resource.kind == Kind::kStaticTable && filled_by_calls_.contains(resource.name))
      return true;
    return covered_.contains(resource.identity) || saved_by_calls_->contains(resource.name);
  });
  return rest;
}

// Without a saver of its own, every checkpoint of a model holds the variables that it came with.
// Anything else may be missing from one that another program, or an earlier one, wrote.
bool ModelSaver::IsRequired(const Resource& resource) const {
  const bool was_loaded = static_cast<size_t>(resource.handle.node()->id) < loaded_nodes_;
  return !own_.restore && was_loaded && resource.kind == Kind::kVariable &&
         resource.key == resource.name;
}

// An empty mutable table counts too, so that a restore empties it again.
std::vector<Resource> ModelSaver::WithContents(Session& session,
                                               const std::vector<Resource>& resources) {
  const auto always_counts = [&](const Resource& resource) {
    return resource.kind == Kind::kMutableTable || IsRequired(resource);
  };
  std::vector<Output> fetches;
  for (const Resource& resource : resources) {
    if (!always_counts(resource)) fetches.push_back(ReaderOf(resource).fullness);
  }
  if (fetches.empty()) return resources;
  const std::vector<Tensor> fullness = session.Run(assets_, fetches);
  std::vector<Resource> chosen;
  size_t next = 0;
  for (const Resource& resource : resources) {
    if (always_counts(resource) || IsFull(fullness[next++])) chosen.push_back(resource);
  }
  return chosen;
}

std::vector<Resource> ModelSaver::FoundIn(Session& session, const Source& source,
                                          const std::vector<Resource>& resources) {
  const auto is_required = [&](const Resource& resource) { return IsRequired(resource); };
  if (std::ranges::all_of(resources, is_required)) return resources;
  if (own_.restore && !HasIndex(source.prefix)) return {};
  if (!listing_) listing_ = AddCheckpointReader("ListCheckpoint", {Prefix()});
  const Tensor listed = session.Run(RestoreFeeds(source), {listing_})[0];
  const std::span<const String> names = listed.values<String>();
  const std::set<std::string_view> keys(names.begin(), names.end());
  std::vector<Resource> found;
  for (const Resource& resource : resources) {
    if (is_required(resource) || keys.contains(KeysOf({&resource, 1})[0]))
      found.push_back(resource);
  }
  return found;
}

// Refuses a session that holds state for which a checkpoint has no place.
void ModelSaver::RequireNothingElse(Session& session, RecordTable& records) {
  const std::vector<Operation> nodes = graph_.Operations();
  std::set<std::string> saved = *saved_by_calls_;
  for (const Resource& resource : ResourcesOf(nodes)) saved.insert(resource.name);
  for (const std::shared_ptr<Record>& record : records.All()) {
    if (std::ranges::count(kPassingRecordTypes, record->type) > 0) continue;
    if (!HoldsAnything(*record)) continue;
    if (!record->is_variable && record->type != "table") {
      Fail(Code::kUnimplemented,
           "a checkpoint cannot hold the {} '{}', so nothing was saved. Keep that state in a "
           "variable, or save the others with a SaveV2 node",
           record->type, record->name);
    }
    const auto is_this = [&](const std::string& node) {
      return record->name.ends_with("/" + node);
    };
    if (saved.contains(record->name) || std::ranges::any_of(private_tables_, is_this)) continue;
    Fail(Code::kFailedPrecondition,
         "only a function can reach the {} '{}', so nothing was saved. Make it outside the "
         "function, and pass its handle in",
         record->type, record->name);
  }

  for (const Operation& node : nodes) {
    const bool is_ref = node.op() == "ConditionalAccumulator";
    if (!is_ref && node.op() != "ResourceConditionalAccumulator") continue;
    Output& count = gradient_counts_[node.name()];
    if (!count) {
      count =
          Add(is_ref ? "AccumulatorNumAccumulated" : "ResourceAccumulatorNumAccumulated", {node});
    }
    if (session.Run({}, {count})[0].scalar<int32_t>() == 0) continue;
    Fail(Code::kFailedPrecondition,
         "a checkpoint cannot hold the gradients that wait in accumulator '{}', so nothing was "
         "saved. Take and apply them first",
         node.name());
  }
}

}  // namespace opdock::internal
