#include "partial_run.h"

#include <utility>

#include "status.h"

namespace opdock::tf {
namespace {

// Variables and constants are looked up anew, and so is a Switch, one of whose outputs is dead.
bool IsRepeatable(Operation node) {
  return node.op() == "Const" || node.op() == "Switch" ||
         (node.input_count() == 0 && node.output_count() == 1 && node.output(0).is_ref());
}

bool HasEffect(Operation node) {
  return node.is_stateful() || std::ranges::any_of(node.signature().inputs, &ArgSpec::is_ref);
}

}  // namespace

PartialRun::PartialRun(Session& session, const std::vector<Output>& feeds,
                       const std::vector<Output>& fetches, std::vector<Operation> targets)
    : feeds_(feeds.begin(), feeds.end()),
      unfed_(feeds_),
      unfetched_(fetches.begin(), fetches.end()),
      targets_(std::move(targets)) {
  Require(!fetches.empty() || !targets_.empty(), "a partial run needs a fetch or a target");
  session.Explain(feeds, fetches, targets_);  // throws for a node that is not of its graph
}

PartialRun::Needs PartialRun::Trace(const Values& values, std::vector<Output> fetches,
                                    std::vector<Operation> targets) const {
  Needs needs;
  while (!fetches.empty() || !targets.empty()) {
    for (const Output output : std::exchange(fetches, {})) {
      if (values.contains(output)) {
        needs.known.insert(output);
      } else if (unfed_.contains(output)) {
        needs.unfed = output;
      } else {
        targets.push_back(output.operation());
      }
    }
    for (const Operation node : std::exchange(targets, {})) {
      if (!needs.nodes.insert(node).second) continue;
      std::ranges::copy(node.inputs(), std::back_inserter(fetches));
      std::ranges::copy(node.control_inputs(), std::back_inserter(targets));
    }
  }
  return needs;
}

std::vector<Tensor> PartialRun::Continue(Session& session, const std::vector<Feed>& feeds,
                                         const std::vector<Output>& fetches,
                                         const std::vector<Operation>& targets) {
  const std::lock_guard lock(mutex_);
  Values values = values_;
  for (const Feed& feed : feeds) {
    Require(unfed_.contains(feed.output) && values.emplace(feed.output, feed.value).second,
            "'{}' was already fed, or is no feed of this partial run", feed.output.name());
  }
  for (const Output fetch : fetches) {
    Require(unfetched_.contains(fetch),
            "'{}' was already fetched, or is no fetch of this partial run", fetch.name());
  }
  for (const Operation target : targets) {
    Require(std::ranges::count(targets_, target) > 0, "'{}' is no target of this partial run",
            target.name());
  }

  std::vector<Operation> due;
  std::vector<Operation> later_targets;
  for (const Operation target : targets_) {
    if (done_.contains(target)) continue;
    const bool is_due =
        std::ranges::count(targets, target) > 0 || !Trace(values, {}, {target}).unfed;
    (is_due ? due : later_targets).push_back(target);
  }
  const Needs now = Trace(values, fetches, due);
  if (now.unfed) Fail(Code::kInvalidArgument, "'{}' must be fed first", now.unfed.name());
  for (const Operation node : now.nodes) {
    if (!done_.contains(node) || IsRepeatable(node) || !HasEffect(node)) continue;
    Fail(Code::kUnimplemented,
         "node '{}' ran in an earlier call, and a control edge would run it again; ask for both "
         "of its dependents in one call",
         node.name());
  }

  Outputs kept;
  const auto keep = [&](Output output) {
    const Operation node = output.operation();
    if (now.nodes.contains(node) && !IsRepeatable(node) && !unfed_.contains(output))
      kept.insert(output);
  };
  std::ranges::for_each(unfetched_, keep);
  for (const Operation node :
       Trace(values, {unfetched_.begin(), unfetched_.end()}, later_targets).nodes) {
    if (!now.nodes.contains(node)) std::ranges::for_each(node.inputs(), keep);
  }

  std::vector<Feed> known;
  for (const Output output : now.known) {
    // What an earlier call computed did not come from the caller.
    const bool is_fed = feeds_.contains(output);
    known.push_back({output, values.at(output), is_fed ? PathUse::kReadAndSave : PathUse::kNone});
  }
  std::vector<Output> wanted = fetches;
  wanted.insert(wanted.end(), kept.begin(), kept.end());
  std::vector<Tensor> results;
  if (!wanted.empty() || !due.empty()) results = session.Run(known, wanted, due);

  for (size_t i = fetches.size(); i < wanted.size(); ++i) values.emplace(wanted[i], results[i]);
  values_ = std::move(values);
  done_.insert(now.nodes.begin(), now.nodes.end());
  for (const Feed& feed : feeds) unfed_.erase(feed.output);
  for (const Output fetch : fetches) unfetched_.erase(fetch);
  results.resize(fetches.size());
  return results;
}

}  // namespace opdock::tf
