// Each result of the candidate is compared with the one that the active builds gave, and is then
// replaced by it. So every node gets the same inputs on both sides, and a difference belongs to the
// node that shows it.
//
// In a trial, such a difference only makes a *suspect*. The reference then runs, with the same
// results replaced, and clears the suspects that agree with it.

#include "services/replay/judge.h"

#include <opdock/difference.h>

#include <limits>
#include <unordered_set>

#include "base/errors.h"
#include "services/replay/side.h"

namespace opdock::internal {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

bool IsFresh(const Setup& setup, const std::string& plugin) {
  return std::ranges::count(setup.fresh, plugin) > 0;
}

// What a kernel's memory holds now, whatever copies of it were made before.
Tensor SnapshotOf(Tensor tensor, DeviceTurns& turns) {
  if (!tensor || HasPointees(tensor.dtype())) return {};
  if (DeviceOf(tensor) == nullptr) return TensorAccess::Clone(*TensorAccess::Raw(tensor));
  DownloadAll({&tensor, 1}, turns);
  return tensor;
}

struct Suspect {
  const Step* step = nullptr;  // null if the run failed outside a kernel
  std::vector<CaseInput> inputs;
  Difference difference;
  // The result that differs. There is none for a fault that no reference can excuse.
  std::string name;
  size_t occurrence = 0;
  Tensor value;
};

Divergence Describe(const Suspect& suspect, const Library* library_for_case) {
  Divergence divergence{.difference = suspect.difference.size, .detail = suspect.difference.detail};
  if (suspect.step == nullptr) return divergence;
  divergence.node = suspect.step->name;
  divergence.op = suspect.step->kernel->op;
  divergence.plugin = suspect.step->kernel->plugin->name();
  // Reports name the node themselves, and a kernel's error has done so already.
  const std::string label = Label(divergence.node, divergence.op) + ": ";
  if (divergence.detail.starts_with(label)) divergence.detail.erase(0, label.size());
  if (library_for_case == nullptr) return divergence;
  std::vector<CaseInput> inputs = suspect.inputs;
  DeviceTurns turns;
  for (CaseInput& input : inputs) input.value = CopyTo(input.value, nullptr, turns, nullptr);
  WriteCase(*library_for_case, *suspect.step, inputs, divergence);
  return divergence;
}

class CandidateSide final : public Side {
 public:
  CandidateSide(const Setup& setup, const Replay& replay, Channel& channel)
      : setup_(setup), replay_(replay), channel_(channel) {}

  bool Before(RunContext& run, const Step& step, std::span<Tensor> slots) override {
    if (!Side::Before(run, step, slots)) return false;
    originals_.clear();
    if (!IsFresh(setup_, step.kernel->plugin->name())) return true;
    TallyOf(step).is_fresh = true;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      originals_.push_back({SnapshotOf(inputs_[i].value, run.turns), AsKernelSees(run, i)});
    }
    Announce(run);
    return true;
  }

  void After(RunContext& run, const Step& step, std::span<Tensor> slots,
             std::chrono::nanoseconds duration) override {
    // This side holds the inputs too, so the host gave none of them to the kernel for reuse.
    for (size_t i = 0; i < originals_.size(); ++i) {
      const auto& [before, seen] = originals_[i];
      if (!before || std::ranges::equal(before.bytes(), SnapshotOf(seen, run.turns).bytes()))
        continue;
      inputs_[i].value = before;
      AddFault(fmt::format("it writes over its input {}", i));
    }
    Side::After(run, step, slots, duration);
  }

  void AddFault(std::string detail) {
    suspects.push_back({step_, inputs_, {kInfinite, std::move(detail)}});
  }

  std::vector<Suspect> suspects;
  std::unordered_map<std::string, size_t> occurrences;  // of each result so far

 private:
  struct Original {
    Tensor snapshot;
    Tensor seen;
  };

  // A copy on a device stays attached to its source, so the kernel will get this very one.
  Tensor AsKernelSees(RunContext& run, size_t input) const {
    const Residence& residence = step_->residence;
    if (residence.device == nullptr || residence.inputs[input] != Memory::kDevice)
      return inputs_[input].value;
    return CopyTo(inputs_[input].value, residence.device, run.turns, nullptr);
  }

  void Announce(RunContext& run) const {
    Suspect here{step_};
    const bool is_case = step_->name == replay_.case_of;
    for (size_t i = 0; is_case && i < inputs_.size(); ++i) {
      here.inputs.push_back(
          {CopyTo(inputs_[i].value, nullptr, run.turns, nullptr), inputs_[i].is_variable});
    }
    const Library* library = is_case ? &run.session.graph().library : nullptr;
    Send(channel_, Reply{.is_final = false, .comparison = {.divergence = Describe(here, library)}});
  }

  // One build may differ from itself, as when it reads the clock.
  bool IsComparable(const Result& expected) const {
    const std::string& plugin = step_->kernel->plugin->name();
    return expected.plugin != plugin || IsFresh(setup_, plugin) || step_->fusion != nullptr ||
           !step_->node->op->Has(OD_OP_STATEFUL);
  }

