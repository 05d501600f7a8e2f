// A graph on the minimal host, with std-ops and cpu-portable loaded.
#pragma once

#include <gtest/gtest.h>

#include "ir/graph_state.h"
#include "passes/passes.h"

namespace opdock::internal {

class MinimalHost : public ::testing::Test {
 protected:
  using PassFunction = void (*)(const Planner&, WorkGraph&);

  MinimalHost();

  // A node's first output. The node is named after its op, unless `name` is given.
  Edge Add(const std::string& op, std::vector<Edge> inputs = {}, Attrs attrs = {},
           const std::string& name = "");
  Edge Input(const std::string& name, DType dtype = DType::kFloat32);
  Edge Constant(const std::string& name, float value);
  Edge Variable(const std::string& name);
  Edge Read(Edge variable);
  // The result of `while (x < limit) x = Square(x)`, built from Enter, Merge and their kin.
  Edge SquareUntil(Edge x, Edge limit);

  // Expands the request, and runs the given passes on it.
  WorkGraph Run(const Request& request, std::initializer_list<PassFunction> passes = {});
  // The same, printed: see passes/print.h. It starts with a newline, like the literals in the
  // tests.
  std::string After(const Request& request, std::initializer_list<PassFunction> passes = {});

  const std::shared_ptr<GraphState> graph_;
  const MutexLock<RecursiveMutex> lock_;
  const SessionOptions options_;
  const Planner planner_;
};

}  // namespace opdock::internal
