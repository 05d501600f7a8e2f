// Gathers a formula's summaries from the blocks of its results.
#pragma once

#include "context.h"
#include "formula/formula.h"

namespace tuned {

struct SummaryShape {
  // Declines axes other than those that Formula::Summary names, and an empty value.
  SummaryShape(const Formula::Summary& summary, od::Dims value_dims);

  // The fewest elements that a task should take, so that its own sums cost little.
  int64_t grain() const;

  Formula::Summary::Kind kind;
  od::DimVector source;  // the value's shape
  od::DimVector result;
  int64_t terms = 1;   // behind each element of the result
  int64_t period = 1;  // the sums that a task keeps: those of one or more rows
};

// One summary, during one call.
class Tally {
 public:
  // Makes the kernel's output. The value comes in tasks of `task_size` elements.
  Tally(od::Call& call, int output, const Context& context, const SummaryShape& shape,
        int64_t task_size);

  // For any thread: the elements from index `at` on. The blocks of a task come in order.
  void Add(int64_t at, const float* block, int64_t length) const;
  void Finish(const od::Call& call) const;

 private:
  void AddToSums(int64_t at, const float* block, int64_t length) const;
  void AddToMarks(int64_t at, const float* masks, int64_t length) const;

  const Context& context_;
  const SummaryShape& shape_;
  int64_t task_size_;
  od::MutableTensor result_;
  std::span<float> sums_;  // of each task
};

}  // namespace tuned
