// The gradient of a loop is two loops. The *recorder* runs the forward loop, and in each iteration
// pushes the values that the gradient will need onto a *tape*, which is a list of optionals. The
// backward loop pops one entry in each iteration, and passes the gradients of the loop's variables
// back through the body. The planner runs the recorder in the place of the forward loop, so random
// numbers are drawn once, and time and memory are linear in the number of iterations.
//
// Both bodies are cut out of one set of nodes: the forward body followed by its gradient.
//
// A variable that the body passes on unchanged, such as a weight, is *invariant*. It needs no place
// on the tape, and its gradient is a sum over the iterations.

#include "autodiff/loop_gradients.h"

#include <set>

#include "autodiff/function_gradients.h"
#include "autodiff/gradients.h"
#include "base/limits.h"
#include "ir/copy.h"
#include "ir/for_loop.h"

namespace opdock::internal {
namespace {

const Attrs& TapeAttrs() {
  static const Attrs kAttrs = {{"element_dtype", DType::kVariant}};
  return kAttrs;
}

// As an element shape it means an unknown one, and as a list's limit, none.
Edge MinusOne(const od_builder& builder) {
  return builder.Add("Const", {}, {{"dtype", DType::kInt32}, {"value", Tensor::Scalar(-1)}});
}

// The tensor that this one is a mere copy of.
Edge OriginOf(Edge edge) {
  const auto passes_on = [&] {
    const bool is_handle = edge.info().dtype == DType::kResource;
    return edge.node->op_name == "Identity" || (is_handle && edge.node->role() == Role::kWhile);
  };
  while (passes_on()) edge = edge.node->inputs[FirstVariableOf(*edge.node) + edge.index];
  return edge;
}

// Such as the shape of a tensor, or the length of a list.
bool ComputesIndices(const Node& node) {
  const auto is_index = [](const ValueInfo& output) {
    return output.dtype == DType::kInt32 || output.dtype == DType::kInt64;
  };
  return node.role() == Role::kKernel && !node.op->Has(OD_OP_STATEFUL | OD_OP_WRITES) &&
         std::ranges::all_of(node.outputs, is_index);
}

// Adds to `reached` all that `links` lead to from there.
void Spread(const std::multimap<Edge, Edge>& links, std::set<Edge>& reached) {
  for (Edges pending(reached.begin(), reached.end()); !pending.empty();) {
    const auto [first, last] = links.equal_range(pending.back());
    pending.pop_back();
    for (auto link = first; link != last; ++link) {
      if (reached.insert(link->second).second) pending.push_back(link->second);
    }
  }
}

class LoopDifferentiator {
 public:
  LoopDifferentiator(const od_builder& builder, const Node& loop, const Edges& arriving)
      : outer_(builder),
        library_(builder.nodes.library()),
        loop_(loop),
        arriving_(arriving),
        step_(Flatten(*InstantiateCallee(library_, loop, loop.FunctionAttr("body")))),
        forward_size_(step_->nodes.size()),
        variables_(step_->arguments) {
    step_->RequireResults(loop.outputs);
  }

  Edges Run(std::span<const uint8_t> wanted, int depth) {
    DifferentiateStep(FindActive(wanted), depth);
    Edges gradients(variables_.size());
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (IsInvariant(i)) gradients[i] = arriving_[i];
    }
    if (carried_.empty()) return gradients;
    SplitStep();
    const Node& backward = AddBackwardLoop(AddRecorder());
    for (int k = 0; k < std::ssize(carried_); ++k) {
      gradients[carried_[k].variable] = {&backward, 1 + k};
    }
    return gradients;
  }

 private:
  // Which loop runs a node of `step_`. A constant is made again wherever it is needed.
  enum class Side : uint8_t { kEither, kRecorder, kBackward };

  // A gradient that the backward loop carries from one iteration to the next.
  struct Carried {
    size_t variable;
    Edge before;  // an argument of `step_`
    Edge after;
  };

  bool IsInvariant(size_t i) const { return OriginOf(step_->results[i]) == variables_[i]; }

