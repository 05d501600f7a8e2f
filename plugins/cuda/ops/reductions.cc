// Reductions along axes.
#include <bit>

#include "common/reduction.h"
#include "ops/ops.h"

namespace gpu {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kEnoughBlocks = 1024;
constexpr int64_t kTermsPerThread = 16;  // fewer do not repay a second launch

int64_t PowerOfTwoFor(int64_t count, int64_t most) {
  return std::bit_ceil(static_cast<uint64_t>(std::min(count, most)));
}

// Shares a block's threads out so that neighbours read neighbouring elements. Returns the blocks.
int64_t Arrange(ReduceArgs& args) {
  if (args.kept.rank > 0 && args.kept.strides[0][0] == 1) {
    args.width = std::min(kThreads / PowerOfTwoFor(args.outputs, kWarp),
                          PowerOfTwoFor(args.terms, kThreads));
    args.step = kThreads / args.width;
  } else {
    args.width = PowerOfTwoFor(args.terms / 4, kThreads);
    args.step = 1;
  }
  args.terms_per_part = args.terms;
  return BlocksFor(args.outputs, kThreads / args.width);
}

// Folds the axes that `reduced` marks, and divides by `divisor`.
void Reduce(const od::Call& call, ReduceOp op, od::Tensor x, od::Dims reduced, od::Tensor output,
            int64_t divisor = 1) {
  if (output.size() == 0) return;
  ReduceArgs args{.op = op,
                  .input = ArrayOf(x),
                  .output = ArrayOf(output),
                  .outputs = output.size(),
                  .terms = x.size() / output.size(),
                  .divisor = divisor};
  for (int64_t axis = x.rank() - 1, stride = 1; axis >= 0; stride *= x.dim(axis--)) {
    AddAxis(reduced[axis] != 0 ? args.folded : args.kept, x.dim(axis), {stride});
  }
  const int64_t blocks = Arrange(args);
  const int64_t parts =
      std::min(args.terms / (args.width * kTermsPerThread), kEnoughBlocks / blocks);
  if (parts <= 1) return Launch(call, ReduceKernel(), blocks, args);

  // With few outputs the terms are shared out too, and a second launch joins the parts.
  const Array partials = ArrayOf(call.Temporary(OD_FLOAT64, std::array{parts, args.outputs}));
  ReduceArgs join{.op = op == ReduceOp::kSumOfSquares ? ReduceOp::kSum : op,
                  .input = partials,
                  .output = args.output,
                  .outputs = args.outputs,
                  .terms = parts,
                  .divisor = divisor};
  AddAxis(join.kept, args.outputs, {1});
  AddAxis(join.folded, parts, {args.outputs});
  const int64_t join_blocks = Arrange(join);
  args.output = partials;
  args.divisor = 1;
  args.terms_per_part = CeilDiv(args.terms, parts);
  Launch(call, ReduceKernel(), blocks, args, parts);
  Launch(call, ReduceKernel(), join_blocks, join);
}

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
    Reduce(call, op_, x, shape.is_reduced, call.Output(0, shape.result),
           averages_ ? shape.terms : 1);
  }

 private:
  ReduceOp op_;
  bool averages_;
  bool keep_dims_;
};

class BiasAddGrad {
 public:
  explicit BiasAddGrad(const od::Node& node) : channels_first_(node.Str("data_format") == "NCHW") {}

  void operator()(od::Call& call, od::Tensor gradient) const {
    RequireMinRank(gradient, 2, "out_backprop");
    const int axis = channels_first_ ? 1 : gradient.rank() - 1;
    od::DimVector reduced(gradient.rank(), 1);
    reduced[axis] = 0;
    Reduce(call, ReduceOp::kSum, gradient, reduced,
           call.Output(0, gradient.dims().subspan(axis, 1)));
  }

 private:
  bool channels_first_;
};

void L2Loss(od::Call& call, od::Tensor x) {
  Reduce(call, ReduceOp::kSumOfSquares, x, od::DimVector(x.rank(), 1), call.Output(0, {}), 2);
}

}  // namespace

void RegisterReductions(od::Plugin& plugin) {
  static constexpr auto kEntries = std::to_array<Entry>({{"Sum", ReduceOp::kSum},
                                                         {"Mean", ReduceOp::kSum},
                                                         {"Prod", ReduceOp::kProduct},
                                                         {"Max", ReduceOp::kMax},
                                                         {"Min", ReduceOp::kMin}});
  for (const Entry& entry : kEntries) {
    plugin.KernelWith<Reduction>(entry.name, {kFloats}, &entry, OnGpu(od::Args(1)));
  }
  plugin.Kernel<BiasAddGrad>("BiasAddGrad", {kFloats}, OnGpu());
  plugin.Kernel<L2Loss>("L2Loss", {kFloats}, OnGpu());
}

}  // namespace gpu
