// A graph of operations. It only grows, and each operation is checked as it is added.
#pragma once

#include <opdock/runtime.h>

#include <optional>

namespace opdock {

namespace internal {
struct Node;
class GraphState;
}  // namespace internal

class Output;
struct Consumer;

// A handle to a node, valid as long as its graph. Nodes never change, so any thread may read them.
class Operation {
 public:
  Operation() = default;
  explicit Operation(const internal::Node* node) : node_(node) {}

  explicit operator bool() const { return node_ != nullptr; }
  const internal::Node* node() const { return node_; }

  const std::string& name() const;
  const std::string& op() const;
  const std::string& device() const;
  const Attrs& attrs() const;          // with defaults and inferred types filled in
  const Signature& signature() const;  // empty if no plugin defines the op
  bool is_stateful() const;
  int input_count() const;
  Output input(int index) const;
  std::vector<Output> inputs() const;
  std::vector<Operation> control_inputs() const;
  int output_count() const;
  Output output(int index) const;
  std::vector<Output> outputs() const;
  std::vector<Consumer> consumers() const;  // those added so far

  bool operator==(const Operation& other) const = default;

 private:
  const internal::Node* node_ = nullptr;
};

// One output of an operation. An operation converts to its first.
class Output {
 public:
  Output() = default;
  Output(Operation operation, int index = 0) : operation_(operation), index_(index) {}

  explicit operator bool() const { return static_cast<bool>(operation_); }
  Operation operation() const { return operation_; }
  int index() const { return index_; }

  std::string name() const;  // "node:index"
  DType dtype() const;
  bool is_ref() const;
  const Shape& shape() const;  // the static shape
  // For a resource handle, what is known of the variable behind it.
  DType held_dtype() const;
  const Shape& held_shape() const;

  bool operator==(const Output& other) const = default;

 private:
  Operation operation_;
  int index_ = 0;
};

// An edge that leaves an operation. Both indices are -1 for a control edge.
struct Consumer {
  int output = 0;
  Operation operation;
  int input = 0;
};

// Describes one operation. Errors are held back until Finish.
class OperationBuilder {
 public:
  // One call of Input or InputList for each argument of the op, in order.
  OperationBuilder& Input(Output input);
  OperationBuilder& InputList(const std::vector<Output>& inputs);
  OperationBuilder& ControlInput(Operation before);
  OperationBuilder& Attr(const std::string& name, AttrValue value);
  // Such as "/device:GPU:1". A rule of the config overrides it.
  OperationBuilder& Device(std::string device);

  // Checks the operation, infers its types and shapes, and adds it.
  Operation Finish();

 private:
  friend class Graph;
  OperationBuilder(std::shared_ptr<internal::GraphState> graph, std::string op, std::string name);

  std::shared_ptr<internal::GraphState> graph_;
  std::string op_;
  std::string name_;
  std::string device_;
  std::vector<Output> inputs_;
  std::vector<int> argument_sizes_;  // -1 for a single input
  std::vector<Operation> control_inputs_;
  Attrs attrs_;
};

enum class GraphFormat : uint8_t { kBinary, kText };

struct ImportOptions {
  GraphFormat format = GraphFormat::kBinary;
  std::string prefix;  // "p" turns node "a" into "p/a"
  // Whether a prefix, or without one a node's name, that is taken gets a suffix such as "_1".
  bool uniquify_prefix = false;
  bool uniquify_names = false;
  std::string default_device;
  // What imported nodes read instead of a node's output. Index -1 stands for its control edges.
  std::map<std::pair<std::string, int>, Output> input_map;
  std::vector<Operation> control_inputs;  // run before every imported node
  // What to report, by the GraphDef's own names.
  std::vector<std::pair<std::string, int>> return_outputs;
  std::vector<std::string> return_operations;
};

struct ImportResults {
  std::vector<Output> outputs;
  std::vector<Operation> operations;
  // The keys of `input_map` that the GraphDef neither has nor reads.
  std::vector<std::pair<std::string, int>> unknown_inputs;
};

// The part of a graph that becomes a function.
struct FunctionSpec {
  std::string name;
  std::vector<Output> inputs;
  std::vector<Output> outputs;
  std::vector<Operation> effects;  // run on every call, although no output needs them
};

// Thread-safe, also while sessions run it. Copies refer to the same graph.
class Graph {
 public:
  explicit Graph(const Runtime& runtime);

  // `op` is an op or a function of this graph. An empty name picks an unused one.
  OperationBuilder NewOperation(std::string op, std::string name = "");
  // The same in one call. The inputs are flat: a list argument takes one place for each tensor.
  Operation Add(std::string op, const std::vector<Output>& inputs = {}, Attrs attrs = {},
                std::string name = "");
  Output Constant(Tensor value, std::string name = "");

  Operation FindOperation(std::string_view name) const;  // false if there is none
  // By "node" or "node:index". Throws NOT_FOUND.
  Output GetOutput(std::string_view name) const;
  std::vector<Operation> Operations() const;     // in the order added
  Operation OperationAt(size_t position) const;  // in that order; false past the end
  // How many nodes of each op the graph and its functions hold.
  std::map<std::string, int64_t> CountOps() const;

  // Adds a serialized GraphDef, with its functions. A node of an unknown op is kept, and fails only
  // the runs that need it.
  ImportResults Import(std::string_view graph_def, const ImportOptions& options = {});
  std::string Export(GraphFormat format = GraphFormat::kBinary) const;

  // Adds nodes that compute, for each x, the sum over the ys of dy/dx. `seeds` weights the ys, and
  // defaults to ones. A result is false if every path from that x passes a StopGradient. The nodes
  // are named under `scope`, which must be unused; by default "gradients", "gradients_1" and so on.
  std::vector<Output> AddGradients(const std::vector<Output>& ys, const std::vector<Output>& xs,
                                   const std::vector<Output>& seeds = {},
                                   const std::string& scope = "");

  // Adds to what is known of the output's static shape, for the nodes that are added later. No run
  // checks it. Throws if it contradicts what is known.
  void RefineShape(Output output, const Shape& shape);

  // The value, if it follows from constants and static shapes alone.
  std::optional<Tensor> EvaluateConstant(Output output) const;

  // Makes a function of what lies between the spec's inputs and outputs in `body`.
  void AddFunction(const Graph& body, const FunctionSpec& spec);
  // Names the function g(x1..xN, dy1..dyM) -> (dx1..dxN) that stands for the gradient of
  // `function`.
  void SetGradient(const std::string& function, const std::string& gradient);

 private:
  friend class internal::GraphState;
  friend class Model;
  friend class Session;
  std::shared_ptr<internal::RuntimeState> runtime_;
  std::shared_ptr<internal::GraphState> state_;
};

}  // namespace opdock
