// Sum and Mean.

#include "common/reduction.h"
#include "context.h"

namespace tuned {
namespace {

class Reduce {
 public:
  Reduce(const od::Node& node, const Context& context)
      : context_(context), is_mean_(node.op() == "Mean"), keeps_dims_(node.Bool("keep_dims")) {}

  void operator()(od::Call& call, od::In<float> x, od::Tensor axes) const {
    const auto [is_reduced, dims, terms] = common::ReducedShape(x.dims(), axes, keeps_dims_);
    if (terms == 1) return call.Share(0, x, dims);
    const od::Out<float> y = call.Output<float>(0, dims);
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
      std::ranges::for_each(y,
                            [divisor = static_cast<float>(terms)](float& sum) { sum /= divisor; });
  }

 private:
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
      for (; i < end; ++i)
        inner == 1 ? void(y[i] = routines.sum(x + i * size, length))
                   : routines.add_rows(x + i * size, length, inner, y + i * inner, inner);
    });
  }

  const Context& context_;
  bool is_mean_;
  bool keeps_dims_;
};

}  // namespace

void RegisterReductions(od::Plugin& plugin, const Context& context) {
  for (const char* op : {"Sum", "Mean"}) plugin.KernelWith<Reduce>(op, {kFloat32}, &context);
}

}  // namespace tuned
