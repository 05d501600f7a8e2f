// A case, which is a small graph with its inputs and belongs to no runtime, and a way to run it.
#pragma once

#include <opdock/opdock.h>

namespace opdock::conform {

struct Case {
  // A weight is a resource variable that nodes get the value of, and not the handle.
  enum class Role : uint8_t { kFed, kConstant, kRefVariable, kResourceVariable, kWeight };
  enum class FedShapes : uint8_t { kKnown, kWithoutBatch, kUnknown };
  struct Input {
    Tensor value;
    Role role = Role::kFed;
    bool stays_finite = false;
  };
  // Output `index` of a node or, if `node` is kInput, input `index` of the case.
  struct Source {
    int node = kInput;
    int index = 0;
  };
  struct Node {
    std::string op;
    Attrs attrs;
    std::vector<Source> sources;
    bool is_result = false;  // results run in order, and their outputs are compared
  };
  static constexpr int kInput = -1;

  int64_t LargestInput() const;
  std::string ToString() const;
  // The results, and what they need.
  Case Pruned() const;

  std::vector<Input> inputs;
  std::vector<Node> nodes;
  bool hides_shapes = false;  // so that bad input gets past the shape functions, to the kernel
  FedShapes fed_shapes = FedShapes::kKnown;  // to the graph
};

// What came of a run: the results' outputs and then the variables, or an error.
struct Outcome {
  std::vector<Tensor> values;
  std::vector<std::string> labels;
  std::optional<Error> error;
};

// A case's graph and session in one runtime.
class Trial {
 public:
  // Throws if the graph cannot be built.
  Trial(const Runtime& runtime, const Case& test, const SessionOptions& options = {});

  // Of the case's own nodes.
  std::vector<Placement> Placements();
  // `test` may differ from the first in the values that are fed. Variables start afresh.
  Outcome Run(const Case& test);
  // The same, but the variables stay as they are. Several threads may call it.
  Outcome Rerun(const Case& test);
  // After a run of one node: the first variable that no longer has its initial value, or nothing.
  std::string ChangedVariable(const Case& test);
  // How a run's outputs contradict what the shape functions said, or nothing.
  std::string AgainstStaticShapes(const Outcome& outcome) const;
  // By one input, the gradient of the sum of weights[i] * values[i]. A weight that holds nothing
  // leaves its value out, and a gradient that holds nothing is zero.
  Tensor Gradient(const Case& test, const std::vector<Tensor>& weights, int input);

 private:
  Output AddInput(const Case::Input& input, const Case& test);
  std::vector<Feed> FeedsOf(const Case& test) const;

  Graph graph_;
  Session session_;
  std::vector<Output> placeholders_;  // for each input; false for a constant
  std::vector<Operation> initializers_;
  std::vector<Operation> results_;
  std::vector<Output> outputs_;
  std::vector<Output> variables_;
  std::vector<std::string> output_labels_;
  std::vector<std::string> variable_labels_;
};

}  // namespace opdock::conform
