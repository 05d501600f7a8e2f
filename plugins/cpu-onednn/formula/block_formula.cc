#include "formula/block_formula.h"

#include "narrow/widening.h"

namespace tuned {

using Kind = Formula::Kind;

void BlockFormula::Prepare(const od::Call& call, od::Dims dims, int64_t width) {
  if (empty()) return;
  const Schedule& schedule = whole_->Prepare(call, dims);
  if (!od::SameDims(schedule.dims[whole_->formula().outputs[0]], dims))
    od::Decline("an element-wise operand is broadcast to a larger shape");
  if (od::Product(dims) == 0) return;
  if (width != width_ || !std::ranges::equal(schedule.dims, dims_, od::SameDims)) {
    width_ = width;
    dims_ = schedule.dims;
    Divide(schedule);
  }
  ComputeRows(call);
  PointAtOperands(call);
  if (!rest_) return;
  rest_->Prepare(call, dims);
  rest_->Bind(call);
}

BlockFormula::Extent BlockFormula::ExtentOf(const Schedule& schedule, int value) const {
  const od::Dims result = schedule.dims[0];
  od::Dims dims = schedule.dims[value];
  const int64_t count = od::Product(dims);
  if (count == od::Product(result) && count > width_ &&
      whole_->formula().values[value].kind == Kind::kInput)
    return Extent::kWhole;
  while (!dims.empty() && dims.front() == 1) dims = dims.subspan(1);
  const bool repeats = od::SameDims(dims, result.last(dims.size())) && width_ % count == 0;
  return repeats ? Extent::kColumn : Extent::kOther;
}

// kNone if the epilogue has no place for the operation.
BlockFormula::Slot BlockFormula::NextSlot(Slot last, Operation operation, Extent operand) {
  const auto first_after = [&](std::initializer_list<Slot> slots) {
    const auto found = std::ranges::upper_bound(slots, last);
    return found != slots.end() ? *found : Slot::kNone;
  };
  using enum Operation;
  if (operation == kRelu || operation == kRelu6) return first_after({Slot::kClamp});
  if (operand == Extent::kWhole && operation == kAdd)
    return first_after({Slot::kEarlyAddend, Slot::kLateAddend});
  if (operand != Extent::kColumn) return Slot::kNone;
  if (operation == kMultiply) return first_after({Slot::kScale});
  if (operation == kAdd && last == Slot::kScale) return Slot::kShift;
  // After the scale, a subtraction would meet a product that has not been rounded.
  if (operation == kAdd || operation == kSubtract) return first_after({Slot::kBias, Slot::kOffset});
  return Slot::kNone;
}

// Follows the chain of steps from the extra input for as long as each has a slot.
void BlockFormula::Divide(const Schedule& schedule) {
  const Formula& formula = whole_->formula();
  steps_.clear();
  int chain = 0;
  bool has_addend = false;
  for (int i = 1; i < std::ssize(formula.values) && formula.CountReaders(chain) == 1; ++i) {
    const Formula::Value& value = formula.values[i];
    if (value.kind != Kind::kResult || (value.a != chain && value.b != chain)) continue;
    const int operand = value.a == chain ? value.b : value.a;
    const Extent extent = operand == chain ? Extent::kOther : ExtentOf(schedule, operand);
    const Slot slot =
        NextSlot(steps_.empty() ? Slot::kNone : steps_.back().slot, value.operation, extent);
    const bool is_subtracted = value.operation == Operation::kSubtract && value.a != chain;
    if (slot == Slot::kNone || is_subtracted || (extent == Extent::kWhole && has_addend)) break;
    has_addend |= extent == Extent::kWhole;
    steps_.push_back({slot, i, operand});
    chain = i;
  }
  if (std::exchange(last_in_registers_, chain) != chain) {
    rest_.reset();
    if (chain != formula.outputs[0]) rest_.emplace(formula.After(chain), *context_);
  }

  // A subtraction's own row has the negative of its operand, which gives the same bits when added.
  row_of_.assign(formula.values.size(), -1);
  int count = 0;
  const auto need = [&](int value) {
    if (row_of_[value] < 0) row_of_[value] = count++;
  };
  for (const Step& step : steps_) {
    if (step.slot >= Slot::kBias && step.slot <= Slot::kShift) need(step.operand);
  }
  for (int i = chain; i > 0; --i) {
    if (row_of_[i] < 0 || formula.values[i].kind != Kind::kResult) continue;
    need(formula.values[i].a);
    need(formula.values[i].b);
  }
  for (const Step& step : steps_) {
    if (formula.values[step.result].operation == Operation::kSubtract) need(step.result);
  }
  rows_.resize(count * width_);
  stamps_.clear();
}

void BlockFormula::ComputeRows(const od::Call& call) {
  const std::vector<Formula::Value>& values = whole_->formula().values;
  bool is_current = !stamps_.empty();
  stamps_.resize(values.size());
  for (size_t i = 1; i < values.size(); ++i) {
    if (row_of_[i] < 0 || values[i].kind != Kind::kInput) continue;
    const uint64_t stamp = od::Call::Stamp(call.input(values[i].input));
    is_current &= std::exchange(stamps_[i], stamp) == stamp;
  }
  if (is_current) return;

  const ElementwiseRoutines& routines = context_->elementwise;
  for (int i = 1; i < std::ssize(values); ++i) {
    const Formula::Value& value = values[i];
    if (row_of_[i] < 0) continue;
    if (value.kind == Kind::kLiteral) {
      std::fill_n(row(i), width_, value.literal);
    } else if (value.kind == Kind::kInput) {
      const od::In<float> operand = Widened(call, *context_, call.input(value.input));
      routines.repeat(operand.data(), operand.size(), row(i), width_);
    } else if (std::ranges::count(steps_, i, &Step::result) > 0) {
      routines[Operation::kNegate](row(value.b), row(value.b), row(i), width_);
    } else {
      routines[value.operation](row(value.a), row(value.b), row(i), width_);
    }
  }
}

void BlockFormula::PointAtOperands(const od::Call& call) {
  const std::vector<Formula::Value>& values = whole_->formula().values;
  Epilogue& epilogue = in_registers_ = {};
  for (const auto& [slot, result, operand] : steps_) {
    const Operation operation = values[result].operation;
    if (slot == Slot::kClamp) {
      epilogue.low = 0;
      if (operation == Operation::kRelu6) epilogue.high = 6;
    } else if (slot == Slot::kEarlyAddend || slot == Slot::kLateAddend) {
      epilogue.addend = Widened(call, *context_, call.input(values[operand].input)).data();
      epilogue.addend_stride = width_;
      epilogue.adds_early = slot == Slot::kEarlyAddend;
    } else {
      const std::array places = {&epilogue.bias, &epilogue.offset, &epilogue.scale,
                                 &epilogue.shift};
      *places[static_cast<int>(slot) - static_cast<int>(Slot::kBias)] =
          row(operation == Operation::kSubtract ? result : operand);
    }
  }
}

std::optional<int> BlockFormula::lone_addend() const {
  for (const Step& step : steps_) {
    const bool adds = step.slot == Slot::kEarlyAddend || step.slot == Slot::kLateAddend;
    if (adds && whole_->formula().CountReaders(step.operand) == 1)
      return whole_->formula().values[step.operand].input;
  }
  return std::nullopt;
}

void BlockFormula::Apply(const Block& block) const {
  if (empty()) return;
  if (in_registers_.empty()) return ApplyRest(block);
  Epilogue epilogue = in_registers_.From(block.first % width_, block.first);
  epilogue.addend_stride = block.stride;
  context_->elementwise.apply_epilogue(block.x, epilogue, block.y, block.rows, block.cols);
  Block rest = block;
  rest.x = {block.y.first, block.y.stride};
  ApplyRest(rest);
}

}  // namespace tuned
