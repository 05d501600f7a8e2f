#include "formula/evaluator.h"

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
}

const Schedule& Evaluator::Prepare(const od::Call& call, od::Dims extra_dims) {
  const auto dims_of = [&](int value) {
    const int input = formula_.values[value].input;
    return input == kExtraInput ? extra_dims : call.input(input).dims();
  };
  if (schedule_ && std::ranges::all_of(inputs_, [&](int value) {
        return od::SameDims(dims_of(value), schedule_->dims[value]);
      }))
    return *schedule_;
  std::vector<od::DimVector> dims(formula_.values.size());
  for (const int value : inputs_) dims[value] = dims_of(value);
  memory_.resize(dims.size());
  for (size_t i = 0; i < dims.size(); ++i) memory_[i] = &formula_.values[i].literal;
  return schedule_.emplace(formula_, std::move(dims));
}

void Evaluator::Run(od::Call& call, od::Dims extra_dims, const float* extra) {
  const Schedule& schedule = Prepare(call, extra_dims);
  for (const int value : inputs_) {
    const int input = formula_.values[value].input;
    memory_[value] =
        const_cast<float*>(input == kExtraInput ? extra : od::In<float>(call.input(input)).data());
  }
  for (int i = 0; i < std::ssize(formula_.outputs); ++i) {
    const int value = formula_.outputs[i];
    memory_[value] = call.Output<float>(i, schedule.dims[value], schedule.reusable[i]).data();
  }
  for (const int value : schedule.passed_on)
    memory_[value] = call.Scratch<float>(od::Product(schedule.dims[value])).data();
  for (const Schedule::Stage& stage : schedule.stages) {
    const int64_t blocks =
        stage.count == stage.block ? 1 : stage.count / stage.row * CeilDiv(stage.row, stage.block);
    call.ParallelFor(blocks, stage.grain,
                     [&](int64_t begin, int64_t end) { RunBlocks(stage, begin, end); });
  }
}

void Evaluator::RunBlocks(const Schedule::Stage& stage, int64_t begin, int64_t end) const {
  alignas(64) float registers[Schedule::kRegisterFloats];
  const int64_t stride = CeilDiv(stage.block, kMaxLanes) * kMaxLanes;
  int64_t row_start = 0;
  int64_t column = 0;
  if (begin > 0) {
    const int64_t blocks_in_row = CeilDiv(stage.row, stage.block);
    row_start = begin / blocks_in_row * stage.row;
    column = begin % blocks_in_row * stage.block;
  }
  const auto at = [&](Place place) {
    if (place.kind == Place::kRegister) return registers + place.index * stride;
    return memory_[place.index] + column + (place.kind == Place::kTensor ? row_start : 0);
  };
  for (int64_t block = begin; block < end; ++block) {
    const int64_t length = std::min(stage.block, stage.row - column);
    for (const Schedule::Broadcast& broadcast : stage.broadcasts) {
      float* target = registers + broadcast.target * stride;
      if (!broadcast.is_invariant) {
        Fill(context_->elementwise, broadcast, memory_[broadcast.value], row_start + column, length,
             target);
      } else if (block == begin) {
        context_->elementwise.repeat(memory_[broadcast.value],
                                     od::Product(schedule_->dims[broadcast.value]), target,
                                     stage.block);
      }
    }
    for (const Schedule::Step& step : stage.steps)
      context_->elementwise[step.operation](at(step.a), at(step.b), at(step.result), length);
    column += length;
    if (column == stage.row) row_start += std::exchange(column, 0);
  }
}

}  // namespace tuned
