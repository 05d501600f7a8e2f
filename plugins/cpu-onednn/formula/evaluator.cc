#include "formula/evaluator.h"

#include "narrow/widening.h"

namespace tuned {
namespace {

using Kind = Formula::Kind;
using Place = Schedule::Place;

constexpr int64_t kLine = 16;  // the floats of a cache line

void Fill(const ElementwiseRoutines& routines, const Schedule::Broadcast& broadcast,
          const float* source, int64_t begin, int64_t length, float* target) {
  const bool is_contiguous = broadcast.walk.row_stride(1) != 0;
  const int64_t width = broadcast.walk.dims().back();
  // One value for each row, as in a layer norm.
  if (!is_contiguous && broadcast.walk.dims().size() == 2 && begin % width == 0 &&
      length % width == 0) {
    return routines.stretch(source + begin / width, width, target, length / width);
  }
  broadcast.walk.ForEachRow(
      begin, begin + length, [&](int64_t at, const auto& offsets, int64_t count) {
        routines.repeat(source + offsets[1], is_contiguous ? count : 1, target + at - begin, count);
      });
}

// Those of a value that comes from one of the kernel's inputs.
od::DimVector DimsOf(const od::Call& call, const Formula::Value& value) {
  if (value.kind == Kind::kVariable) return call.Handle(value.input).Read().dims();
  const od::Tensor input = call.input(value.input);
  if (value.kind == Kind::kInput) return input.dims();
  input.RequireRank(1, "shape");
  return input.Indices();
}

}  // namespace

Evaluator::Evaluator(Formula formula, const Context& context)
    : formula_(std::move(formula)), context_(&context) {
  for (int i = 0; i < std::ssize(formula_.values); ++i) {
    const Kind kind = formula_.values[i].kind;
    if (kind != Kind::kLiteral && kind != Kind::kResult) inputs_.push_back(i);
  }
  has_only_literals_ = inputs_.size() == 1;
}

const Schedule& Evaluator::Prepare(const od::Call& call, od::Dims extra_dims) {
  const auto dims_of = [&](int index) {
    const Formula::Value& value = formula_.values[index];
    return value.input == Formula::kExtraInput ? od::DimVector(extra_dims) : DimsOf(call, value);
  };
  const auto is_as_before = [&](int index, od::Dims before) {
    const Formula::Value& value = formula_.values[index];
    // Most are plain inputs, whose sizes need no copy.
    const bool is_plain = value.kind == Kind::kInput && value.input >= 0;
    return is_plain ? od::SameDims(call.input(value.input).dims(), before)
                    : od::SameDims(dims_of(index), before);
  };
  if (schedule_ && std::ranges::equal(inputs_, input_dims_, is_as_before)) return *schedule_;
  schedule_.reset();
  input_dims_.clear();
  std::vector<od::DimVector> dims(formula_.values.size());
  for (const int value : inputs_) {
    dims[value] = input_dims_.emplace_back(dims_of(value));
    const Formula::Part part = formula_.values[value].part;
    if (part.count == 1) continue;
    const bool is_last =
        !dims[value].empty() && (part.axis == -1 || part.axis + 1 == std::ssize(dims[value]));
    if (!is_last || dims[value].back() % part.count != 0)
      od::Decline("the Split is not of a last axis");
    dims[value].back() /= part.count;
  }
  memory_.resize(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) memory_[i] = &formula_.values[i].literal;
  return schedule_.emplace(formula_, std::move(dims));
}

void Evaluator::FindOperands(const od::Call& call) {
  for (const int value : inputs_) {
    const int input = formula_.values[value].input;
    if (input == Formula::kExtraInput || formula_.values[value].kind != Kind::kInput) continue;
    memory_[value] = const_cast<float*>(Widened(call, *context_, call.input(input)).data());
  }
  for (const int value : schedule_->passed_on)
    memory_[value] = call.Scratch<float>(od::Product(schedule_->dims[value])).data();
}

void Evaluator::LockVariables(const od::Call& call) const {
  std::vector<od::Record> variables;
  for (const Formula::Store& store : formula_.stores) {
    const od::Record variable = call.Handle(store.input);
    if (std::ranges::count(variables, variable.raw(), &od::Record::raw) > 0)
      od::Decline("two handles name one variable");
    variables.push_back(variable);
  }
  call.Lock(variables, od::Access::kWrite);
  for (const od::Record variable : variables) {
    const std::optional<od::Tensor> value = variable.Find(0);
    if (!value || value->dtype() != OD_FLOAT32) od::Decline("a variable holds no float32 values");
  }
}

void Evaluator::FindVariables(const od::Call& call) {
  for (const auto [input, value] : formula_.stores) {
    memory_[value] = od::Out<float>(call.Handle(input).Write()).data();
    for (const int old : inputs_) {
      if (formula_.values[old].input == input) memory_[old] = memory_[value];
    }
  }
}

std::vector<Tally> Evaluator::StartSummaries(od::Call& call) const {
  std::vector<int64_t> task_sizes(formula_.summaries.size());
  for (const Schedule::Stage& stage : schedule_->stages) {
    for (const Schedule::Drain& drain : stage.drains)
      task_sizes[drain.summary] = stage.grain * stage.block;
  }
  std::vector<Tally> tallies;
  tallies.reserve(task_sizes.size());
  for (size_t i = 0; i < task_sizes.size(); ++i) {
    tallies.emplace_back(call, static_cast<int>(formula_.outputs.size() + i), *context_,
                         schedule_->summaries[i], task_sizes[i]);
  }
  return tallies;
}

void Evaluator::operator()(od::Call& call) {
  if (!formula_.stores.empty()) LockVariables(call);
  const Schedule& schedule = Prepare(call, {});
  FindOperands(call);
  FindVariables(call);
  std::vector<WideOutput> narrow;
  for (int i = 0; i < std::ssize(formula_.outputs); ++i) {
    const int value = formula_.outputs[i];
    const WideOutput output(call, call.Output(i, schedule.dims[value], schedule.reusable[i]));
    memory_[value] = output.data();
    if (output.is_narrow()) narrow.push_back(output);
  }
  const std::vector<Tally> tallies = StartSummaries(call);
  for (const Schedule::Stage& stage : schedule.stages) RunStage(call, stage, tallies);
  for (const Tally& tally : tallies) tally.Finish(call);
  for (const WideOutput& output : narrow) output.Finish(call, *context_);
}

void Evaluator::Bind(const od::Call& call) {
  FindOperands(call);
  const std::vector<Schedule::Stage>& stages = schedule_->stages;
  for (size_t i = 0; i + 1 < stages.size(); ++i) RunStage(call, stages[i]);
}

void Evaluator::RunBlock(const Block& block) const { Compute(schedule_->stages.back(), block); }

void Evaluator::RunStage(const od::Call& call, const Schedule::Stage& stage,
                         std::span<const Tally> tallies) const {
  call.ParallelFor(stage.count, stage.grain * stage.block, [&](int64_t begin, int64_t end) {
    Compute(stage, {.first = begin, .rows = 1, .cols = end - begin}, tallies);
  });
}

void Evaluator::Compute(const Schedule::Stage& stage, Block block,
                        std::span<const Tally> tallies) const {
  const ElementwiseRoutines& routines = context_->elementwise;
  const bool is_dense = block.cols == block.x.stride && block.cols == block.y.stride;
  if (is_dense && (block.cols == block.stride || has_only_literals_))
    block.cols *= std::exchange(block.rows, 1);
  alignas(64) float registers[Schedule::kRegisterFloats];
  const int64_t stride = CeilDiv(stage.block, kMaxLanes) * kMaxLanes;
  // An invariant broadcast serves every piece that starts where its value does.
  const auto lasts = [&](const Schedule::Broadcast& broadcast) {
    return broadcast.is_invariant &&
           (broadcast.period == 1 || (block.rows == 1 && block.first % broadcast.period == 0));
  };
  for (const Schedule::Broadcast& broadcast : stage.broadcasts) {
    if (!lasts(broadcast)) continue;
    const int64_t length =
        std::min(stage.block, CeilDiv(block.cols, broadcast.period) * broadcast.period);
    routines.repeat(memory_[broadcast.value], broadcast.period,
                    registers + broadcast.target * stride, length);
  }

  const int output = block.x.first != nullptr ? formula_.outputs[0] : -1;
  for (int64_t row = 0; row < block.rows; ++row) {
    const int64_t first = block.first + row * block.stride;
    int64_t column = first < stage.row ? first : first % stage.row;
    for (int64_t done = 0; done < block.cols;) {
      const int64_t at = first + done;
      const int64_t length = std::min({stage.block, stage.row - column, block.cols - done});
      const auto address = [&](Place place) -> float* {
        if (place.kind == Place::kRegister) return registers + place.index * stride;
        if (place.kind == Place::kRow) return memory_[place.index] + column;
        if (place.kind == Place::kPart) {
          const Formula::Part part = formula_.values[place.index].part;
          return memory_[place.index] + (at - column) * part.count + part.index * stage.row +
                 column;
        }
        if (place.index == output) return block.y[row] + done;
        if (place.index == 0 && output >= 0) return const_cast<float*>(block.x[row]) + done;
        return memory_[place.index] + at;
      };
      for (const Schedule::Broadcast& broadcast : stage.broadcasts) {
        if (lasts(broadcast)) continue;
        Fill(routines, broadcast, memory_[broadcast.value], at, length,
             registers + broadcast.target * stride);
      }
      // Each step asks for its share of the next block, so that memory is never idle.
      const int64_t share =
          output < 0 ? CeilDiv(length, std::ssize(stage.steps) * kLine) * kLine : 0;
      int64_t ahead = at + length;
      for (const Schedule::Step& step : stage.steps) {
        const int64_t end = std::min({ahead + share, at + 2 * length, stage.count});
        for (const int stream : stage.streams) {
          for (int64_t i = ahead; i < end; i += kLine) __builtin_prefetch(memory_[stream] + i);
        }
        ahead = end;
        routines[step.operation](address(step.a), address(step.b), address(step.result), length);
      }
      for (const Schedule::Drain& drain : stage.drains)
        tallies[drain.summary].Add(at, address(drain.place), length);
      done += length;
      column = column + length == stage.row ? 0 : column + length;
    }
  }
}

}  // namespace tuned