  // The variables that depend on a wanted input, and on which an arriving gradient depends.
  std::vector<size_t> FindActive(std::span<const uint8_t> wanted) const {
    std::multimap<Edge, Edge> forward;
    std::multimap<Edge, Edge> backward;
    const auto link = [&](Edge from, Edge to) {
      forward.emplace(from, to);
      backward.emplace(to, from);
    };
    for (int id = 0; id < forward_size_; ++id) {
      const Node& node = step_->nodes[id];
      const Edge inside = {&node, -1};  // stands for the node itself
      for (const Edge& input : node.inputs) {
        if (IsDifferentiable(input.info().dtype)) link(input, inside);
      }
      for (const Edge& output : OutputsOf(node)) link(inside, output);
    }
    std::set<Edge> varied;
    std::set<Edge> useful;
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (!IsDifferentiable(variables_[i].info().dtype)) continue;
      if (!IsInvariant(i)) link(step_->results[i], variables_[i]);
      if (wanted[i] != 0) varied.insert(variables_[i]);
      if (arriving_[i]) useful.insert(variables_[i]);
    }
    Spread(forward, varied);
    Spread(backward, useful);
    std::vector<size_t> active;
    for (size_t i = 0; i < variables_.size(); ++i) {
      if (varied.contains(variables_[i]) && useful.contains(variables_[i])) active.push_back(i);
    }
    return active;
  }

  Edge AddArgument(DType dtype) {
    step_->AddArgument({.dtype = dtype});
    return step_->arguments.back();
  }

  // Adds the gradient of one iteration to `step_`, and fills in `carried_`.
  void DifferentiateStep(const std::vector<size_t>& active, int depth) {
    Edges xs;
    Edges ys;
    Edges seeds;
    for (const size_t i : active) {
      xs.push_back(variables_[i]);
      if (IsInvariant(i)) continue;
      if (variables_[i].info().dtype == DType::kResource) {
        Fail(Code::kUnimplemented, "its body replaces the handle '{}'; pass that on unchanged",
             loop_.inputs[i].name());
      }
      ys.push_back(step_->results[i]);
      seeds.push_back(AddArgument(variables_[i].info().dtype));
    }
    // The gradients of a TensorArray find each other by the first part of their names.
    const std::string scope =
        step_->nodes.UnusedScope(outer_.scope.substr(0, outer_.scope.find('/')));
    const Edges gradients = DifferentiateIteration(step_->nodes, ys, xs, seeds, scope, depth + 1);

    const od_builder builder{step_->nodes, "carried"};
    auto seed = seeds.begin();
    for (size_t k = 0; k < active.size(); ++k) {
      const Edge gradient = gradients[k];
      if (!IsInvariant(active[k])) {
        carried_.push_back({active[k], *seed++, gradient ? gradient : ZerosFor(builder, xs[k])});
      } else if (gradient) {
        // One AddN takes all the parts, so that each is added to the sum where that lies.
        const Edge sum = AddArgument(gradient.info().dtype);
        Edges parts = gradient.node->op_name == "AddN" ? gradient.node->inputs : Edges{gradient};
        parts.insert(parts.begin(), sum);
        carried_.push_back({active[k], sum, builder.Add("AddN", parts)});
      }
    }
  }

  // The recorder runs the forward nodes, the recorders of inner loops, and the nodes that take only
  // a shape or a length from those. A list that is on the tape would have to be copied for each
  // change, so the last kind is what keeps a loop over a list linear.
  std::vector<Side> FindSides() const {
    std::vector<Side> sides(step_->nodes.size(), Side::kEither);
    for (int id = 0; id < step_->nodes.size(); ++id) {
      const Node& node = step_->nodes[id];
      if (node.role() == Role::kConst) continue;
      const bool is_recorder = !node.controls.empty() && node.controls[0]->role() == Role::kWhile;
      if (id < forward_size_ || is_recorder) {
        sides[id] = Side::kRecorder;
      } else if (ComputesIndices(node)) {
        for (const Edge& input : node.inputs)
          sides[id] = std::max(sides[id], sides[input.node->id]);
      } else {
        sides[id] = Side::kBackward;
      }
    }
    return sides;
  }

