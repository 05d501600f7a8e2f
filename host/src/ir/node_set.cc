#include "ir/node_set.h"

#include <set>
#include <utility>

#include "base/errors.h"
#include "ir/library.h"

namespace opdock::internal {
namespace {

const Op* ArgumentOp() {
  static const Op kOp{.role = Role::kArgument};
  return &kOp;
}

const Op* OpaqueOp() {
  static const Op kOp{.role = Role::kOpaque};
  return &kOp;
}

// Roughly, and without the tensors in its attributes.
size_t BytesOf(const Node& node) {
  return sizeof node + node.name.size() + node.inputs.size() * sizeof(Edge) +
         node.outputs.size() * sizeof(ValueInfo) +
         node.attrs.size() * 2 * sizeof(Attrs::value_type);
}

}  // namespace

NodeSet::NodeSet(Library& library) : library_(library), charge_(library.registry().budget()) {}

void NodeSet::RefineShape(Edge edge, const Shape& shape) {
  RequireOwn(edge);
  if (!shape.has_rank()) return;
  const Shape& known = edge.info().shape;
  std::vector<int64_t> dims = shape.dims();
  bool fits =
      shape.rank() <= Tensor::kMaxRank && (!known.has_rank() || known.rank() == shape.rank());
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    const int64_t size = known.has_rank() ? known.dims()[axis] : Shape::kUnknown;
    if (dims[axis] == Shape::kUnknown) dims[axis] = size;
    fits = dims[axis] >= Shape::kUnknown && (size == Shape::kUnknown || size == dims[axis]);
  }
  Require(fits, "'{}' has shape {}, which cannot become {}", edge.name(), known.ToString(),
          shape.ToString());
  if (known == Shape(dims)) return;
  std::vector<ValueInfo> outputs;
  for (Edge output{edge.node, 0}; output.index < std::ssize(edge.node->outputs); ++output.index)
    outputs.push_back(output.info());
  outputs[edge.index].shape = dims;
  nodes_[edge.node->id].refinement.outputs = &refinements_.emplace_back(std::move(outputs));
}

void RequireKnownOp(const Node& node) {
  if (node.role() != Role::kOpaque) return;
  Fail(Code::kNotFound, "{}: no loaded plugin defines this op", Label(node.name, node.op_name));
}

void RequireValidName(std::string_view name) {
  const auto may_start = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.';
  };
  const auto may_follow = [&](char c) {
    return may_start(c) || c == '_' || c == '/' || c == '-' || c == '>';
  };
  Require(!name.empty() && may_start(name[0]) && std::ranges::all_of(name, may_follow),
          "'{}' is no valid name: start with a letter, a digit or a dot, and go on with those or "
          "_ / - >",
          name);
}

const Node* NodeSet::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

std::string NodeSet::UnusedName(const std::string& stem) {
  int& suffix = next_suffix_[stem];
  while (true) {
    std::string name = stem;
    if (suffix > 0) name += fmt::format("_{}", suffix);
    ++suffix;
    if (Find(name) == nullptr) return name;
  }
}

std::string NodeSet::UnusedScope(const std::string& stem) const {
  std::set<std::string_view> taken;
  for (const Node& node : nodes_) {
    const std::string_view name = node.name;
    if (name.starts_with(stem)) taken.insert(name.substr(0, name.find('/', stem.size())));
  }
  std::string scope = stem;
  for (int suffix = 1; taken.contains(scope); ++suffix) scope = fmt::format("{}_{}", stem, suffix);
  return scope;
}

const std::vector<const Node*>& NodeSet::ConsumersOf(const Node& node) const {
  const size_t known = consumers_.size();
  consumers_.resize(nodes_.size());
  for (size_t id = known; id < nodes_.size(); ++id) {
    const Node* consumer = &nodes_[id];
    const auto note = [&](const Node* source) {
      std::vector<const Node*>& list = consumers_[source->id];
      if (list.empty() || list.back() != consumer) list.push_back(consumer);
    };
    for (const Edge& input : consumer->inputs) note(input.node);
    for (const Node* control : consumer->controls) note(control);
  }
  return consumers_[node.id];
}

void NodeSet::RequireOwn(const Node* node) const {
  Require(node != nullptr, "an operation is null");
  Require(node->owner == this, "node '{}' belongs to another graph", node->name);
}

