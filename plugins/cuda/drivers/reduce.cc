#include "drivers/reduce.h"

namespace gpu {
namespace {

constexpr int64_t kEnoughBlocks = 1024;
constexpr int64_t kLoadsPerThread = 4;  // for a team to be worth its join
constexpr int64_t kLoadsPerPart = 16;   // of a thread, for a second launch to be worth it

int64_t PowerOfTwoFor(int64_t count, int64_t most) {
  return std::bit_ceil(static_cast<uint64_t>(std::min(count, most)));
}

struct Arrangement {
  Kernel kernel;
  int64_t blocks;
  int64_t terms_at_once;  // of one output
};

// Shares a block's threads out so that neighbours read neighbouring elements.
Arrangement Arrange(ReduceArgs& args) {
  const bool keeps_innermost = args.kept.rank > 0 && args.kept.strides[0][0] == 1;
  const Divisor& innermost = (keeps_innermost ? args.kept : args.folded).dims[0];
  const Lanes lanes =
      LanesFor(static_cast<od_dtype>(args.input.dtype), innermost.value(),
               {args.input, args.fold.factors, keeps_innermost ? args.fold.centers : Array()});
  const int64_t term_lanes = keeps_innermost ? 1 : CountOf(lanes);
  const int64_t teams = args.outputs / (keeps_innermost ? CountOf(lanes) : 1);
  const int64_t widest = keeps_innermost ? kThreads / PowerOfTwoFor(teams, kWarp) : kThreads;
  args.lanes_are_outputs = keeps_innermost ? 1 : 0;
  args.width = PowerOfTwoFor(args.terms / (term_lanes * kLoadsPerThread), widest);
  args.step = keeps_innermost ? kThreads / args.width : 1;
  args.terms_per_part = args.terms;
  return {ReduceKernel(lanes, args.fold.op), BlocksFor(teams, kThreads / args.width),
          args.width * term_lanes};
}

}  // namespace

void Reduce(const od::Call& call, const Fold& fold, const Operand& x, od::Dims reduced,
            Array output) {
  ReduceArgs args{.fold = fold, .input = x.array, .output = output, .outputs = 1, .terms = 1};
  for (size_t axis = 0; axis < x.dims.size(); ++axis) {
    if (reduced[axis] == 0 && x.dims[axis] == 0) return;
  }
  const bool is_empty = std::ranges::count(x.dims, 0) > 0;
  for (int64_t axis = std::ssize(x.dims) - 1, stride = 1; axis >= 0; --axis) {
    const bool folds = reduced[axis] != 0;
    const int64_t size = folds && is_empty ? 0 : x.dims[axis];
    (folds ? args.terms : args.outputs) *= size;
    AddAxis(folds ? args.folded : args.kept, size, {stride});
    stride *= size;
  }
  const auto [kernel, blocks, terms_at_once] = Arrange(args);
  const int64_t parts =
      std::min(args.terms / (terms_at_once * kLoadsPerPart), kEnoughBlocks / blocks);
  if (parts <= 1) return Launch(call, kernel, blocks, args);

  // With few outputs the terms are shared out too, and a further launch joins the parts.
  const std::array partial_dims = {parts, args.outputs};
  args.output = ArrayOf(call.Temporary(OD_FLOAT64, partial_dims));
  args.fold.divisor = 1;
  args.terms_per_part = CeilDiv(args.terms, parts * terms_at_once) * terms_at_once;
  Launch(call, kernel, blocks, args, parts);
  Reduce(call, {.op = fold.op, .divisor = fold.divisor}, {args.output, partial_dims},
         std::array<int64_t, 2>{1, 0}, output);
}

Rows RowsOf(od::Tensor tensor, Lanes lanes) {
  const int64_t length = tensor.dims().back();
  const int64_t loads = length / CountOf(lanes);
  // Up to a warp, a wider team reads more of a cache line at once, and needs no barrier.
  const int64_t width =
      std::max(PowerOfTwoFor(loads / 2, kWarp), PowerOfTwoFor(loads / kLoadsPerThread, kThreads));
  return {tensor.size() / length, length, width};
}

}  // namespace gpu
