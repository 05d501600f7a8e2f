// The kernel of a formula: of one element-wise node, or of many in one pass over memory.
#pragma once

#include "context.h"
#include "formula/schedule.h"

namespace tuned {

class Evaluator {
 public:
  // An input of the formula that is no input of the kernel.
  static constexpr int kExtraInput = -1;

  Evaluator(Formula formula, const Context& context);
  Evaluator(const od::Node& node, const Context& context) : Evaluator(Formula::Of(node), context) {}

  void operator()(od::Call& call) { Run(call, {}, nullptr); }
  void Run(od::Call& call, od::Dims extra_dims, const float* extra);
  // Checks the shapes. The result is valid until the next call.
  const Schedule& Prepare(const od::Call& call, od::Dims extra_dims);
  const Formula& formula() const { return formula_; }

 private:
  void RunBlocks(const Schedule::Stage& stage, int64_t begin, int64_t end) const;

  Formula formula_;
  const Context* context_;
  std::vector<int> inputs_;  // the values that are
  std::optional<Schedule> schedule_;
  std::vector<float*> memory_;  // of each value that has any; inputs are only read
};

}  // namespace tuned
