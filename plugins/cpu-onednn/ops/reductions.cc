// Sum and Mean.

#include "common/reduction.h"
#include "narrow/widening.h"

namespace tuned {
namespace {

constexpr int64_t kShortest = 8;  // fewer elements do not repay a call of a routine

// Adds x, which is [outer, length, inner], to y along the middle axis.
void SumShort(const float* x, int64_t outer, int64_t length, int64_t inner, float* y) {
  for (int64_t term = 0; term < length * inner; ++term) {
    float* sums = y + term % inner;
    for (int64_t i = 0; i < outer; ++i) sums[i * inner] += x[i * length * inner + term];
  }
}

class Reduce {
 public:
  Reduce(const od::Node& node, const Context& context)
      : context_(context), is_mean_(node.op() == "Mean"), keeps_dims_(node.Bool("keep_dims")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor axes) const {
    const common::ReducedShape shape(x.dims(), axes, keeps_dims_);
    if (shape.terms == 1) return call.Share(0, x, shape.result);
    OutputAsFloats(call, context_, shape.result,
                   [&](od::Out<float> y) { Compute(call, Widened(call, context_, x), shape, y); });
  }

 private:
  void Compute(const od::Call& call, od::In<float> x, const common::ReducedShape& shape,
               od::Out<float> y) const {
    const od::DimVector& is_reduced = shape.is_reduced;
    if (x.size() == 0)
      return std::fill(y.begin(), y.end(),
                       is_mean_ ? std::numeric_limits<float>::quiet_NaN() : 0.F);

    // Each run of adjacent axes takes one pass, from the innermost on.
    const float* source = x.data();
    int64_t count = x.size();
    int64_t inner = 1;
    for (int axis = x.rank() - 1; count > y.size();) {
      for (; is_reduced[axis] == 0 || x.dim(axis) == 1; --axis) inner *= x.dim(axis);
      int64_t length = 1;
      for (; axis >= 0 && (is_reduced[axis] != 0 || x.dim(axis) == 1); --axis)
        length *= x.dim(axis);
      count /= length;
      float* target = count == y.size() ? y.data() : call.Scratch<float>(count).data();
      SumMiddle(call, source, count / inner, length, inner, target);
      source = target;
    }
    if (is_mean_)
      std::ranges::for_each(
          y, [divisor = static_cast<float>(shape.terms)](float& sum) { sum /= divisor; });
  }

  // x is [outer, length, inner].
  void SumMiddle(const od::Call& call, const float* x, int64_t outer, int64_t length, int64_t inner,
                 float* y) const {
    const ElementwiseRoutines& routines = context_.elementwise;
    const int64_t size = length * inner;
    // A long sum goes in parts, for the threads and for its accuracy.
    constexpr int64_t kLongest = kGrainElements / 4;
    if (inner == 1 && length > kLongest) {
      const int64_t parts = CeilDiv(length, kLongest);
      float* sums = call.Scratch<float>(outer * parts).data();
      call.ParallelFor(outer * parts, 4, [&](int64_t i, int64_t end) {
        for (; i < end; ++i)
          sums[i] = routines.sum(x + i / parts * length + i % parts * kLongest,
                                 std::min(kLongest, length - i % parts * kLongest));
      });
      return SumMiddle(call, sums, outer, parts, 1, y);
    }
    if (size > 2 * kGrainElements) {
      for (int64_t i = 0; i < outer; ++i)
        SumRows(call, context_, x + i * size, length, y + i * inner, inner);
      return;
    }
    call.ParallelFor(outer, CeilDiv(kGrainElements, size), [&](int64_t i, int64_t end) {
      std::fill(y + i * inner, y + end * inner, 0.F);
      if (size <= kShortest) return SumShort(x + i * size, end - i, length, inner, y + i * inner);
      for (; i < end; ++i) {
        if (inner == 1) {
          y[i] = routines.sum(x + i * size, length);
        } else {
          routines.add_rows(x + i * size, length, inner, y + i * inner, inner);
        }
      }
    });
  }

  const Context& context_;
  bool is_mean_;
  bool keeps_dims_;
};

}  // namespace

void SumRows(const od::Call& call, const Context& context, const float* x, int64_t rows, float* y,
             int64_t width) {
  constexpr int64_t kMaxBands = 64;
  constexpr int64_t kMinBandRows = 64;
  const auto sum_rows = [&](const float* first, int64_t count, float* sums, int64_t cols) {
    std::fill_n(sums, cols, 0.F);
    context.elementwise.add_rows(first, count, width, sums, cols);
  };
  if (width == 0) return;
  // A tall matrix is first cut down to one row for each band.
  const int64_t band =
      std::max({CeilDiv(kGrainElements, width), CeilDiv(rows, kMaxBands), kMinBandRows});
  if (rows >= 2 * band) {
    float* sums = call.Scratch<float>(CeilDiv(rows, band) * width).data();
    call.ParallelFor(rows, band, [&](int64_t begin, int64_t end) {
      sum_rows(x + begin * width, end - begin, sums + begin / band * width, width);
    });
    x = sums;
    rows = CeilDiv(rows, band);
  }
  const int64_t grain = CeilDiv(kGrainElements, (rows + 1) * kMaxLanes) * kMaxLanes;
  call.ParallelFor(width, grain, [&](int64_t begin, int64_t end) {
    sum_rows(x + begin, rows, y + begin, end - begin);
  });
}

void RegisterReductions(od::Plugin& plugin, const Context& context) {
  for (const char* op : {"Sum", "Mean"}) plugin.KernelWith<Reduce>(op, {kAnyFloat}, &context);
}

}  // namespace tuned