  void See(RunContext& run, const std::string& name, Tensor& result) override {
    const size_t occurrence = occurrences[name]++;
    const auto found = replay_.expected.find(name);
    // The active side may have fused it away.
    if (found == replay_.expected.end() || occurrence >= found->second.size()) return;
    const Result& expected = found->second[occurrence];
    if (IsComparable(expected)) {
      const Tensor value = CopyTo(result, nullptr, run.turns, nullptr);
      Difference difference = MeasureDifference(expected.value, value);
      KernelTally& tally = TallyOf(*step_);
      tally.difference = std::max(tally.difference, difference.size);
      if (difference.size > setup_.tolerance && (suspects.empty() || setup_.consults_reference)) {
        difference.detail = name + " " + difference.detail;
        suspects.push_back({step_, inputs_, std::move(difference), name, occurrence, value});
      }
    }
    result = expected.value;
  }

  const Setup& setup_;
  const Replay& replay_;
  Channel& channel_;
  std::vector<Original> originals_;  // of the inputs of a fresh kernel
};

class ReferenceSide final : public Side {
 public:
  ReferenceSide(const Results& expected, const CandidateSide& candidate)
      : expected_(expected), candidate_(candidate) {
    for (const Suspect& suspect : candidate.suspects) wanted_.insert(suspect.name);
  }

  // Null if it has none.
  const Result* Find(const Suspect& suspect) const {
    const auto found = results_.find(suspect.name);
    if (found == results_.end() || suspect.occurrence >= found->second.size()) return nullptr;
    return &found->second[suspect.occurrence];
  }

 private:
  void See(RunContext& run, const std::string& name, Tensor& result) override {
    if (wanted_.contains(name)) {
      results_[name].push_back(
          {CopyTo(result, nullptr, run.turns, nullptr), step_->kernel->plugin->name()});
    }
    // What the candidate fuses away was not replaced there, so it is not here.
    const auto found = expected_.find(name);
    if (found == expected_.end() || !candidate_.occurrences.contains(name)) return;
    const size_t occurrence = occurrences_[name]++;
    if (occurrence < found->second.size()) result = found->second[occurrence].value;
  }

  const Results& expected_;
  const CandidateSide& candidate_;
  std::unordered_set<std::string> wanted_;
  std::unordered_map<std::string, size_t> occurrences_;
  Results results_;
};

// Why the suspect's difference is no fault. Empty if it is one.
std::string ExcuseFor(const Suspect& suspect, const Result* reference, const Setup& setup) {
  if (reference == nullptr) return "";
  if (IsFresh(setup, reference->plugin)) return "there is no reference for it";
  if (MeasureDifference(reference->value, suspect.value).size > setup.tolerance) return "";
  return fmt::format("it now agrees with {}", reference->plugin);
}

}  // namespace

Judge::Judge(const Setup& setup, SessionState& session, std::shared_ptr<const Generation> candidate,
             std::shared_ptr<const Generation> reference, Channel& channel)
    : setup_(setup),
      session_(session),
      channel_(channel),
      candidate_(session, std::move(candidate), /*rehearses=*/true) {
  if (reference != nullptr) reference_.emplace(session, std::move(reference), /*rehearses=*/true);
}

Reply Judge::Compare(const Replay& replay) {
  const auto operation = [&](const std::string& name) {
    const MutexLock lock(session_.graph().library.mutex);
    const Node* node = session_.graph().nodes.Find(name);
    Require(node != nullptr, "the graph has no node '{}'", name);
    return Operation(node);
  };
  std::vector<Feed> feeds;
  std::vector<Output> fetches;
  std::vector<Operation> targets;
  feeds.reserve(replay.feeds.size());
  fetches.reserve(replay.fetches.size());
  for (const auto& [port, value, paths] : replay.feeds)
    feeds.push_back({{operation(port.node), port.index}, value, paths});
  for (const Replay::Port& port : replay.fetches)
    fetches.emplace_back(operation(port.node), port.index);
  std::ranges::transform(replay.targets, std::back_inserter(targets), operation);
  const RunArguments arguments{feeds, fetches, targets};

  // A kernel's first call builds its caches, which would spoil the times. It may also go wrong in
  // ways of its own, and spoil the inputs.
  if (warmed_.insert(candidate_.FindOrPlan(arguments).get()).second) {
    Reply cold = CompareOnce(replay, arguments);
    if (cold.comparison.divergence) return cold;
  }
  return CompareOnce(replay, arguments);
}

Reply Judge::CompareOnce(const Replay& replay, const RunArguments& arguments) {
  const auto run = [&](Side& side, PlanSet& plans) {
    RecordTable records(/*is_scratch=*/true);
    records.CopyFrom(*replay.records);
    side.Run(session_, plans, arguments, records);
  };
  CandidateSide candidate(setup_, replay, channel_);
  try {
    run(candidate, candidate_);
  } catch (const Error& error) {
    candidate.AddFault(error.what());
  }
  ReferenceSide reference(replay.expected, candidate);
  if (reference_ && !candidate.suspects.empty()) {
    FreeStatus(Guard([&] { run(reference, *reference_); }));  // what it did not reach stays suspect
  }

  Reply reply{.comparison = {.runs = 1}};
  Accumulate(reply.comparison, {.ops = PairTallies(replay.active_kernels, candidate.tallies())});
  std::set<std::string> excused_ops;
  for (const Suspect& suspect : candidate.suspects) {
    const std::string excuse = ExcuseFor(suspect, reference.Find(suspect), setup_);
    if (excuse.empty()) {
      reply.comparison.divergence =
          Describe(suspect, setup_.wants_cases ? &session_.graph().library : nullptr);
      break;
    }
    if (!excused_ops.insert(suspect.step->kernel->op).second) continue;
    reply.accepted.push_back(fmt::format(
        "{} changes, and {}", Label(suspect.step->name, suspect.step->kernel->op), excuse));
  }
  return reply;
}

}  // namespace opdock::internal
