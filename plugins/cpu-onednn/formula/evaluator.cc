#include "formula/evaluator.h"

#include "narrow/widening.h"

namespace tuned {
namespace {

using Place = Schedule::Place;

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

}  // namespace

Evaluator::Evaluator(Formula formula, const Context& context)
    : formula_(std::move(formula)), context_(&context) {
  for (int i = 0; i < std::ssize(formula_.values); ++i) {
    if (formula_.values[i].kind == Formula::Kind::kInput) inputs_.push_back(i);
  }
  has_only_literals_ = inputs_.size() == 1;
}

const Schedule& Evaluator::Prepare(const od::Call& call, od::Dims extra_dims) {
  const auto dims_of = [&](int value) {
    const int input = formula_.values[value].input;
    return input == Formula::kExtraInput ? extra_dims : call.input(input).dims();
  };
  if (schedule_ && std::ranges::equal(inputs_, input_dims_, od::SameDims, dims_of))
    return *schedule_;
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
    if (input == Formula::kExtraInput) continue;
    memory_[value] = const_cast<float*>(Widened(call, *context_, call.input(input)).data());
  }
  for (const int value : schedule_->passed_on)
    memory_[value] = call.Scratch<float>(od::Product(schedule_->dims[value])).data();
}

void Evaluator::operator()(od::Call& call) {
  const Schedule& schedule = Prepare(call, {});
  FindOperands(call);
  std::vector<WideOutput> narrow;
  for (int i = 0; i < std::ssize(formula_.outputs); ++i) {
    const int value = formula_.outputs[i];
    const WideOutput output(call, call.Output(i, schedule.dims[value], schedule.reusable[i]));
    memory_[value] = output.data();
    if (output.is_narrow()) narrow.push_back(output);
  }
  for (const Schedule::Stage& stage : schedule.stages) RunStage(call, stage);
  for (const WideOutput& output : narrow) output.Finish(call, *context_);
}

void Evaluator::Bind(const od::Call& call) {
  FindOperands(call);
  const std::vector<Schedule::Stage>& stages = schedule_->stages;
  for (size_t i = 0; i + 1 < stages.size(); ++i) RunStage(call, stages[i]);
}

void Evaluator::RunBlock(const Block& block) const { Compute(schedule_->stages.back(), block); }

void Evaluator::RunStage(const od::Call& call, const Schedule::Stage& stage) const {
  call.ParallelFor(stage.count, stage.grain * stage.block, [&](int64_t begin, int64_t end) {
    Compute(stage, {.first = begin, .rows = 1, .cols = end - begin});
  });
}

void Evaluator::Compute(const Schedule::Stage& stage, Block block) const {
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
      for (const Schedule::Step& step : stage.steps)
        routines[step.operation](address(step.a), address(step.b), address(step.result), length);
      done += length;
      column = column + length == stage.row ? 0 : column + length;
    }
  }
}

}  // namespace tuned
