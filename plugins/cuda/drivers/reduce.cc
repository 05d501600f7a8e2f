#include "drivers/reduce.h"

#include <bit>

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

}  // namespace

void Reduce(const od::Call& call, ReduceOp op, od::Tensor x, od::Dims reduced, od::Tensor output,
            int64_t divisor) {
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

}  // namespace gpu
