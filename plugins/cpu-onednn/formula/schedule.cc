#include "formula/schedule.h"

#include <map>
#include <numeric>
#include <set>

#include "context.h"

namespace tuned {
namespace {

using Kind = Formula::Kind;
using Place = Schedule::Place;

constexpr int64_t kLargestBlock = 1024;
// A shorter row is repeated in a register, so that blocks stay long.
constexpr int64_t kShortestRow = 128;
constexpr int64_t kShortestStream = 1 << 17;

od::DimVector ResultDims(Formula::Rule rule, od::Dims a, od::Dims b) {
  if (rule == Formula::Rule::kBroadcast) return od::BroadcastDims(a, b);
  if (rule == Formula::Rule::kToShape) {
    od::Require(std::ranges::all_of(b, [](int64_t size) { return size >= 0; }) &&
                    od::SameDims(od::BroadcastDims(a, b), b),
                "shape ", a, " cannot be broadcast to ", b);
    return b;
  }
  if (rule == Formula::Rule::kSameShape) {
    od::Require(od::SameDims(a, b), "the inputs must have the same shape, but have ", a, " and ",
                b);
  } else {
    od::Require(a.size() >= 2, "the input must have rank 2 or more, but has shape ", a);
    od::Require(b.size() == 1 && b[0] == a.back(), "bias has shape ", b, ", but there are ",
                a.back(), " channels");
  }
  return a;
}

// Whether the operand repeats as a whole: it is a scalar, or has the last axes of the result.
bool Repeats(od::Dims operand, od::Dims result) {
  while (!operand.empty() && operand.front() == 1) operand = operand.subspan(1);
  return od::SameDims(operand, result.last(operand.size()));
}

// In additions.
int64_t CostOf(Operation operation) { return operation >= Operation::kDivide ? 6 : 1; }

class StageBuilder {
 public:
  StageBuilder(const Formula& formula, const std::vector<od::DimVector>& dims,
               const std::vector<int64_t>& counts, const std::vector<bool>& in_memory,
               const std::vector<int>& last_reader)
      : values_(formula.values),
        summaries_(formula.summaries),
        dims_(dims),
        counts_(counts),
        in_memory_(in_memory),
        last_reader_(last_reader) {}

  Schedule::Stage Build(const std::vector<int>& results) && {
    stage_.row = stage_.count = counts_[results[0]];
    std::set<int64_t> part_widths;
    for (const int result : results) {
      for (const int operand : {values_[result].a, values_[result].b}) {
        const bool is_row =
            counts_[operand] >= kShortestRow && Repeats(dims_[operand], dims_[result]);
        if (is_row) stage_.row = std::min(stage_.row, counts_[operand]);
        if (values_[operand].part.count == 1) continue;
        if (counts_[operand] != stage_.count) od::Decline("a part of a tensor is broadcast");
        part_widths.insert(dims_[operand].back());
      }
    }
    if (!part_widths.empty()) {
      if (part_widths.size() > 1 || stage_.row % *part_widths.begin() != 0)
        od::Decline("the parts of tensors differ in width");
      stage_.row = *part_widths.begin();
    }
    int64_t cost = 2;
    for (const int result : results) {
      AddStep(result);
      cost += CostOf(values_[result].operation);
    }
    for (int i = 0; i < std::ssize(summaries_); ++i) {
      const int value = summaries_[i].value;
      if (summaries_[i].kind == Formula::Summary::kShape || counts_[value] != stage_.count)
        continue;
      stage_.drains.push_back({i, Read(value, value)});
      ++cost;
    }
    ChooseBlock();
    FindStreams();
    stage_.grain = CeilDiv(2 * kGrainElements, cost * stage_.block);
    return std::move(stage_);
  }

 private:
  void AddStep(int result) {
    const Formula::Value& value = values_[result];
    Schedule::Step step{
        value.operation, Read(value.a, result), Read(value.b, result), {Place::kTensor, result}};
    for (const int operand : {value.a, value.b}) {
      const auto held = registers_.find(operand);
      if (held == registers_.end() || last_reader_[operand] != result) continue;
      free_.push_back(held->second);
      registers_.erase(held);
    }
    if (!in_memory_[result]) {
      if (free_.empty()) free_.push_back(register_count_++);
      step.result = {Place::kRegister, registers_[result] = free_.back()};
      free_.pop_back();
    }
    stage_.steps.push_back(step);
  }

  Place Read(int operand, int reader) {
    if (const auto held = registers_.find(operand); held != registers_.end())
      return {Place::kRegister, held->second};
    if (values_[operand].part.count > 1) return {Place::kPart, operand};
    if (counts_[operand] == stage_.count) return {Place::kTensor, operand};
    const bool repeats = Repeats(dims_[operand], dims_[reader]);
    if (repeats && counts_[operand] == stage_.row) return {Place::kRow, operand};
    for (const Schedule::Broadcast& broadcast : stage_.broadcasts) {
      if (broadcast.value == operand && od::SameDims(broadcast.walk.result(), dims_[reader]))
        return {Place::kRegister, broadcast.target};
    }
    stage_.broadcasts.push_back({operand, register_count_,
                                 od::Broadcast<2>({dims_[reader], dims_[operand]}),
                                 repeats && counts_[operand] < kShortestRow, counts_[operand]});
    return {Place::kRegister, register_count_++};
  }

  // With few steps, the CPU's own prefetching keeps up.
  void FindStreams() {
    if (stage_.count < kShortestStream || stage_.steps.size() < 3) return;
    std::set<int> streams;
    for (const Schedule::Step& step : stage_.steps) {
      for (const Place place : {step.a, step.b, step.result}) {
        if (place.kind == Place::kTensor) streams.insert(place.index);
      }
    }
    stage_.streams.assign(streams.begin(), streams.end());
  }

