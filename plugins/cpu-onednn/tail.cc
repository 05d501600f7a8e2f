#include "tail.h"

#include <cmath>

namespace tuned {
namespace {

constexpr int kFirstOperand = 2;  // the kernel's inputs before it are the product's

}  // namespace

bool Tail::Fold(const od::Call& call, od::Dims dims) {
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
  if (!is_current) epilogue_ = Derive(call, channels);
  return epilogue_.has_value();
}

std::optional<Epilogue> Tail::Derive(const od::Call& call, int64_t channels) {
  const std::vector<Formula::Value>& values = evaluator_->formula().values;
  const ElementwiseRoutines& routines = context_->elementwise;
  rows_.resize((2 + values.size()) * channels);
  float* scale = rows_.data();
  float* shift = scale + channels;
  const auto row = [&](int value) { return shift + (1 + value) * channels; };
  std::fill_n(scale, channels, 1.F);
  std::fill_n(shift, channels, 0.F);

  Epilogue epilogue;
  int product = 0;  // the latest value that depends on it
  for (int i = 1; i < std::ssize(values); ++i) {
    const Formula::Value& value = values[i];
    const Binary apply = routines[value.operation];
    if (value.kind == Formula::Kind::kLiteral) {
      std::fill_n(row(i), channels, value.literal);
    } else if (value.kind == Formula::Kind::kInput) {
      const od::In<float> operand = call.input(value.input);
      routines.repeat(operand.data(), operand.size(), row(i), channels);
    } else if (value.a != product && value.b != product) {
      apply(row(value.a), row(value.b), row(i), channels);
    } else if (value.operation == Operation::kRelu || value.operation == Operation::kRelu6) {
      epilogue.low = 0;
      if (value.operation == Operation::kRelu6) epilogue.high = 6;
    } else {
      const float* operand = row(value.a == product ? value.b : value.a);
      const bool scales =
          value.operation != Operation::kAdd && value.operation != Operation::kSubtract;
      if (scales) apply(scale, operand, scale, channels), epilogue.scale = scale;
      if (!scales || epilogue.bias != nullptr)
        apply(shift, operand, shift, channels), epilogue.bias = shift;
      product = i;
    }
  }
  // Multiplying out changes which results are NaN, unless all is finite and no scale is zero.
  const auto is_usable = [&](int64_t c) {
    return std::isnormal(scale[c]) && std::isfinite(shift[c]);
  };
  for (int64_t c = 0; c < channels && epilogue.scale != nullptr; ++c) {
    if (!is_usable(c)) return std::nullopt;
  }
  return epilogue;
}

}  // namespace tuned
