// Runs a few lines of OpenCL C once for each index of a range:
//
//   Launch(call, y.size(), "y[i] = x[i] * n;", {{"x", x}, {"y", y}, {"n", 2}});
#pragma once

#include <variant>

#include "opencl.h"

namespace opencl {

// Maps an index among `dims` to an offset. In a kernel, that is `offset(layout, i)`.
struct Layout {
  static constexpr int kMaxRank = 8;

  // For an operand that is broadcast to `result`, which it must fit.
  static Layout Broadcast(od::Dims operand, od::Dims result);
  // Axes are added from the innermost out.
  void AddAxis(int64_t size, int64_t stride);

  cl_long rank = 0;
  std::array<cl_long, kMaxRank> dims{};
  std::array<cl_long, kMaxRank> strides{};
};

// A kernel sees a tensor as a pointer to its elements, and a number as a long.
struct Argument {
  std::string name;
  std::variant<od::Tensor, int64_t, Layout> value;
};

// Queues `body` for each `i` below `count`, and returns without waiting. A body that finds an index
// out of range says `FAULT(index, limit)`: the run's later kernels then do nothing, and it fails.
void Launch(const od::Call& call, int64_t count, std::string_view body,
            const std::vector<Argument>& arguments);

}  // namespace opencl
