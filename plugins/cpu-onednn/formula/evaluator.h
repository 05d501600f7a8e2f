// The kernel of a formula: of one element-wise node, or of many in one pass over memory.
#pragma once

#include "context.h"
#include "formula/schedule.h"

namespace tuned {

// Some rows and columns of a tensor that is seen as a matrix, and where their values are.
struct Block {
  int64_t first;   // the index of its first element in the tensor
  int64_t stride;  // from one of its rows to the next, in the tensor
  int64_t rows, cols;
  Rows<const float> x;
  Rows<float> y;  // may be `x`
};

class Evaluator {
 public:
  Evaluator(Formula formula, const Context& context);
  Evaluator(const od::Node& node, const Context& context) : Evaluator(Formula::Of(node), context) {}

  void operator()(od::Call& call);
  // Checks the shapes. The result is valid until the next call.
  const Schedule& Prepare(const od::Call& call, od::Dims extra_dims);
  const Formula& formula() const { return formula_; }

  // For a formula whose one output is shaped like its extra input. After Prepare, Bind does the
  // work on smaller operands, and any threads may then take blocks from the extra input to the
  // output.
  void Bind(const od::Call& call);
  void RunBlock(const Block& block) const;

 private:
  void FindOperands(const od::Call& call);
  void LockVariables(const od::Call& call) const;
  void FindVariables(const od::Call& call);
  std::vector<Tally> StartSummaries(od::Call& call) const;
  void RunStage(const od::Call& call, const Schedule::Stage& stage,
                std::span<const Tally> tallies = {}) const;
  // Without `x`, the block says only which elements to compute.
  void Compute(const Schedule::Stage& stage, Block block,
               std::span<const Tally> tallies = {}) const;

  Formula formula_;
  const Context* context_;
  std::vector<int> inputs_;  // the values that come from the kernel's
  bool has_only_literals_;   // beside one input, so it does not matter where a block lies
  std::optional<Schedule> schedule_;
  std::vector<od::DimVector> input_dims_;  // for which it was made
  std::vector<float*> memory_;             // of each value that has any; inputs are only read
};

}  // namespace tuned
