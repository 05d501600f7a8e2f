// Mends cuDNN's convolutions. They may multiply zeros for padding and for the gaps of a stride,
// which makes NaN where a filter or a dy is infinite. A true NaN ends its sum early, so a model
// that has diverged costs little more than one that has not.
#include "kernels/elements.h"

namespace gpu {
namespace {

OD_KERNEL int64_t Cell(const Extent& axis, int64_t output, int64_t tap) {
  return output * axis.stride - axis.pad + tap * axis.dilation;
}

OD_KERNEL bool IsInside(const Extent& axis, int64_t cell) { return cell >= 0 && cell < axis.input; }

// The output whose window has `tap` on `cell`, or a negative number if there is none.
OD_KERNEL int64_t Reader(const Extent& axis, int64_t cell, int64_t tap) {
  const int64_t start = cell + axis.pad - tap * axis.dilation;
  if (start % axis.stride != 0 || start / axis.stride >= axis.output) return -1;
  return start / axis.stride;
}

template <class Wide>
struct Resum {
  using Args = ResumArgs;

  OD_KERNEL static Wide At(const Strided& tensor, int64_t n, int64_t c, int64_t h, int64_t w) {
    const auto& strides = tensor.strides;
    return Load<Wide>(tensor.array,
                      n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3]);
  }

  OD_KERNEL static Wide Output(const Args& args, int64_t image, int64_t k, int64_t p, int64_t q) {
    const int64_t first_channel = k / args.group_outputs * args.group_inputs;
    Wide sum = 0;
    for (int64_t tap = 0; tap < args.rows.window * args.cols.window && !std::isnan(sum); ++tap) {
      const int64_t r = tap / args.cols.window;
      const int64_t s = tap % args.cols.window;
      const int64_t row = Cell(args.rows, p, r);
      const int64_t col = Cell(args.cols, q, s);
      if (!IsInside(args.rows, row) || !IsInside(args.cols, col)) continue;
      OD_NO_UNROLL
      for (int64_t c = 0; c < args.group_inputs; ++c)
        sum += At(args.x, image, first_channel + c, row, col) * At(args.w, k, c, r, s);
    }
    return sum;
  }

  OD_KERNEL static Wide Input(const Args& args, int64_t image, int64_t c, int64_t row,
                              int64_t col) {
    const int64_t first_k = c / args.group_inputs * args.group_outputs;
    Wide sum = 0;
    for (int64_t tap = 0; tap < args.rows.window * args.cols.window && !std::isnan(sum); ++tap) {
      const int64_t r = tap / args.cols.window;
      const int64_t s = tap % args.cols.window;
      const int64_t p = Reader(args.rows, row, r);
      const int64_t q = Reader(args.cols, col, s);
      if (p < 0 || q < 0) continue;
      OD_NO_UNROLL
      for (int64_t k = first_k; k < first_k + args.group_outputs; ++k)
        sum += At(args.y, image, k, p, q) * At(args.w, k, c % args.group_inputs, r, s);
    }
    return sum;
  }

  OD_KERNEL static Wide Filter(const Args& args, int64_t k, int64_t c, int64_t r, int64_t s) {
    const int64_t channel = k / args.group_outputs * args.group_inputs + c;
    Wide sum = 0;
    for (int64_t line = 0; line < args.batch * args.rows.output && !std::isnan(sum); ++line) {
      const int64_t image = line / args.rows.output;
      const int64_t p = line % args.rows.output;
      const int64_t row = Cell(args.rows, p, r);
      if (!IsInside(args.rows, row)) continue;
      Wide line_sum = 0;
      OD_NO_UNROLL
      for (int64_t q = 0; q < args.cols.output; ++q) {
        const int64_t col = Cell(args.cols, q, s);
        if (IsInside(args.cols, col))
          line_sum += At(args.x, image, channel, row, col) * At(args.y, image, k, p, q);
      }
      sum += line_sum;
    }
    return sum;
  }

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    if (args.witness != nullptr && std::isfinite(*args.witness)) return;
    const Strided& goal =
        args.goal == Goal::kInput ? args.x : (args.goal == Goal::kFilter ? args.w : args.y);
    thread.ForEachIndex(args.count, [&](int64_t i) {
      if (!std::isnan(Load<Wide>(goal.array, i))) return;
      const auto along = [&](int axis) { return i / goal.strides[axis] % args.dims[axis]; };
      Wide sum = 0;
      switch (args.goal) {
        case Goal::kInput: sum = Input(args, along(0), along(1), along(2), along(3)); break;
        case Goal::kFilter: sum = Filter(args, along(0), along(1), along(2), along(3)); break;
        case Goal::kOutput: sum = Output(args, along(0), along(1), along(2), along(3)); break;
      }
      Store(goal.array, i, sum);
    });
  }
};

}  // namespace

Kernel ResumKernel(od_dtype dtype) {
  return dtype == OD_FLOAT64 ? KernelOf<Resum<double>>() : KernelOf<Resum<float>>();
}

}  // namespace gpu
