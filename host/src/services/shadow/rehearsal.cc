// The active side runs first, and every result of every kernel is kept by name. The candidate then
// runs from the same state. Each of its results is compared with the one kept, and replaced by it.
// So every node gets the same inputs on both sides, and a difference belongs to the node that shows
// it.

#include "services/shadow/rehearsal.h"

#include <limits>

#include "base/errors.h"
#include "exec/session_state.h"
#include "services/shadow/case.h"
#include "services/shadow/difference.h"
#include "services/shadow/shadow.h"
#include "services/shadow/tally.h"

namespace opdock::internal {
namespace {

// A candidate that loops for ever must not hold up the session's close for ever.
constexpr std::chrono::minutes kLongestRehearsal{5};

Record* VariableIn(const Tensor& input) {
  Record* record = RecordIn(input);
  if (record == nullptr || !record->is_scratch || record->value() == nullptr) return nullptr;
  return record;
}

bool IsRandomStream(const Record& record) { return !record.is_variable && record.tensors.empty(); }

bool Writes(const Step& step) {
  const auto writes = [](const Node* node) { return node->op->Has(OD_OP_WRITES); };
  if (step.fusion == nullptr) return writes(step.node);
  return std::ranges::any_of(step.fusion->parts, writes, &Fusion::Part::node);
}

std::string OutputName(const Step& step, size_t index) {
  if (step.fusion == nullptr) return fmt::format("output {} of '{}'", index, step.name);
  const Port origin = step.fusion->outputs[index];
  return fmt::format("output {} of '{}'", origin.index, step.fusion->parts[origin.item].name);
}

// Shows each result of each kernel to `See`: its outputs, and the variables that it wrote.
class Side : public Probe {
 public:
  bool Before(RunContext& run, const Step& step, std::span<Tensor> slots) override {
    Require(!step.node->op->Has(OD_OP_WAITS | OD_OP_EXTERNAL),
            "it needs other runs or processes, so its run cannot be compared");
    step_ = &step;
    inputs_.clear();
    written_.clear();
    bool takes_handles = false;
    for (const int slot : step.inputs) {
      takes_handles |= slots[slot].dtype() == DType::kResource;
      Record* variable = VariableIn(slots[slot]);
      inputs_.push_back(
          {variable != nullptr ? *variable->value() : slots[slot], variable != nullptr});
      if (variable == nullptr || !Writes(step)) continue;
      // The copy that the snapshot forces is no part of the kernel's time.
      *variable->value() =
          Duplicate(CopyTo(*variable->value(), step.residence.device, run.turns, nullptr),
                    run.turns, nullptr);
      written_.push_back(variable);
    }
    // All that such a node does is outside the session, as when it saves or prints.
    return !step.node->op->Has(OD_OP_STATEFUL) || !step.outputs.empty() || takes_handles;
  }

  void After(RunContext& run, const Step& step, std::span<Tensor> slots,
             std::chrono::nanoseconds duration) override {
    tally.Add(step, duration);
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      Tensor& output = slots[step.first_output + i];
      if (!output || output.dtype() == DType::kResource || output.dtype() == DType::kVariant)
        continue;
      See(run, OutputName(step, i), output);
    }
    for (Record* variable : written_) {
      if (variable->value() != nullptr)
        See(run, fmt::format("variable '{}'", variable->name), *variable->value());
    }
    step_ = nullptr;
  }

  Tally tally;

 protected:
  ~Side() = default;
  virtual void See(RunContext& run, const std::string& name, Tensor& result) = 0;

  const Step* step_ = nullptr;  // while its kernel runs
  std::vector<CaseInput> inputs_;

 private:
  std::vector<Record*> written_;
};

struct Result {
  Tensor value;
  const Plugin* plugin;
};
// A name has several results in a loop.
using Results = std::unordered_map<std::string, std::deque<Result>>;

class ActiveSide final : public Side {
 public:
  Results results;

 private:
  void See(RunContext& run, const std::string& name, Tensor& result) override {
    results[name].push_back({CopyTo(result, nullptr, run.turns, nullptr), step_->kernel->plugin});
  }
};

class CandidateSide final : public Side {
 public:
  CandidateSide(Results expected, double tolerance, const Library& library)
      : expected_(std::move(expected)), tolerance_(tolerance), library_(library) {}