void NodeSet::RequireOwn(Edge edge) const {
  RequireOwn(edge.node);
  if (edge.index >= 0 && std::cmp_less(edge.index, edge.node->outputs.size())) return;
  RequireKnownOp(*edge.node);
  Fail(Code::kInvalidArgument, "node '{}' has {} outputs, so there is no output {}",
       edge.node->name, edge.node->outputs.size(), edge.index);
}

Node NodeSet::Start(NodeSpec& spec, const Op* op) {
  Require(Find(spec.name) == nullptr, "the graph already has a node of that name");
  for (const Edge& input : spec.inputs) {
    if (input != OpenBackEdge()) RequireOwn(input);
  }
  for (const Node* control : spec.controls) RequireOwn(control);
  return {.owner = this,
          .id = size(),
          .name = spec.name,
          .op_name = spec.op,
          .device = std::move(spec.device),
          .op = op,
          .producer = spec.producer,
          .is_from_model = spec.is_from_model,
          .attrs = std::move(spec.attrs),
          .inputs = spec.inputs,
          .takes_ref = std::vector<bool>(spec.inputs.size()),
          .controls = std::move(spec.controls)};
}

const Node& NodeSet::Append(Node node) {
  library_.mutex.AssertHeld();
  assert(node.owner == this && node.id == size());
  charge_.Add(BytesOf(node));
  const Node& added = nodes_.emplace_back(std::move(node));
  by_name_.emplace(added.name, &added);
  return added;
}

const Node& NodeSet::Add(NodeSpec spec) {
  if (spec.name.empty()) spec.name = UnusedName(spec.op.starts_with('_') ? "call" : spec.op);
  try {
    Node node = Start(spec, &library_.GetOp(spec.op));
    std::vector<const ValueInfo*> inputs;
    for (const Edge& input : node.inputs) {
      Require(!spec.options.infers || input.info().dtype != DType::kNone,
              "its input '{}' is of an unknown op, and so of an unknown type", input.node->name);
      inputs.push_back(&input.info());
    }
    Binding binding = Bind(node.op->signature, inputs, node.attrs, spec.options);
    for (size_t i = 0; i < inputs.size(); ++i) {
      node.takes_ref[i] = binding.inputs[i].is_ref;
      // The first reader of an unknown op's output tells what that is.
      const Edge input = node.inputs[i];
      const bool is_opaque = input.node->role() == Role::kOpaque && input != OpenBackEdge();
      if (is_opaque && inputs[i]->dtype == DType::kNone) {
        nodes_[input.node->id].outputs[input.index] = binding.inputs[i];
      }
    }
    node.outputs = std::move(binding.outputs);
    InferOutputs(library_, node);
    return Append(std::move(node));
  } catch (...) {
    RethrowIn(Label(spec.name, spec.op));
  }
}

const Node& NodeSet::AddOpaque(NodeSpec spec, int output_count) {
  try {
    Node node = Start(spec, OpaqueOp());
    node.outputs.resize(output_count);
    return Append(std::move(node));
  } catch (...) {
    RethrowIn(Label(spec.name, spec.op));
  }
}

const Node& NodeSet::AddArgument(ValueInfo info) {
  NodeSpec spec{.op = "_Arg", .name = UnusedName("_argument")};
  Node node = Start(spec, ArgumentOp());
  node.outputs.push_back(std::move(info));
  return Append(std::move(node));
}

Edge NodeSet::OpenBackEdge() {
  static const Node kOpen{.op = OpaqueOp(), .outputs = {{}}};
  return {&kOpen, 0};
}

void NodeSet::CloseLoop(const Node& merge, size_t input, Edge source) {
  assert(merge.inputs[input] == OpenBackEdge());
  RequireOwn(source);
  Require(source.info().dtype == merge.outputs[0].dtype &&
              (source.info().is_ref || !merge.takes_ref[input]),
          "{}: input '{}' is of the wrong type", Label(merge.name, merge.op_name), source.name());
  nodes_[merge.id].inputs[input] = source;
}

void NodeSet::Truncate(int size) {
  while (this->size() > size) {
    by_name_.erase(nodes_.back().name);
    charge_.Remove(BytesOf(nodes_.back()));
    nodes_.pop_back();
  }
}

}  // namespace opdock::internal
