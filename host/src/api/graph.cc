// The public Graph, Operation and Output.

#include "autodiff/gradients.h"
#include "base/errors.h"
#include "formats/graph_def.h"
#include "ir/export.h"
#include "ir/graph_state.h"
#include "ir/import.h"
#include "services/runtime_state.h"

namespace opdock {
namespace {

using internal::Edge;
using internal::EdgesOf;
using internal::MutexLock;
using internal::Node;
using internal::NodesOf;

const Node& Checked(const Node* node) {
  internal::Require(node != nullptr, "the operation is null");
  return *node;
}

const internal::ValueInfo& InfoOf(Output output) {
  const Edge edge = internal::EdgeOf(output);
  Checked(edge.node).owner->RequireOwn(edge);
  return edge.info();
}

std::vector<Output> OutputsOf(std::span<const Edge> edges) {
  std::vector<Output> outputs;
  outputs.reserve(edges.size());
  for (const Edge& edge : edges) outputs.emplace_back(Operation(edge.node), edge.index);
  return outputs;
}

Operation AddTo(internal::GraphState& graph, internal::NodeSpec spec) {
  if (!spec.name.empty()) internal::RequireValidName(spec.name);
  return Operation(graph.Atomically([&] { return &graph.nodes.Add(std::move(spec)); }));
}

}  // namespace

const std::string& Operation::name() const { return Checked(node_).name; }
const std::string& Operation::op() const { return Checked(node_).op_name; }
const std::string& Operation::device() const { return Checked(node_).device; }
const Attrs& Operation::attrs() const { return Checked(node_).attrs; }
std::vector<Output> Operation::inputs() const { return OutputsOf(Checked(node_).inputs); }
const Signature& Operation::signature() const { return Checked(node_).op->signature; }
bool Operation::is_stateful() const { return Checked(node_).op->Has(OD_OP_STATEFUL); }
int Operation::input_count() const { return static_cast<int>(Checked(node_).inputs.size()); }
int Operation::output_count() const { return static_cast<int>(Checked(node_).outputs.size()); }
Output Operation::output(int index) const { return {*this, index}; }

Output Operation::input(int index) const {
  internal::Require(index >= 0 && index < input_count(), "node '{}' has no input {}", name(),
                    index);
  return {Operation(node_->inputs[index].node), node_->inputs[index].index};
}

std::vector<Consumer> Operation::consumers() const {
  const internal::NodeSet& nodes = *Checked(node_).owner;
  const MutexLock lock(nodes.library().mutex);
  std::vector<Consumer> consumers;
  for (const Node* consumer : nodes.ConsumersOf(*node_)) {
    for (int i = 0; i < std::ssize(consumer->inputs); ++i) {
      const Edge input = consumer->inputs[i];
      if (input.node == node_) consumers.push_back({input.index, Operation(consumer), i});
    }
    if (std::ranges::count(consumer->controls, node_) > 0) {
      consumers.push_back({-1, Operation(consumer), -1});
    }
  }
  return consumers;
}

std::vector<Operation> Operation::control_inputs() const {
  return {Checked(node_).controls.begin(), Checked(node_).controls.end()};
}

std::vector<Output> Operation::outputs() const {
  std::vector<Output> outputs(output_count());
  for (int i = 0; i < output_count(); ++i) outputs[i] = output(i);
  return outputs;
}

std::string Output::name() const { return fmt::format("{}:{}", operation_.name(), index_); }
DType Output::dtype() const { return InfoOf(*this).dtype; }
bool Output::is_ref() const { return InfoOf(*this).is_ref; }
const Shape& Output::shape() const { return InfoOf(*this).shape; }
DType Output::held_dtype() const { return InfoOf(*this).held_dtype; }
const Shape& Output::held_shape() const { return InfoOf(*this).held_shape; }

OperationBuilder::OperationBuilder(std::shared_ptr<internal::GraphState> graph, std::string op,
                                   std::string name)
    : graph_(std::move(graph)), op_(std::move(op)), name_(std::move(name)) {}

OperationBuilder& OperationBuilder::Input(Output input) {
  inputs_.push_back(input);
  argument_sizes_.push_back(-1);
  return *this;
}

OperationBuilder& OperationBuilder::InputList(const std::vector<Output>& inputs) {
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
  argument_sizes_.push_back(static_cast<int>(inputs.size()));
  return *this;
}

OperationBuilder& OperationBuilder::ControlInput(Operation before) {
  control_inputs_.push_back(before);
  return *this;
}

OperationBuilder& OperationBuilder::Attr(const std::string& name, AttrValue value) {
  attrs_.insert_or_assign(name, std::move(value));
  return *this;
}

OperationBuilder& OperationBuilder::Device(std::string device) {
  device_ = std::move(device);
  return *this;
}

Operation OperationBuilder::Finish() {
  return AddTo(*graph_, {op_,
                         name_,
                         EdgesOf(inputs_),
                         attrs_,
                         NodesOf(control_inputs_),
                         device_,
                         {.argument_sizes = &argument_sizes_}});
}

Graph::Graph(const Runtime& runtime)
    : runtime_(runtime.state_),
      state_(std::make_shared<internal::GraphState>(
          std::shared_ptr<internal::Registry>(runtime_, &runtime_->registry))) {}

OperationBuilder Graph::NewOperation(std::string op, std::string name) {
  return {state_, std::move(op), std::move(name)};
}

Operation Graph::Add(std::string op, const std::vector<Output>& inputs, Attrs attrs,
                     std::string name) {
  return AddTo(*state_, {std::move(op), std::move(name), EdgesOf(inputs), std::move(attrs)});
}

Output Graph::Constant(Tensor value, std::string name) {
  const DType dtype = value.dtype();
  return Add("Const", {}, {{"dtype", dtype}, {"value", std::move(value)}}, std::move(name));
}

Operation Graph::FindOperation(std::string_view name) const {
  const MutexLock lock(state_->library.mutex);
  return Operation(state_->nodes.Find(name));
}

Output Graph::GetOutput(std::string_view name) const {
  const auto [node_name, index] = internal::SplitOutputName(name);
  const Operation operation = FindOperation(node_name);
  if (!operation) {
    std::vector<std::string> names;
    for (const Operation& other : Operations()) names.push_back(other.name());
    internal::Fail(Code::kNotFound, "the graph has no node named '{}'{}", node_name,
                   internal::Suggestion(node_name, names));
  }
  if (index < 0 || index >= operation.output_count()) {
    internal::RequireKnownOp(*operation.node());
    internal::Fail(Code::kNotFound, "there is no output '{}': node '{}' has {} outputs", name,
                   node_name, operation.output_count());
  }
  return {operation, index};
}

std::vector<Operation> Graph::Operations() const {
  const MutexLock lock(state_->library.mutex);
  std::vector<Operation> operations(state_->nodes.size());
  for (int id = 0; id < state_->nodes.size(); ++id) operations[id] = Operation(&state_->nodes[id]);
  return operations;
}

Operation Graph::OperationAt(size_t position) const {
  const MutexLock lock(state_->library.mutex);
  if (position >= static_cast<size_t>(state_->nodes.size())) return {};
  return Operation(&state_->nodes[static_cast<int>(position)]);
}

std::map<std::string, int64_t> Graph::CountOps() const {
  const MutexLock lock(state_->library.mutex);
  std::map<std::string, int64_t> counts;
  for (int id = 0; id < state_->nodes.size(); ++id) ++counts[state_->nodes[id].op_name];
  for (const auto& function : state_->library.Definitions().functions) {
    for (const internal::NodeDefinition& node : function->nodes) ++counts[node.op];
  }
  return counts;
}

ImportResults Graph::Import(std::string_view graph_def, const ImportOptions& options) {
  const internal::GraphDefinition definition =
      ReadGraphDef(graph_def, options.format, runtime_->registry.budget());
  return state_->Atomically([&] { return ImportGraph(state_->nodes, definition, options); });
}

std::string Graph::Export(GraphFormat format) const {
  const MutexLock lock(state_->library.mutex);
  return WriteGraphDef(ExportGraph(state_->nodes), format);
}

std::vector<Output> Graph::AddGradients(const std::vector<Output>& ys,
                                        const std::vector<Output>& xs,
                                        const std::vector<Output>& seeds,
                                        const std::string& scope) {
  return OutputsOf(state_->Atomically([&] {
    return internal::Differentiate(state_->nodes, EdgesOf(ys), EdgesOf(xs), EdgesOf(seeds), scope);
  }));
}

void Graph::AddFunction(const Graph& body, const FunctionSpec& spec) {
  // The function may call any of those that its graph has.
  internal::GraphState& source = *body.state_;
  internal::LibraryDefinition additions;
  if (&source != state_.get()) {
    additions = source.Atomically([&] { return source.library.Definitions(); });
  }
  additions.functions.push_back(
      std::make_shared<internal::FunctionDefinition>(ExportFunction(source.nodes, spec)));
  state_->Atomically([&] { state_->library.Add(additions); });
}

void Graph::RefineShape(Output output, const Shape& shape) {
  const MutexLock lock(state_->library.mutex);
  state_->nodes.RefineShape(internal::EdgeOf(output), shape);
}

void Graph::SetGradient(const std::string& function, const std::string& gradient) {
  state_->Atomically([&] { state_->library.SetGradient(function, gradient); });
}

}  // namespace opdock