  void Diverge(const Difference& difference, DeviceTurns& turns) {
    if (divergence) return;
    divergence = {.difference = difference.size, .detail = difference.detail};
    if (step_ == nullptr) return;
    divergence->node = step_->name;
    divergence->op = step_->kernel->op;
    divergence->plugin = step_->kernel->plugin->name();
    for (CaseInput& input : inputs_) input.value = CopyTo(input.value, nullptr, turns, nullptr);
    WriteCase(library_, *step_, inputs_, *divergence);
  }

  std::optional<Divergence> divergence;

 private:
  void See(RunContext& run, const std::string& name, Tensor& result) override {
    std::deque<Result>& queue = expected_[name];
    if (queue.empty()) return;  // the active side fused it away
    const Result expected = std::move(queue.front());
    queue.pop_front();
    Difference difference = Measure(expected.value, CopyTo(result, nullptr, run.turns, nullptr));
    // One build may differ from itself, as when it reads the clock.
    if (expected.plugin != step_->kernel->plugin || step_->fusion != nullptr ||
        !step_->node->op->Has(OD_OP_STATEFUL)) {
      tally.Add(*step_, difference.size);
      difference.detail = name + " " + difference.detail;
      if (difference.size > tolerance_) Diverge(difference, run.turns);
    }
    result = expected.value;
  }

  Results expected_;
  const double tolerance_;
  const Library& library_;
};

}  // namespace

Sample::Sample(const RecordTable& live, const RunArguments& run)
    : feeds(run.feeds.begin(), run.feeds.end()),
      fetches(run.fetches.begin(), run.fetches.end()),
      targets(run.targets.begin(), run.targets.end()) {
  records.CopyFrom(live);
  for (Feed& feed : feeds) {
    // The program may write to such a tensor as soon as its run is over.
    if (!feed.value || !TensorAccess::BufferOf(feed.value)->is_exposed) continue;
    feed.value = TensorAccess::Clone(*TensorAccess::Raw(feed.value));
  }
}

Rehearsal::Rehearsal(SessionState& session, std::shared_ptr<const Generation> active,
                     std::shared_ptr<const Generation> candidate, double tolerance)
    : session_(session),
      active_(session, std::move(active), /*rehearses=*/true),
      candidate_(session, std::move(candidate), /*rehearses=*/true),
      tolerance_(tolerance) {}

Comparison Rehearsal::Compare(Sample& sample) {
  const auto executable = active_.FindOrPlan(sample.arguments());
  // A kernel's first call builds its caches, which would spoil the times.
  if (warmed_.insert(executable.get()).second) CompareOnce(sample);
  return CompareOnce(sample);
}

void Rehearsal::Run(PlanSet& plans, Sample& sample, RecordTable& records, Probe& probe) {
  const std::atomic<bool> never = false;
  records.CopyFrom(sample.records);
  RunContext run{.session = session_,
                 .plans = plans,
                 .records = records,
                 .closing = never,
                 .deadline = RunContext::Clock::now() + kLongestRehearsal,
                 .probe = &probe};
  SessionState::Execute(run, *plans.FindOrPlan(sample.arguments()), sample.feeds);
}

Comparison Rehearsal::CompareOnce(Sample& sample) {
  ActiveSide active;
  {
    RecordTable records(/*is_scratch=*/true);
    Run(active_, sample, records, active);
    // The candidate must draw the same numbers, so it gets the seeds that this side picked.
    sample.records.CopyFrom(records, IsRandomStream);
  }
  CandidateSide candidate(std::move(active.results), tolerance_, session_.graph().library);
  try {
    RecordTable records(/*is_scratch=*/true);
    Run(candidate_, sample, records, candidate);
  } catch (const Error& error) {
    DeviceTurns turns;
    candidate.Diverge({std::numeric_limits<double>::infinity(), error.what()}, turns);
  }
  Comparison comparison{.runs = 1, .divergence = std::move(candidate.divergence)};
  Accumulate(comparison, {.ops = Tally::Pair(active.tally, candidate.tally)});
  return comparison;
}

}  // namespace opdock::internal
