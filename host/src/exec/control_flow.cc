// The steps that the host runs itself: passing tensors on, branches and loops.

#include <utility>

#include "base/errors.h"
#include "base/limits.h"
#include "exec/session_state.h"
#include "ir/for_loop.h"

namespace opdock::internal {
namespace {

// A scalar is true unless it is zero or the empty string. Any other tensor is true unless empty.
bool IsTrue(RunContext& run, const Tensor& value) {
  if (value.rank() > 0) return value.size() > 0;
  if (DeviceOf(value) != nullptr) return IsTrue(run, CopyTo(value, nullptr, run.turns, nullptr));
  switch (value.dtype()) {
    case DType::kString: return !value.scalar<String>().view().empty();
    case DType::kFloat32: return value.scalar<float>() != 0;
    case DType::kFloat64: return value.scalar<double>() != 0;
    case DType::kFloat16: return value.scalar<Half>() != 0;
    case DType::kBFloat16: return value.scalar<BFloat16>() != 0;
    default:
      return std::ranges::any_of(value.bytes(), [](std::byte b) { return b != std::byte{0}; });
  }
}

template <class T>
T ScalarOf(RunContext& run, const Tensor& value, std::string_view what) {
  if (value.rank() != 0) {
    Fail(Code::kInvalidArgument, "{} must be a scalar, but has shape {}", what,
         value.shape().ToString());
  }
  if (DeviceOf(value) != nullptr) return CopyTo(value, nullptr, run.turns, nullptr).scalar<T>();
  return value.scalar<T>();
}

// A Case with an index out of range takes its last branch.
size_t ChooseBranch(RunContext& run, const Node& node, const Tensor& selector, size_t count) {
  if (node.role() == Role::kIf) return IsTrue(run, selector) ? 1 : 0;
  return std::min<size_t>(ScalarOf<int32_t>(run, selector, "branch_index"), count - 1);
}

// The indices of a For.
class Range {
 public:
  Range(RunContext& run, const Tensor& start, const Tensor& limit, const Tensor& delta)
      : next_(ScalarOf<int32_t>(run, start, "start")),
        limit_(ScalarOf<int32_t>(run, limit, "limit")),
        delta_(ScalarOf<int32_t>(run, delta, "delta")) {
    Require(next_ == limit_ || !is_empty(), "steps of {} do not lead from {} to {}", delta_, next_,
            limit_);
  }

  bool is_empty() const {
    return !(delta_ > 0 && next_ < limit_) && !(delta_ < 0 && next_ > limit_);
  }
  int32_t Take() { return static_cast<int32_t>(std::exchange(next_, next_ + delta_)); }

 private:
  int64_t next_;
  int64_t limit_;
  int64_t delta_;
};

// Counts a function call towards the limit on their nesting.
class Nesting {
 public:
  explicit Nesting(RunContext& run) : run_(run) {
    Require(run.depth < kDeepestCall, "calls nest deeper than the limit of {}", kDeepestCall);
    ++run.depth;
  }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() { --run_.depth; }

 private:
  RunContext& run_;
};

}  // namespace

Tensor Frame::TakeInput(const Step& step, size_t index) {
  Tensor& input = slots_[step.inputs[index]];
  if (step.IsLastRead(index)) return std::move(input);
  return input;
}

void Frame::RunStructure(RunContext& run, const Step& step, StepState& state) {
  Tensor* outputs = slots_.data() + step.first_output;
  switch (step.kind) {
    case Kind::kForward:
    case Kind::kEnter:
    case Kind::kExit:
    case Kind::kNextIteration: outputs[0] = TakeInput(step, 0); break;
    case Kind::kSwitch: {
      const bool taken = ScalarOf<bool>(run, slots_[step.inputs[1]], "the predicate");
      outputs[taken ? 1 : 0] = TakeInput(step, 0);
      break;
    }
    case Kind::kMerge: {
      int32_t live = 0;
      assert(!IsDead(step));  // so some input is live
      while (!slots_[step.inputs[live]]) ++live;
      outputs[0] = TakeInput(step, live);
      if (step.output_is_read[1]) outputs[1] = Tensor::Scalar(live);
      break;
    }
    case Kind::kChoose: {
      const Tensor& selector = slots_[step.inputs[0]];
      outputs[ChooseBranch(run, *step.node, selector, step.outputs.size())] = selector;
      break;
    }
    case Kind::kBranch: RunBranch(run, step, state); break;
    case Kind::kWhile: RunWhile(run, step, state); break;
    default: break;
  }
}

// Planned at its first use, which lets a function call itself from a branch.
Executable& Frame::Callee(RunContext& run, const Step& step, StepState& state, size_t index) {
  if (state.callees[index] == nullptr) state.callees[index] = &run.plans.Callee(*step.node, index);
  return *state.callees[index];
}

void Frame::RunBranch(RunContext& run, const Step& step, StepState& state) {
  if (state.callees.empty()) state.callees.resize(CalleesOf(*step.node).size());
  const size_t branch = ChooseBranch(run, *step.node, slots_[step.inputs[0]], state.callees.size());
  const Nesting nesting(run);
  const Executable::Lease callee(Callee(run, step, state, branch));
  for (size_t i = 1; i < step.inputs.size(); ++i) callee->feed(i - 1) = TakeInput(step, i);
  callee->Run(run);
  for (size_t i = 0; i < step.outputs.size(); ++i)
    slots_[step.first_output + i] = callee->result(i);
}

void Frame::RunWhile(RunContext& run, const Step& step, StepState& state) {
  state.callees.resize(2);
  std::optional<Range> range;
  if (IsFor(*step.node)) {
    range.emplace(run, slots_[step.inputs[0]], slots_[step.inputs[1]], slots_[step.inputs[2]]);
  }
  // The loop's variables live in its output slots.
  const std::span variables(slots_.data() + step.first_output, step.outputs.size());
  const size_t first = step.inputs.size() - variables.size();
  for (size_t i = 0; i < variables.size(); ++i) variables[i] = TakeInput(step, first + i);
  const Nesting nesting(run);
  const auto iterate = [&](const Executable::Lease& body, size_t first_feed) {
    for (size_t i = 0; i < variables.size(); ++i)
      body->feed(first_feed + i) = std::move(variables[i]);
    body->Run(run);
    for (size_t i = 0; i < variables.size(); ++i) variables[i] = body->result(i);
    body->Reset();
  };

  if (range) {
    const Executable::Lease body(Callee(run, step, state, 0));
    while (!range->is_empty()) {
      run.CheckAlive();
      body->feed(0) = Tensor::Scalar(range->Take());
      iterate(body, 1);
    }
    return;
  }

  const Executable::Lease condition(Callee(run, step, state, 0));
  const auto goes_on = [&] {
    run.CheckAlive();
    for (size_t i = 0; i < variables.size(); ++i) condition->feed(i) = variables[i];
    condition->Run(run);
    const bool result = IsTrue(run, condition->result(0));
    condition->Reset();
    return result;
  };
  if (!goes_on()) return;
  const Executable::Lease body(Callee(run, step, state, 1));
  do {
    iterate(body, 0);
  } while (goes_on());
}

}  // namespace opdock::internal
