#include "formula/summaries.h"

#include <atomic>
#include <cmath>

#include "common/reduction.h"

namespace tuned {

using Summary = Formula::Summary;

SummaryShape::SummaryShape(const Summary& summary, od::Dims value_dims)
    : kind(summary.kind), source(value_dims) {
  if (kind == Summary::kShape) {
    if (std::ranges::any_of(source, [](int64_t size) { return size > INT32_MAX; }))
      od::Decline("a size does not fit an int32");
    result.push_back(std::ssize(source));
    return;
  }
  const common::ReducedShape reduced(source, summary.axes, summary.keeps_dims);
  const bool is_at_one_end = kind == Summary::kAny
                                 ? std::ranges::is_sorted(reduced.is_reduced)
                                 : std::ranges::is_sorted(reduced.is_reduced, std::greater());
  if (!is_at_one_end || std::ranges::count(source, 0) > 0)
    od::Decline("the reduction is over other axes, or of nothing");
  result = reduced.result;
  terms = reduced.terms;
  // Narrow rows are summed some at a time, to fill the vectors.
  const int64_t width = od::Product(result);
  if (kind != Summary::kAny) period = width * std::max<int64_t>(1, 4 * kMaxLanes / width);
}

int64_t SummaryShape::grain() const { return 32 * period; }

Tally::Tally(od::Call& call, int output, const Context& context, const SummaryShape& shape,
             int64_t task_size)
    : context_(context),
      shape_(shape),
      task_size_(task_size),
      result_(call.Output(output, shape.result)) {
  if (shape.kind == Summary::kShape) {
    std::ranges::copy(shape.source, od::Out<int32_t>(result_).begin());
  } else if (shape.kind == Summary::kAny) {
    std::ranges::fill(od::Out<bool>(result_), false);
  } else {
    sums_ = call.Scratch<float>(CeilDiv(od::Product(shape.source), task_size) * shape.period);
  }
}

void Tally::Add(int64_t at, const float* block, int64_t length) const {
  if (shape_.kind == Summary::kAny) return AddToMarks(at, block, length);
  AddToSums(at, block, length);
}

void Tally::AddToSums(int64_t at, const float* block, int64_t length) const {
  const int64_t period = shape_.period;
  const Binary add = context_.elementwise[Operation::kAdd];
  float* sums = sums_.data() + at / task_size_ * period;
  if (at % task_size_ == 0) std::fill_n(sums, period, 0.F);
  const int64_t column = at % period;
  const int64_t head = column == 0 ? 0 : std::min(length, period - column);
  const int64_t rows = (length - head) / period;
  const int64_t tail = head + rows * period;
  add(sums + column, block, sums + column, head);
  context_.elementwise.add_rows(block + head, rows, period, sums, period);
  add(sums, block + tail, sums, length - tail);
}

void Tally::AddToMarks(int64_t at, const float* masks, int64_t length) const {
  // The bits of a true mask are those of a NaN, and those of a false one are zero.
  const auto has_any = [&](int64_t begin, int64_t end) {
    return std::isnan(context_.elementwise.sum(masks + begin, end - begin));
  };
  if (!has_any(0, length)) return;
  bool* marks = od::Out<bool>(result_).data();
  for (int64_t row = at / shape_.terms, begin = 0; begin < length; ++row) {
    const int64_t end = std::min(length, (row + 1) * shape_.terms - at);
    // Two tasks may share a row.
    if (has_any(std::exchange(begin, end), end))
      std::atomic_ref(marks[row]).store(true, std::memory_order_relaxed);
  }
}

void Tally::Finish(const od::Call& call) const {
  if (sums_.empty()) return;
  const od::Out<float> result(result_);
  SumRows(call, context_, sums_.data(), std::ssize(sums_) / result.size(), result.data(),
          result.size());
  if (shape_.kind != Summary::kMean) return;
  for (float& sum : result) sum /= static_cast<float>(shape_.terms);
}

}  // namespace tuned