  // A broadcast is invariant if every block starts where its value does.
  void ChooseBlock() {
    if (register_count_ * kMaxLanes > Schedule::kRegisterFloats) {
      od::Fail(OD_RESOURCE_EXHAUSTED,
               "these nodes broadcast in too many ways to run as one; set `fuse = false` under "
               "[optimize] in the config");
    }
    const int64_t longest =
        std::min(kLargestBlock,
                 Schedule::kRegisterFloats / std::max(register_count_, 1) / kMaxLanes * kMaxLanes);
    int64_t period = 1;
    for (const Schedule::Broadcast& broadcast : stage_.broadcasts) {
      if (broadcast.is_invariant) period = std::max(period, counts_[broadcast.value]);
    }
    const int64_t whole_vectors = std::lcm(period, kMaxLanes);
    int64_t unit = period <= longest ? period : 1;
    if (whole_vectors <= longest) unit = whole_vectors;
    stage_.block = std::min(stage_.row, longest / unit * unit);
    for (Schedule::Broadcast& broadcast : stage_.broadcasts) {
      broadcast.is_invariant &= stage_.block % counts_[broadcast.value] == 0 &&
                                stage_.row % counts_[broadcast.value] == 0;
    }
  }

  const std::vector<Formula::Value>& values_;
  const std::vector<Formula::Summary>& summaries_;
  const std::vector<od::DimVector>& dims_;
  const std::vector<int64_t>& counts_;
  const std::vector<bool>& in_memory_;
  const std::vector<int>& last_reader_;
  Schedule::Stage stage_;
  std::map<int, int> registers_;  // by value
  std::vector<int> free_;
  int register_count_ = 0;
};

// The values of which every element is wanted.
std::vector<int> WantedWhole(const Formula& formula) {
  std::vector<int> wanted = formula.Kept();
  for (const Formula::Summary& summary : formula.summaries) {
    if (summary.kind != Formula::Summary::kShape) wanted.push_back(summary.value);
  }
  return wanted;
}

// Makes each BroadcastTo a plain copy. A result is then only as large as its operands make it,
// unless it is wanted whole.
void PutOffBroadcasts(Formula& formula, std::vector<od::DimVector>& dims) {
  const std::vector<int> wanted = WantedWhole(formula);
  for (int i = 0; i < std::ssize(formula.values); ++i) {
    Formula::Value& value = formula.values[i];
    if (value.rule == Formula::Rule::kToShape) value.b = value.a;
    if (value.kind == Kind::kResult && std::ranges::count(wanted, i) == 0)
      dims[i] = od::BroadcastDims(dims[value.a], dims[value.b]);
  }
}

}  // namespace

Schedule::Schedule(Formula formula, std::vector<od::DimVector> input_dims)
    : dims(std::move(input_dims)) {
  const int size = static_cast<int>(formula.values.size());
  for (int i = 0; i < size; ++i) {
    const Formula::Value& value = formula.values[i];
    if (value.kind == Kind::kResult) dims[i] = ResultDims(value.rule, dims[value.a], dims[value.b]);
  }
  for (const Formula::Summary& summary : formula.summaries)
    summaries.emplace_back(summary, dims[summary.value]);
  PutOffBroadcasts(formula, dims);

  const std::vector<int> kept = formula.Kept();
  std::vector<int64_t> counts(size, 1);
  std::vector<int> last_reader(size, -1);
  std::vector<bool> in_memory(size);
  std::map<int64_t, std::vector<int>> by_count;
  for (int i = 0; i < size; ++i) {
    const Formula::Value& value = formula.values[i];
    for (const int64_t length : dims[i]) {
      od::Require(!__builtin_mul_overflow(counts[i], length, &counts[i]), "shape ",
                  od::Dims(dims[i]), " has too many elements");
    }
    if (value.kind != Kind::kResult || counts[i] == 0) continue;
    by_count[counts[i]].push_back(i);
    for (const int operand : {value.a, value.b}) {
      last_reader[operand] = i;
      if (counts[operand] != counts[i]) in_memory[operand] = true;
    }
  }
  for (int i = 0; i < size; ++i) {
    if (in_memory[i] && formula.values[i].kind == Kind::kResult && std::ranges::count(kept, i) == 0)
      passed_on.push_back(i);
  }
  for (const int output : formula.outputs) {
    uint64_t inputs = 0;
    for (int i = 0; i < size; ++i) {
      const Formula::Value& value = formula.values[i];
      const bool is_spent =
          !in_memory[i] && last_reader[i] <= output && counts[i] == counts[output];
      if (value.kind == Kind::kInput && value.input >= 0 && value.input < 64 && is_spent)
        inputs |= od::Reuse(value.input);
    }
    for (const Formula::Value& value : formula.values) {
      if (value.part.count > 1 && value.input < 64) inputs &= ~od::Reuse(value.input);
    }
    reusable.push_back(inputs);
  }
  for (const int value : kept) in_memory[value] = true;
  for (const int value : WantedWhole(formula)) last_reader[value] = size;
  for (const auto& [count, results] : by_count) {
    Stage& stage = stages.emplace_back(
        StageBuilder(formula, dims, counts, in_memory, last_reader).Build(results));
    for (const Drain& drain : stage.drains)
      stage.grain = std::max(stage.grain, CeilDiv(summaries[drain.summary].grain(), stage.block));
  }
}

}  // namespace tuned
