// Element-wise nodes that a product or a convolution has absorbed, before it or after it. The
// kernel applies them to one block of a matrix at a time, while that is in the cache.
//
// Each step is applied as written and in its order, since multiplying out would lose what a
// subtraction cancels. The first steps often fit an Epilogue, and then meet sums that are still in
// registers: biases, batch norms, a residual and a Relu. An Evaluator does the rest.
#pragma once

#include "formula/evaluator.h"

namespace tuned {

class BlockFormula {
 public:
  BlockFormula() = default;  // does nothing
  // The formula has an extra input, and one output.
  BlockFormula(Formula formula, const Context& context)
      : context_(&context), whole_(Evaluator(std::move(formula), context)) {}

  bool empty() const { return !whole_; }
  bool Reads(int input) const { return whole_ && whole_->formula().Reads(input); }

  // At the start of each call, for an extra input of this shape, whose rows have `width` elements.
  // It declines operands that would make the result larger.
  void Prepare(const od::Call& call, od::Dims dims, int64_t width);

  // Its addend is indexed like the extra input.
  const Epilogue& in_registers() const { return in_registers_; }
  // The kernel's input that is the addend, if no other step reads it.
  std::optional<int> lone_addend() const;
  // These are for any thread. The first is for a block that has been through `in_registers`.
  bool has_rest() const { return rest_.has_value(); }
  void ApplyRest(const Block& block) const {
    if (rest_) rest_->RunBlock(block);
  }
  void Apply(const Block& block) const;

 private:
  // The places of an Epilogue, in their order.
  enum class Slot : uint8_t {
    kNone,
    kEarlyAddend,
    kBias,
    kOffset,
    kScale,
    kShift,
    kLateAddend,
    kClamp
  };
  enum class Extent : uint8_t { kColumn, kWhole, kOther };
  struct Step {
    Slot slot;
    int result;  // values of the formula
    int operand;
  };

  void Divide(const Schedule& schedule);
  Extent ExtentOf(const Schedule& schedule, int value) const;
  static Slot NextSlot(Slot last, Operation operation, Extent operand);
  void ComputeRows(const od::Call& call);
  void PointAtOperands(const od::Call& call);
  float* row(int value) { return rows_.data() + row_of_[value] * width_; }

  const Context* context_ = nullptr;
  std::optional<Evaluator> whole_;  // only for its schedule, which has the shapes
  int64_t width_ = 0;
  std::vector<od::DimVector> dims_;  // of the values, when it was divided

  std::vector<Step> steps_;
  std::vector<int> row_of_;  // for each value; negative unless a step needs it for each column
  std::vector<float> rows_;
  std::vector<uint64_t> stamps_;  // for each value that is an input, when the rows were computed
  Epilogue in_registers_;
  int last_in_registers_ = -1;  // the value from which `rest_` starts
  std::optional<Evaluator> rest_;
};

}  // namespace tuned
