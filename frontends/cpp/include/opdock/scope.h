// Where the op builders put their operations: a graph, a name prefix and control dependencies.
#pragma once

#include <opdock/input.h>

namespace opdock {

// Immutable, thread-safe and cheap to derive from.
class Scope {
 public:
  explicit Scope(const Runtime& runtime) : Scope(Graph(runtime)) {}
  explicit Scope(Graph graph);

  // Names in the result begin with "prefix/".
  Scope With(std::string_view prefix) const;
  // For one operation, which gets exactly this name after the prefix. Others are named after their
  // op, with a number if that name is taken.
  Scope Named(std::string name) const;
  // Operations of the result run after these.
  Scope After(const std::vector<Operation>& operations) const;

  Graph& graph() const;
  // The prefix and `stem`, with a number if the graph or an earlier call has that name.
  std::string UniqueName(std::string_view stem) const;

  // Starts an operation with this scope's name and control dependencies, for an op of any plugin.
  OperationBuilder NewOperation(const std::string& op) const;
  // The input as a value of the graph. A literal becomes `dtype` if one is given, and is refused
  // if that cannot hold it.
  Output Value(const Input& input, DType dtype = DType::kNone) const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::string prefix_;
  std::string name_;
  std::vector<Operation> control_inputs_;
};

}  // namespace opdock
