#include "checkpoint_io.h"

#include <opdock/ops.h>

namespace opdock::train {
namespace {

std::vector<Variable> VariablesOf(const std::vector<Keyed>& entries) {
  std::vector<Variable> variables(entries.size());
  std::ranges::transform(entries, variables.begin(), &Keyed::variable);
  return variables;
}

Tensor ListOf(const std::vector<std::string>& texts) {
  return Tensor::Strings({std::ssize(texts)}, texts);
}

}  // namespace

CheckpointIo::CheckpointIo(const Scope& scope)
    : scope_(scope),
      prefix_(ops::Placeholder(scope, DType::kString, {.shape = {}})),
      texts_(ops::Placeholder(scope, DType::kString, {.shape = {-1}})) {}

std::map<std::string, Shape> CheckpointIo::List(Session& session, const Path& prefix) {
  std::unique_lock lock(mutex_);
  if (!list_) list_ = scope_.NewOperation("ListCheckpoint").Input(prefix_).Finish();
  const std::vector<Output> columns = {list_.output(0), list_.output(2)};
  lock.unlock();
  const std::vector<Tensor> listed = session.Run({FeedOf(prefix)}, columns);
  const size_t width = listed[1].dims()[1];
  std::map<std::string, Shape> shapes;
  for (int64_t i = 0; i < listed[0].size(); ++i) {
    const std::span<const int64_t> padded = listed[1].values<int64_t>().subspan(i * width, width);
    shapes.emplace(listed[0].values<String>()[i].view(),
                   std::vector(padded.begin(), std::ranges::find(padded, -1)));
  }
  return shapes;
}

bool CheckpointIo::IsSound(Session& session, const Path& prefix) {
  std::unique_lock lock(mutex_);
  if (!verify_) verify_ = scope_.NewOperation("VerifyCheckpoint").Input(prefix_).Finish();
  const Output verify = verify_;
  lock.unlock();
  try {
    const Tensor problems = session.Run({FeedOf(prefix)}, {verify})[0];
    return std::ranges::all_of(problems.values<String>(),
                               [](std::string_view problem) { return problem.empty(); });
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && error.code() != Code::kDataLoss) throw;
    return false;
  }
}

void CheckpointIo::Write(Session& session, const Path& prefix, const std::vector<Keyed>& entries) {
  if (entries.empty()) return;
  const std::vector<Variable> variables = VariablesOf(entries);
  std::unique_lock lock(mutex_);
  Nodes& nodes = NodesFor(variables);
  if (!nodes.save) {
    const std::vector<std::string> no_slices(entries.size());
    nodes.save = ops::SaveV2(scope_, prefix_, texts_, no_slices, variables);
  }
  const Operation save = nodes.save;
  lock.unlock();
  session.Run(FeedsOf(prefix, entries), {}, {save});
}

void CheckpointIo::Check(Session& session, const Path& prefix, const std::vector<Keyed>& entries) {
  if (entries.empty()) return;
  session.Run(FeedsOf(prefix, entries), {}, {RestoreNodes(entries).read});
}

void CheckpointIo::Restore(Session& session, const Path& prefix,
                           const std::vector<Keyed>& entries) {
  if (entries.empty()) return;
  session.Run(FeedsOf(prefix, entries), {}, RestoreNodes(entries).assignments);
}

void CheckpointIo::InitializeEmpty(Session& session, const std::vector<Variable>& variables) {
  if (variables.empty()) return;
  std::unique_lock lock(mutex_);
  std::vector<Output>& cached = NodesFor(variables).are_initialized;
  for (const Variable& variable : std::span(variables).subspan(cached.size())) {
    cached.push_back(ops::VarIsInitializedOp(scope_, variable.handle));
  }
  const std::vector<Output> questions = cached;
  lock.unlock();
  const std::vector<Tensor> answers = session.Run({}, questions);
  std::vector<Operation> initializers;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!answers[i].scalar<bool>()) initializers.push_back(variables[i].initializer);
  }
  session.Run({}, {}, initializers);
}

void CheckpointIo::Merge(Session& session, const std::vector<std::string>& parts,
                         const Path& prefix) {
  std::unique_lock lock(mutex_);
  if (!merge_) merge_ = ops::MergeV2Checkpoints(scope_, texts_, prefix_);
  const Operation merge = merge_;
  lock.unlock();
  session.Run({FeedOf(prefix), {texts_, ListOf(parts)}}, {}, {merge});
}

void CheckpointIo::Broadcast(Session& session, const Ranks& ranks,
                             const std::vector<Variable>& variables) {
  std::unique_lock lock(mutex_);
  std::vector<Operation>& cached = NodesFor(variables).broadcast;
  if (cached.empty()) {
    const std::vector<Output> values =
        ranks.FromFirst(scope_, {variables.begin(), variables.end()});
    for (size_t i = 0; i < variables.size(); ++i) {
      cached.push_back(ops::AssignVariableOp(scope_, variables[i].handle, values[i]));
    }
  }
  const std::vector<Operation> assignments = cached;
  lock.unlock();
  session.Run({}, {}, assignments);
}

CheckpointIo::Nodes& CheckpointIo::NodesFor(const std::vector<Variable>& variables) {
  std::vector<std::string> names(variables.size());
  std::ranges::transform(variables, names.begin(), &Variable::name);
  return nodes_[names];
}

CheckpointIo::Nodes CheckpointIo::RestoreNodes(const std::vector<Keyed>& entries) {
  const std::vector<Variable> variables = VariablesOf(entries);
  const std::lock_guard lock(mutex_);
  Nodes& nodes = NodesFor(variables);
  if (nodes.read) return nodes;
  std::vector<DType> dtypes(variables.size());
  std::ranges::transform(variables, dtypes.begin(), &Variable::dtype);
  const std::vector<std::string> no_slices(variables.size());
  const std::vector<Output> values = ops::RestoreV2(scope_, prefix_, texts_, no_slices, dtypes);
  std::vector<Operation> assignments;
  assignments.reserve(variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    assignments.push_back(ops::AssignVariableOp(scope_, variables[i].handle, values[i]));
  }
  nodes.read = values[0].operation();
  nodes.assignments = std::move(assignments);
  return nodes;
}

Feed CheckpointIo::FeedOf(const Path& prefix) const {
  return {prefix_, Tensor::Scalar(prefix.string())};
}

std::vector<Feed> CheckpointIo::FeedsOf(const Path& prefix,
                                        const std::vector<Keyed>& entries) const {
  std::vector<std::string> keys(entries.size());
  std::ranges::transform(entries, keys.begin(), &Keyed::key);
  return {FeedOf(prefix), {texts_, ListOf(keys)}};
}

}  // namespace opdock::train