  // The tape holds no values from inside a branch or a call, so their gradients compute them again.
  void RequireRecomputable(const Node& forward) const {
    constexpr std::string_view kSubject = "a branch or a call inside a loop";
    const bool has_own_gradient =
        IsCall(forward) && library_.FindGradient(CalleeOf(forward).name) != nullptr;
    if (has_own_gradient) return;
    RequireRepeatable(library_, forward, kSubject);
    const auto is_read_there = [&](Edge handle) {
      return handle.info().dtype == DType::kResource &&
             std::ranges::count(forward.inputs, OriginOf(handle), OriginOf) > 0;
    };
    for (const Node* effect : step_->effects) {
      if (std::ranges::none_of(effect->inputs, is_read_there)) continue;
      RequireRepeatable(library_, *effect, "a loop that changes what one of its branches reads");
    }
  }

  // Sorts what the carried gradients need into `backward_nodes_`, `invariants_` and `taped_`.
  void SplitStep() {
    const std::vector<Side> sides = FindSides();
    std::set<Edge> seen;
    Edges pending;
    for (const Carried& carried : carried_) pending.push_back(carried.after);
    while (!pending.empty()) {
      const Edge edge = OriginOf(pending.back());
      pending.pop_back();
      if (!seen.insert(edge).second) continue;
      const Node& node = *edge.node;
      const size_t variable = std::ranges::find(variables_, edge) - variables_.begin();
      if (variable < variables_.size() && IsInvariant(variable)) {
        invariants_.push_back(variable);
      } else if (sides[node.id] == Side::kRecorder) {
        taped_.push_back(edge);
      } else if (node.role() != Role::kArgument && backward_nodes_.insert(node.id).second) {
        if (node.attrs.contains(kReusesForwardAttr)) RequireRecomputable(*node.controls.at(0));
        if (node.role() == Role::kSwitch || node.role() == Role::kMerge) {
          Fail(Code::kUnimplemented, "its body has Switch and Merge nodes; use an If instead");
        }
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      }
    }
    // An entry cannot be empty, and the entries count the iterations.
    if (taped_.empty()) taped_.push_back(MinusOne({step_->nodes, "tape"}));
  }

  // Returns the tape.
  Edge AddRecorder() {
    const od_builder inside{step_->nodes, "tape"};
    step_->arguments = variables_;
    const Edge tape = AddArgument(DType::kVariant);
    const Edge entry = inside.Add("OptionalFromValue", taped_);
    step_->results.push_back(inside.Add("TensorListPushBack", {tape, entry}));
    const FunctionRef body = library_.AddAsFunction(step_->name + "_taped", *step_);

    const std::unique_ptr<Body> test =
        Flatten(*InstantiateCallee(library_, loop_, loop_.FunctionAttr("cond")));
    test->AddArgument({.dtype = DType::kVariant});
    const FunctionRef cond = library_.AddAsFunction(test->name + "_taped", *test);

    Body recorder(library_, "");
    for (const Edge& variable : variables_) recorder.AddArgument(variable.info());
    const od_builder builder{recorder.nodes, "recorder"};
    const Edge none = MinusOne(builder);
    Edges initial = recorder.arguments;
    initial.push_back(builder.Add("EmptyTensorList", {none, none}, TapeAttrs()));
    const Node* loop = builder.Add("While", initial, {{"cond", cond}, {"body", body}}).node;
    recorder.results = OutputsOf(*loop);

    std::vector<DType> dtypes;
    dtypes.reserve(loop->outputs.size());
    for (const ValueInfo& output : loop->outputs) dtypes.push_back(output.dtype);
    const Attrs attrs = {{"f", library_.AddAsFunction(step_->name + "_recorder", recorder)},
                         {"Tout", dtypes},
                         {kReusesForwardAttr, true}};
    const Edge call = outer_.Add("PartitionedCall", loop_.inputs, attrs, {&loop_});
    return {call.node, static_cast<int>(variables_.size())};
  }

