#include "drivers/formula.h"

#include <opdock/plugin/broadcast.hpp>

#include <bitset>

namespace gpu {

Formula::Value Formula::Add(const Step& step) {
  steps_.push_back(step);
  return {this, steps_.size() - 1};
}

Formula::Value Formula::Input() { return Add({Kind::kInput}); }

Formula::Value Formula::Constant(float number) {
  return Add({.kind = Kind::kConstant, .constant = number});
}

Formula::Value Formula::Apply(MapOp op, Value a, Value b, Value c) {
  Step step{Kind::kInstruction, op};
  bool has_constant = false;  // an instruction has room for one
  for (size_t i = 0; Value operand : {a, b, c}) {
    if (operand.formula == nullptr) break;
    if (steps_[operand.step].kind == Kind::kConstant) {
      if (has_constant) {
        operand = Apply(MapOp::kCopy, operand);
      } else {
        step.constant = steps_[operand.step].constant;
      }
      has_constant = true;
    }
    step.operands[i++] = operand.step;
  }
  return Add(step);
}

Formula::Value Formula::RoundTo(od_dtype dtype, Value value) {
  if (dtype == OD_FLOAT16) return Apply(MapOp::kRoundToHalf, value);
  if (dtype == OD_BFLOAT16) return Apply(MapOp::kRoundToBFloat16, value);
  return value;
}

void Formula::Output(Value value) { Apply(MapOp::kStore, value); }

size_t Formula::NextResult(size_t step) const {
  while (++step < steps_.size()) {
    if (steps_[step].kind == Kind::kInstruction && steps_[step].op != MapOp::kStore) break;
  }
  return step;
}

// A result gets a register only if it is read after the next one has been computed, and leaves it
// at its last read.
std::optional<Program> Formula::Compile() const {
  Program program;
  std::vector<size_t> last_reads(steps_.size());
  std::vector<uint8_t> places(steps_.size(), Program::kConstant);
  std::bitset<Program::kMaxRegisters> is_taken;
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const std::optional<size_t>& operand : steps_[i].operands) {
      if (operand) last_reads[*operand] = i;
    }
    if (steps_[i].kind != Kind::kInput) continue;
    if (program.inputs == Program::kMaxInputs) return std::nullopt;
    is_taken[program.inputs] = true;
    places[i] = program.inputs++;
  }
  program.registers = program.inputs;

  std::optional<size_t> last;
  uint32_t outputs = 0;
  for (size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = steps_[i];
    if (step.kind != Kind::kInstruction) continue;
    if (program.length == Program::kMaxLength) return std::nullopt;
    Program::Instruction& instruction = program.instructions[program.length++];
    instruction = {step.op, {}, Program::kLast, std::bit_cast<uint32_t>(step.constant)};
    for (size_t k = 0; k < step.operands.size(); ++k) {
      const std::optional<size_t>& operand = step.operands[k];
      instruction.operands[k] = operand && operand != last ? places[*operand] : Program::kLast;
      if (operand && last_reads[*operand] == i && places[*operand] < Program::kMaxRegisters)
        is_taken[places[*operand]] = false;
    }
    if (step.op == MapOp::kStore) {
      if (outputs == Program::kMaxOutputs) return std::nullopt;
      instruction.target = outputs++;
      continue;
    }
    if (last_reads[i] > NextResult(i)) {
      if (is_taken.all()) return std::nullopt;
      instruction.target = std::countr_one(is_taken.to_ulong());
      is_taken[instruction.target] = true;
      program.registers = std::max<int64_t>(program.registers, instruction.target + 1);
    }
    places[i] = instruction.target;
    last = i;
  }
  return program;
}

Program Formula::CompileSmall() const {
  const std::optional<Program> program = Compile();
  if (!program) od::Fail(OD_INTERNAL, "a formula is too large for the GPU's kernel");
  return *program;
}

void Evaluate(const od::Call& call, const Program& program, std::span<const Operand> inputs,
              std::span<const Array> outputs, od::Dims dims, bool updates) {
  if (std::ranges::count(dims, 0) > 0) return;
  FormulaArgs args{.program = program,
                   .count = od::Product(dims),
                   .fault_flag = updates ? StreamOf(call).fault_flag() : nullptr};
  decltype(args.walk)::Offsets passed;
  passed.fill(1);
  for (size_t axis = dims.size(); axis-- > 0;) {
    decltype(args.walk)::Offsets strides{};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t size = od::AlignedSize(inputs[i].dims, dims.size(), axis);
      if (size != 1) strides[i] = passed[i];
      passed[i] *= size;
    }
    AddAxis(args.walk, dims[axis], strides);
  }

  // An input that repeats along the innermost axis is read one element at a time.
  std::array<Array, Program::kMaxInputs + Program::kMaxOutputs> in_vectors{};
  std::ranges::copy(outputs, args.outputs.begin());
  std::ranges::copy(outputs, in_vectors.begin() + Program::kMaxInputs);
  bool has_doubles = std::ranges::count(outputs, OD_FLOAT64, &Array::dtype) > 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    args.inputs[i] = inputs[i].array;
    if (args.walk.strides[0][i] != 0) in_vectors[i] = inputs[i].array;
    has_doubles |= inputs[i].dtype() == OD_FLOAT64;
  }
  const Lanes lanes =
      LanesFor(has_doubles ? OD_FLOAT64 : OD_FLOAT32, args.walk.dims[0].value(), in_vectors);
  Launch(call, FormulaKernel(lanes, program.registers), BlocksFor(args.count / CountOf(lanes)),
         args);
}

void Evaluate(const od::Call& call, const Program& program, std::initializer_list<Operand> inputs,
              std::initializer_list<od::Tensor> outputs) {
  std::array<Array, Program::kMaxOutputs> arrays{};
  std::ranges::transform(outputs, arrays.begin(), ArrayOf);
  Evaluate(call, program, inputs, std::span(arrays).first(outputs.size()), outputs.begin()->dims());
}

}  // namespace gpu
