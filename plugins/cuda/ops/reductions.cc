// Reductions along axes.
#include "common/reduction.h"
#include "drivers/reduce.h"

namespace gpu {
namespace {

struct Entry {
  const char* name;
  ReduceOp op;
};

class Reduction {
 public:
  Reduction(const od::Node& node, const Entry& entry)
      : op_(entry.op), averages_(node.op() == "Mean"), keep_dims_(node.Bool("keep_dims")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor axes) const {
    const common::ReducedShape shape(x.dims(), axes, keep_dims_);
    if (shape.terms == 1) return call.Share(0, x, shape.result);
    Reduce(call, {.op = op_, .divisor = averages_ ? shape.terms : 1}, x, shape.is_reduced,
           ArrayOf(call.Output(0, shape.result)));
  }

 private:
  ReduceOp op_;
  bool averages_;
  bool keep_dims_;
};

void L2Loss(od::Call& call, od::Tensor x) {
  Reduce(call, {.squares = 1, .divisor = 2}, x, od::DimVector(x.rank(), 1),
         ArrayOf(call.Output(0, {})));
}

}  // namespace

void RegisterReductions(od::Plugin& plugin, const Settings& /*settings*/) {
  static constexpr auto kEntries = std::to_array<Entry>({{"Sum", ReduceOp::kSum},
                                                         {"Mean", ReduceOp::kSum},
                                                         {"Prod", ReduceOp::kProduct},
                                                         {"Max", ReduceOp::kMax},
                                                         {"Min", ReduceOp::kMin}});
  for (const Entry& entry : kEntries) {
    plugin.KernelWith<Reduction>(entry.name, {kFloats}, &entry, OnGpu(od::Args(1)));
  }
  plugin.Kernel<L2Loss>("L2Loss", {kFloats}, OnGpu());
}

}  // namespace gpu
