// Element-wise maths with broadcasting, as one kernel. kernels/formula.cu has the maths of each op.
//
//   Formula f;
//   const Formula::Value x = f.Input();
//   f.Output(x * f.Apply(MapOp::kSigmoid, x));
//   Evaluate(call, f.CompileSmall(), {input}, {output});
#pragma once

#include <optional>

#include "drivers/basics.h"

namespace gpu {

// Inputs and outputs are numbered in the order in which they are added.
class Formula {
 public:
  struct Value {
    Value operator+(Value b) const { return formula->Apply(MapOp::kAdd, *this, b); }
    Value operator-(Value b) const { return formula->Apply(MapOp::kSub, *this, b); }
    Value operator*(Value b) const { return formula->Apply(MapOp::kMul, *this, b); }

    Formula* formula;  // null for no value
    size_t step;
  };

  Value Input();
  template <size_t N>
  std::array<Value, N> Inputs() {
    std::array<Value, N> inputs{};
    for (Value& input : inputs) input = Input();
    return inputs;
  }
  Value Constant(float number);
  Value Apply(MapOp op, Value a, Value b = {}, Value c = {});
  // Gives what storing it in a tensor of this dtype would leave of it.
  Value RoundTo(od_dtype dtype, Value value);
  void Output(Value value);

  // Nothing if it is too large for a Program.
  std::optional<Program> Compile() const;
  // For one that is known to fit.
  Program CompileSmall() const;

 private:
  enum class Kind : uint8_t { kInput, kConstant, kInstruction };
  struct Step {
    Kind kind;
    MapOp op = MapOp::kCopy;
    std::array<std::optional<size_t>, 3> operands;
    float constant = 0;
  };

  Value Add(const Step& step);
  // The first instruction after this step that has a result, and so ends its time as the last.
  size_t NextResult(size_t step) const;

  std::vector<Step> steps_;
};

// The inputs must broadcast to `dims`, the shape of each output. It computes in double if any
// tensor holds doubles. After a failure in this run, a program that `updates` does nothing.
void Evaluate(const od::Call& call, const Program& program, std::span<const Operand> inputs,
              std::span<const Array> outputs, od::Dims dims, bool updates = false);
void Evaluate(const od::Call& call, const Program& program, std::initializer_list<Operand> inputs,
              std::initializer_list<od::Tensor> outputs);

}  // namespace gpu
