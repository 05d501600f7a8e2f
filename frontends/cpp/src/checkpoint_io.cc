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

std::vector<Operation> Assign(const Scope& scope, const std::vector<Variable>& variables,
                              const std::vector<Output>& values) {
  std::vector<Operation> assignments(variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    assignments[i] = ops::AssignVariableOp(scope, variables[i].handle, values[i]);
  }
  return assignments;
}

}  // namespace

CheckpointIo::CheckpointIo(const Scope& scope)
    : scope_(scope),
      prefix_(ops::Placeholder(scope, DType::kString, {.shape = {}})),
      texts_(ops::Placeholder(scope, DType::kString, {.shape = {-1}})) {}

std::map<std::string, Shape> CheckpointIo::List(Session& session, const Path& prefix) {
  const Operation list =
      Once(list_, [&] { return scope_.NewOperation("ListCheckpoint").Input(prefix_).Finish(); });
  const std::vector<Tensor> listed =
      session.Run({FeedOf(prefix)}, {list.output(0), list.output(2)});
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
  const Output verify = Once(
      verify_, [&] { return scope_.NewOperation("VerifyCheckpoint").Input(prefix_).Finish(); });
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
  const Operation save = Once(NodesFor(variables).save, [&] {
    const std::vector<std::string> no_slices(entries.size());
    return ops::SaveV2(scope_, prefix_, texts_, no_slices, variables);
  });
  session.Run(FeedsOf(prefix, entries), {}, {save});
}

void CheckpointIo::Check(Session& session, const Path& prefix, const std::vector<Keyed>& entries) {
  if (entries.empty()) return;
  session.Run(FeedsOf(prefix, entries), {}, {StoredValues(VariablesOf(entries))[0].operation()});
}

void CheckpointIo::Restore(Session& session, const Path& prefix,
                           const std::vector<Keyed>& entries) {
  if (entries.empty()) return;
  const std::vector<Variable> variables = VariablesOf(entries);
  const std::vector<Output> stored = StoredValues(variables);
  const std::vector<Operation> assignments =
      Once(NodesFor(variables).restore, [&] { return Assign(scope_, variables, stored); });
  session.Run(FeedsOf(prefix, entries), {}, assignments);
}

void CheckpointIo::InitializeEmpty(Session& session, const std::vector<Variable>& variables) {
  if (variables.empty()) return;
  const std::vector<Output> questions = Once(NodesFor(variables).are_initialized, [&] {
    std::vector<Output> flags(variables.size());
    for (size_t i = 0; i < flags.size(); ++i)
      flags[i] = ops::VarIsInitializedOp(scope_, variables[i].handle);
    return flags;
  });
  const std::vector<Tensor> answers = session.Run({}, questions);
  std::vector<Operation> initializers;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (!answers[i].scalar<bool>()) initializers.push_back(variables[i].initializer);
  }
  session.Run({}, {}, initializers);
}

void CheckpointIo::Merge(Session& session, const std::vector<std::string>& parts,
                         const Path& prefix) {
  const Operation merge =
      Once(merge_, [&] { return ops::MergeV2Checkpoints(scope_, texts_, prefix_); });
  session.Run({FeedOf(prefix), {texts_, ListOf(parts)}}, {}, {merge});
}

void CheckpointIo::Broadcast(Session& session, const Ranks& ranks,
                             const std::vector<Variable>& variables) {
  const std::vector<Operation> assignments = Once(NodesFor(variables).broadcast, [&] {
    return Assign(scope_, variables, ranks.FromFirst(scope_, {variables.begin(), variables.end()}));
  });
  session.Run({}, {}, assignments);
}

CheckpointIo::Nodes& CheckpointIo::NodesFor(const std::vector<Variable>& variables) {
  std::vector<std::string> names(variables.size());
  std::ranges::transform(variables, names.begin(), &Variable::name);
  const std::lock_guard lock(mutex_);
  return nodes_[names];
}

std::vector<Output> CheckpointIo::StoredValues(const std::vector<Variable>& variables) {
  return Once(NodesFor(variables).stored, [&] {
    std::vector<DType> dtypes(variables.size());
    std::ranges::transform(variables, dtypes.begin(), &Variable::dtype);
    const std::vector<std::string> no_slices(variables.size());
    return ops::RestoreV2(scope_, prefix_, texts_, no_slices, dtypes);
  });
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
