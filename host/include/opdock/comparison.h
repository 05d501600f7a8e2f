// How a candidate's kernels differ from the active ones. See docs/hot-swap.md.
//
// Both sides run on copies of the session's state. Each node of the candidate gets the inputs that
// it had on the active side, so a difference belongs to the node that shows it.
#pragma once

#include <opdock/tensor.h>

#include <chrono>
#include <optional>

namespace opdock {

// A difference is the largest gap between two elements, over the largest finite magnitude in the
// active side's tensor. Unequal shapes, integers or strings, and a failure, count as infinite.
inline constexpr double kDefaultTolerance = 1e-4;

struct OpComparison {
  std::string op;  // or several, joined by "+", that one side runs as one kernel
  std::string active_plugin;
  std::string candidate_plugin;
  int64_t calls = 0;
  double largest_difference = 0;
  std::chrono::nanoseconds active_time{};
  std::chrono::nanoseconds candidate_time{};
};

// The first node whose difference is above the tolerance.
struct Divergence {
  std::string node;
  std::string op;
  std::string plugin;
  double difference = 0;
  std::string detail;  // which element, or what failed
  // A GraphDef that repeats it: the node comes last, and is fed through input_0, input_1, ...
  // Empty if the node takes a handle to anything but a variable.
  std::string graph_def;
  std::vector<Tensor> inputs;
};

struct Comparison {
  // A table of the ops, and the divergence.
  std::string ToString() const;

  int64_t runs = 0;
  std::vector<OpComparison> ops;  // those whose kernels differ, sorted by name
  std::optional<Divergence> divergence;
};

}  // namespace opdock
