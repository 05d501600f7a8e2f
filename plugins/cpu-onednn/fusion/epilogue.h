// What a product or a convolution has absorbed of the nodes after it: biases, batch norms, scales
// and then a Relu or a Relu6. Each step is applied as written and in its order, since multiplying
// out would lose what a subtraction cancels. Steps that fit an Epilogue meet sums that are still in
// registers. Any others take one more pass over the product.
#pragma once

#include "formula/evaluator.h"

namespace tuned {

class FusedEpilogue {
 public:
  // Where the kernel is to put its sums, and what to do with them on the way.
  struct Target {
    od::Out<float> tensor;
    Epilogue epilogue;
  };

  FusedEpilogue() = default;
  // The formula's first value is the product, as Evaluator::kExtraInput.
  FusedEpilogue(Formula formula, const Context& context)
      : context_(&context), evaluator_(Evaluator(std::move(formula), context)) {}

  // Calls `compute(Target)` for a product of this shape, and sets output 0.
  template <class Compute>
  void Run(od::Call& call, od::Dims dims, const Compute& compute) {
    if (!evaluator_) return compute(Target{call.Output<float>(0, dims)});
    if (FitsRegisters(call, dims))
      return compute(Target{call.Output<float>(0, dims), *in_registers_});
    const od::Out<float> product = call.Temporary(OD_FLOAT32, dims);
    compute(Target{product});
    evaluator_->Run(call, dims, product.data());
  }

 private:
  // Brings `in_registers_` up to date. False if the operands are not one for each channel, or the
  // steps have another form.
  bool FitsRegisters(const od::Call& call, od::Dims dims);
  std::optional<Epilogue> Derive(const od::Call& call, int64_t channels);

  const Context* context_ = nullptr;
  std::optional<Evaluator> evaluator_;
  std::vector<uint64_t> stamps_;  // of the operands, when `in_registers_` was derived
  int64_t channels_ = -1;
  std::vector<float> rows_;  // of channels, for each value
  std::optional<Epilogue> in_registers_;
};

}  // namespace tuned