  // The backward loop's variables are the tape, the carried gradients and the invariants.
  void AddBackwardArguments(Body& body) const {
    body.AddArgument({.dtype = DType::kVariant});
    for (const Carried& carried : carried_) body.AddArgument(carried.before.info());
    for (const size_t i : invariants_) body.AddArgument(variables_[i].info());
  }

  FunctionRef DefineBackwardBody() const {
    Body body(library_, "");
    AddBackwardArguments(body);
    std::map<Edge, Edge> copies;
    auto argument = body.arguments.begin() + 1;
    for (const Carried& carried : carried_) copies[carried.before] = *argument++;
    for (const size_t i : invariants_) copies[variables_[i]] = *argument++;

    const od_builder builder{body.nodes, "tape"};
    const Edge rest =
        builder.Add("TensorListPopBack", {body.arguments[0], MinusOne(builder)}, TapeAttrs());
    std::vector<DType> dtypes;
    for (const Edge& edge : taped_) dtypes.push_back(edge.info().dtype);
    const std::vector<Shape> shapes(dtypes.size(), Shape::Unknown());
    const Edge entry = builder.Add("OptionalGetValue", {{rest.node, 1}},
                                   {{"output_types", dtypes}, {"output_shapes", shapes}});
    for (int i = 0; i < std::ssize(taped_); ++i) copies[taped_[i]] = {entry.node, i};

    for (const int id : backward_nodes_) {
      const Node& node = step_->nodes[id];
      Edges inputs;
      for (const Edge& input : node.inputs) inputs.push_back(copies.at(OriginOf(input)));
      const Node& copy = AddLike(body.nodes, node, body.nodes.UnusedName(node.name), inputs);
      for (const Edge& output : OutputsOf(node)) copies[output] = {&copy, output.index};
    }
    body.results = body.arguments;
    body.results[0] = rest;
    for (size_t k = 0; k < carried_.size(); ++k) {
      body.results[1 + k] = copies.at(OriginOf(carried_[k].after));
    }
    return library_.AddAsFunction(step_->name + "_backward", body);
  }

  const Node& AddBackwardLoop(Edge tape) const {
    Body test(library_, "");
    AddBackwardArguments(test);
    test.results = {od_builder{test.nodes, "tape"}.Add("TensorListLength", {test.arguments[0]})};

    Edges initial = {tape};
    std::vector<Shape> shapes = {Shape()};
    for (const Carried& carried : carried_) {
      const size_t i = carried.variable;
      const Edge input = loop_.inputs[i];
      const Edge last = IsInvariant(i) ? input : Edge{&loop_, static_cast<int>(i)};
      initial.push_back(arriving_[i] ? arriving_[i] : ZerosFor(outer_, last));
      const bool is_handle = input.info().dtype == DType::kResource;
      shapes.push_back(is_handle ? input.info().held_shape : input.info().shape);
    }
    for (const size_t i : invariants_) initial.push_back(loop_.inputs[i]);
    shapes.resize(initial.size(), Shape::Unknown());
    const Attrs attrs = {{"cond", library_.AddAsFunction("tape_is_left", test)},
                         {"body", DefineBackwardBody()},
                         {"output_shapes", shapes}};
    return *outer_.Add("While", initial, attrs).node;
  }

  const od_builder& outer_;
  Library& library_;
  const Node& loop_;
  const Edges& arriving_;

  const std::unique_ptr<Body> step_;  // the forward body, and then its gradient
  const int forward_size_;            // the nodes of the former
  const Edges variables_;             // its arguments

  std::vector<Carried> carried_;
  std::set<int> backward_nodes_;
  std::vector<size_t> invariants_;  // the variables that those nodes read
  Edges taped_;                     // all else that they read
};

}  // namespace

Edges LoopGradient(const od_builder& builder, const Node& loop, const Edges& arriving,
                   std::span<const uint8_t> wanted, int depth) {
  if (IsFor(loop)) Fail(Code::kNotFound, "its op has no gradient; write the loop as a While");
  Require(depth < kDeepestLoop, "loops nest deeper than the limit of {}", kDeepestLoop);
  return LoopDifferentiator(builder, loop, arriving).Run(wanted, depth);
}

}  // namespace opdock::internal
