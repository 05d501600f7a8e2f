#include "fusion/epilogue.h"

namespace tuned {
namespace {

constexpr int kFirstOperand = 2;  // the kernel's inputs before it are the product's

// Makes the operation the epilogue's last step. False if it has no place for that.
bool Append(Epilogue& epilogue, Operation operation, const float* operand) {
  if (operation == Operation::kRelu || operation == Operation::kRelu6) {
    epilogue.low = 0;
    if (operation == Operation::kRelu6) epilogue.high = 6;
    return true;
  }
  const bool is_scaled = epilogue.scale != nullptr;
  const float** place = nullptr;
  if (operation == Operation::kMultiply) {
    place = &epilogue.scale;
  } else if (operation == Operation::kAdd && is_scaled) {
    place = &epilogue.shift;
  } else if (operation == Operation::kAdd || (operation == Operation::kSubtract && !is_scaled)) {
    // After the scale, a subtraction would meet a product that has not been rounded.
    place = epilogue.bias == nullptr ? &epilogue.bias : &epilogue.offset;
  }
  if (place == nullptr || *place != nullptr) return false;
  *place = operand;
  return true;
}

}  // namespace

bool FusedEpilogue::FitsRegisters(const od::Call& call, od::Dims dims) {
  const Schedule& schedule = evaluator_->Prepare(call, dims);
  const int64_t channels = dims.back();
  if (channels == 0 || !od::SameDims(schedule.dims[evaluator_->formula().outputs[0]], dims))
    return false;
  for (int i = kFirstOperand; i < call.input_count(); ++i) {
    const od::Tensor operand = call.input(i);
    if (operand.size() != 1 && (operand.size() != channels || operand.dims().back() != channels))
      return false;
  }
  bool is_current = std::exchange(channels_, channels) == channels;
  stamps_.resize(call.input_count());
  for (int i = kFirstOperand; i < call.input_count(); ++i) {
    const uint64_t stamp = od::Call::Stamp(call.input(i));
    is_current &= std::exchange(stamps_[i], stamp) == stamp;
  }
  if (!is_current) in_registers_ = Derive(call, channels);
  return in_registers_.has_value();
}

std::optional<Epilogue> FusedEpilogue::Derive(const od::Call& call, int64_t channels) {
  const std::vector<Formula::Value>& values = evaluator_->formula().values;
  const ElementwiseRoutines& routines = context_->elementwise;
  rows_.resize(values.size() * channels);
  const auto row = [&](int value) { return rows_.data() + value * channels; };

  Epilogue epilogue;
  int product = 0;  // the latest value that depends on it
  for (int i = 1; i < std::ssize(values); ++i) {
    const Formula::Value& value = values[i];
    if (value.kind == Formula::Kind::kLiteral) {
      std::fill_n(row(i), channels, value.literal);
    } else if (value.kind == Formula::Kind::kInput) {
      const od::In<float> operand = call.input(value.input);
      routines.repeat(operand.data(), operand.size(), row(i), channels);
    } else if (value.a != product && value.b != product) {
      routines[value.operation](row(value.a), row(value.b), row(i), channels);
    } else {
      const float* operand = row(value.a == product ? value.b : value.a);
      if (value.operation == Operation::kSubtract) {
        // Adding the negative gives the same bits.
        routines[Operation::kNegate](operand, operand, row(i), channels);
        operand = row(i);
      }
      if (!Append(epilogue, value.operation, operand)) return std::nullopt;
      product = i;
    }
  }
  return epilogue;
}

}  // namespace tuned
