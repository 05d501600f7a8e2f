// Reductions and softmax. Sums are kept in double, in an order that depends on the shape alone.
#include "kernels/elements.h"

namespace gpu {
namespace {

struct Reduce {
  using Args = ReduceArgs;

  OD_KERNEL static double Start(ReduceOp op) {
    switch (op) {
      case ReduceOp::kProduct: return 1;
      case ReduceOp::kMax: return -kInfinity<double>;
      case ReduceOp::kMin: return kInfinity<double>;
      default: return 0;
    }
  }

  OD_KERNEL static double Join(ReduceOp op, double a, double b) {
    switch (op) {
      case ReduceOp::kProduct: return a * b;
      case ReduceOp::kMax: return Larger(a, b);
      case ReduceOp::kMin: return Smaller(a, b);
      default: return a + b;
    }
  }

  OD_KERNEL static void Run(const Args& args, Block block) {
    OD_SHARED double totals[kThreads];
    const auto width = static_cast<int>(args.width);
    const auto step = static_cast<int>(args.step);
    const int outputs = kThreads / width;
    const int64_t begin = block.item * args.terms_per_part;
    const int64_t end = std::min(begin + args.terms_per_part, args.terms);
    for (int64_t first = block.index * outputs; first < args.outputs;
         first += block.blocks * outputs) {
      const auto output_of = [&](int thread) {
        return first + (step == 1 ? thread / width : thread % step);
      };
      block.ForEachThread([&](int thread) {
        double total = Start(args.op);
        if (output_of(thread) < args.outputs) {
          const int64_t base = args.kept.At(output_of(thread))[0];
          for (int64_t term = begin + thread / step % width; term < end; term += width) {
            const auto x = Load<double>(args.input, base + args.folded.At(term)[0]);
            total = Join(args.op, total, args.op == ReduceOp::kSumOfSquares ? x * x : x);
          }
        }
        totals[thread] = total;
      });
      block.Fold(totals, width, step, [&](double a, double b) { return Join(args.op, a, b); });
      block.ForEachThread([&](int thread) {
        if (thread / step % width != 0 || output_of(thread) >= args.outputs) return;
        Store(args.output, block.item * args.outputs + output_of(thread),
              totals[thread] / static_cast<double>(args.divisor));
      });
    }
  }
};

template <class Wide>
struct Softmax {
  using Args = SoftmaxArgs;

  OD_KERNEL static void Run(const Args& args, Block block) {
    // Each holds a value for each thread, and then each row's result at its first thread.
    OD_SHARED double largest[kThreads];
    OD_SHARED double totals[kThreads];
    OD_SHARED double losses[kThreads];
    const auto width = static_cast<int>(args.width);
    const int rows = kThreads / width;
    const auto add = [](double a, double b) { return a + b; };
    for (int64_t first = block.index * rows; first < args.rows; first += block.blocks * rows) {
      // Folds `term(row, class, the row's first thread)` over each row.
      const auto fold = [&](double* values, double start, const auto& join, const auto& term) {
        block.ForEachThread([&](int thread) {
          const int64_t row = first + thread / width;
          double value = start;
          for (int64_t k = thread % width; row < args.rows && k < args.classes; k += width) {
            value = join(value, term(row, k, thread / width * width));
          }
          values[thread] = value;
        });
        block.Fold(values, width, 1, join);
      };
      const auto shifted = [&](int64_t row, int64_t k, int head) {
        return Load<Wide>(args.logits, row * args.classes + k) - static_cast<Wide>(largest[head]);
      };
      fold(
          largest, -kInfinity<double>, [](double a, double b) { return Larger(a, b); },
          [&](int64_t row, int64_t k, int) {
            return Load<Wide>(args.logits, row * args.classes + k);
          });
      fold(totals, 0, add,
           [&](int64_t row, int64_t k, int head) { return std::exp(shifted(row, k, head)); });
      fold(losses, 0, add, [&](int64_t row, int64_t k, int head) {
        return Finish(args, row, k, shifted(row, k, head), static_cast<Wide>(totals[head]));
      });
      block.ForEachThread([&](int thread) {
        const int64_t row = first + thread / width;
        if (args.losses.data == nullptr || thread % width != 0 || row >= args.rows) return;
        Store(args.losses, row, static_cast<Wide>(losses[thread]));
      });
    }
  }

  // Writes one element of the output, and returns its share of the loss.
  OD_KERNEL static Wide Finish(const Args& args, int64_t row, int64_t k, Wide shifted, Wide total) {
    const int64_t at = row * args.classes + k;
    if (args.op == SoftmaxOp::kLogSoftmax) {
      Store(args.output, at, shifted - std::log(total));
      return 0;
    }
    const bool is_dense = args.op == SoftmaxOp::kCrossEntropy;
    const bool is_label =
        args.op == SoftmaxOp::kSparseCrossEntropy && Load<int64_t>(args.labels, row) == k;
    const Wide target = is_dense ? Load<Wide>(args.labels, at) : static_cast<Wide>(is_label);
    Store(args.output, at, std::exp(shifted) / total - target);
    return is_dense || is_label ? target * (std::log(total) - shifted) : 0;
  }
};

}  // namespace

Kernel ReduceKernel() { return KernelOf<Reduce>(); }

Kernel SoftmaxKernel(od_dtype dtype) {
  return dtype == OD_FLOAT64 ? KernelOf<Softmax<double>>() : KernelOf<Softmax<float>>();
}

}  // namespace gpu
