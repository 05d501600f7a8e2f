// The backward pass starts from the ys, and visits the nodes that lie on a path from an x to a y in
// the reverse order of their ids. Each gets the sum of the gradients that have arrived at its
// outputs, and its op's gradient function adds the nodes that pass those on to its inputs. The host
// itself knows only how to sum gradients, and how to differentiate a call or a loop.

#include "autodiff/gradients.h"

#include <set>

#include "autodiff/builder.h"
#include "autodiff/function_gradients.h"
#include "autodiff/loop_gradients.h"

namespace opdock::internal {
namespace {

std::vector<od_edge> ToAbi(const Edges& edges) {
  std::vector<od_edge> raws;
  raws.reserve(edges.size());
  for (const Edge& edge : edges) raws.push_back({edge ? edge.node->id : -1, edge.index});
  return raws;
}

Edges PluginGradient(od_builder& builder, const Node& node, const Edges& arriving,
                     const std::vector<uint8_t>& wanted) {
  const std::shared_ptr<const Generation> generation = builder.nodes.library().registry().current();
  GradientFunction gradient;
  if (node.role() != Role::kOpaque) gradient = generation->FindGradient(*node.op, node.attrs);
  if (gradient.function == nullptr) {
    Fail(Code::kNotFound, "its op has no gradient; put a StopGradient after it if none is wanted");
  }
  const NodeView view(node);
  const std::vector<od_edge> inputs = ToAbi(node.inputs);
  const std::vector<od_edge> outputs = ToAbi(OutputsOf(node));
  const std::vector<od_edge> output_gradients = ToAbi(arriving);
  std::vector<od_edge> results = ToAbi(Edges(node.inputs.size()));
  const od_gradient task{sizeof(od_gradient), &builder,       view.get(),
                         inputs.data(),       outputs.data(), output_gradients.data(),
                         wanted.data(),       results.data()};
  Check(gradient.function(gradient.data, &task));
  Edges gradients(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].node >= 0) gradients[i] = builder.FromAbi(results[i]);
  }
  return gradients;
}

// Calls and conditionals get a node of their own kind, which runs the gradient of their functions.
// The planner inlines it beside the forward node, whose values it then reads.
Edges CallGradient(od_builder& builder, const Node& node, const Edges& arriving) {
  Library& library = builder.nodes.library();
  const bool branches = node.role() == Role::kIf || node.role() == Role::kCase;
  const size_t first = branches ? 1 : 0;
  Edges inputs = node.inputs;
  for (int i = 0; i < std::ssize(arriving); ++i) {
    inputs.push_back(arriving[i] ? arriving[i] : ZerosFor(builder, {&node, i}));
  }
  std::vector<DType> input_types;
  std::vector<DType> gradient_types;
  for (size_t i = first; i < inputs.size(); ++i) {
    input_types.push_back(inputs[i].info().dtype);
    if (i < node.inputs.size()) gradient_types.push_back(GradientType(inputs[i].info()));
  }

  Attrs attrs = {{"Tout", gradient_types}, {kReusesForwardAttr, true}};
  if (branches) {
    std::vector<FunctionRef> functions = BranchesOf(node);
    for (FunctionRef& function : functions) {
      function = WrapGradient(library, function, input_types, gradient_types);
    }
    if (node.role() == Role::kCase) {
      attrs.emplace("branches", functions);
    } else {
      attrs.insert({{"else_branch", functions[0]}, {"then_branch", functions[1]}});
    }
  } else if (node.role() == Role::kSymbolicGradient) {
    const std::shared_ptr<const Body> first_order =
        InstantiateGradient(library, CalleeOf(node), node.InputInfos(), node.outputs.size());
    attrs.emplace("f", library.AddAsFunction(first_order->name + "_gradient", *first_order));
  } else {
    attrs.emplace("f", CalleeOf(node));
  }
  const Edge added =
      builder.Add(branches ? node.op_name : "SymbolicGradient", inputs, attrs, {&node});

  Edges gradients(node.inputs.size());
  for (size_t i = first; i < gradients.size(); ++i) {
    if (IsDifferentiable(inputs[i].info().dtype)) {
      gradients[i] = {added.node, static_cast<int>(i - first)};
    }
  }
  return gradients;
}

class Backward {
 public:
  Backward(NodeSet& nodes, std::span<const Edge> ys, std::span<const Edge> xs,
           const std::string& scope = "", int loop_depth = 0)
      : nodes_(nodes),
        loop_depth_(loop_depth),
        scope_(nodes.UnusedScope(scope.empty() ? "gradients" : scope)),
        xs_(xs.begin(), xs.end()) {
    Require(scope.empty() || scope_ == scope,
            "the graph already has nodes named under '{}'; choose another prefix", scope);
    FindPaths(ys);
  }

  od_builder BuilderFor(const Node& node) const {
    return {nodes_, fmt::format("{}/{}_grad", scope_, node.name)};
  }
  // Whether some y is computed from this.
  bool Feeds(Edge edge) const { return consumers_.contains(edge); }
  bool DependsOnX(Edge edge) const {
    return xs_.contains(edge) || between_.contains(edge.node->id);
  }

  void Contribute(Edge edge, Edge gradient) { arriving_[edge].push_back(gradient); }

  // Consumers have higher ids than their producers, so each node has all its gradients in time.
  void Run() {
    for (auto id = between_.rbegin(); id != between_.rend(); ++id) {
      const Node& node = nodes_[*id];
      try {
        Propagate(node);
      } catch (...) {
        RethrowIn("gradient of " + Label(node.name, node.op_name));
      }
    }
  }

  Edge Total(Edge edge) {
    Edges& parts = arriving_[edge];
    if (parts.size() > 1) parts = {BuilderFor(*edge.node).Add("AddN", parts)};
    if (parts.empty()) return {};
    return parts[0];
  }

 private:
  void FindPaths(std::span<const Edge> ys) {
    std::vector<const Node*> pending;
    for (const Edge& y : ys) {
      consumers_[y];
      pending.push_back(y.node);
    }
    for (std::set<const Node*> seen; !pending.empty();) {
      const Node* node = pending.back();
      pending.pop_back();
      if (!seen.insert(node).second) continue;
      for (const Edge& input : node->inputs) {
        consumers_[input].push_back(node);
        pending.push_back(input.node);
      }
    }
    for (Edges front(xs_.begin(), xs_.end()); !front.empty();) {
      const auto found = consumers_.find(front.back());
      front.pop_back();
      if (found == consumers_.end()) continue;
      for (const Node* consumer : found->second) {
        if (between_.insert(consumer->id).second) {
          std::ranges::copy(OutputsOf(*consumer), std::back_inserter(front));
        }
      }
    }
  }

  void Propagate(const Node& node) {
    Edges arriving = OutputsOf(node);
    for (Edge& edge : arriving) edge = Total(edge);
    if (std::ranges::none_of(arriving, &Edge::node)) return;
    std::vector<uint8_t> wanted;
    wanted.reserve(node.inputs.size());
    for (const Edge& input : node.inputs) wanted.push_back(uint8_t{DependsOnX(input)});

    od_builder builder = BuilderFor(node);
    Edges gradients;
    switch (node.role()) {
      case Role::kEnter:
      case Role::kExit:
      case Role::kNextIteration:
        Fail(Code::kUnimplemented,
             "opdock cannot differentiate through a loop of Enter and Exit nodes; export it as a "
             "While node, or import a graph that already holds the backward loop");
      case Role::kWhile:
        gradients = LoopGradient(builder, node, arriving, wanted, loop_depth_);
        break;
      case Role::kFunction:
      case Role::kPartitionedCall:
      case Role::kSymbolicGradient:
      case Role::kIf:
      case Role::kCase: gradients = CallGradient(builder, node, arriving); break;
      default: gradients = PluginGradient(builder, node, arriving, wanted);
    }
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (gradients[i] && wanted[i] != 0) Contribute(node.inputs[i], gradients[i]);
    }
  }

  NodeSet& nodes_;
  int loop_depth_;  // of the loops whose bodies these nodes are in
  std::string scope_;
  std::set<Edge> xs_;
  std::map<Edge, std::vector<const Node*>> consumers_;  // of the ys, and of all that they need
  std::set<int> between_;  // the ids of nodes on a path from an x to a y
  std::map<Edge, Edges> arriving_;
};

}  // namespace

Edges Differentiate(NodeSet& nodes, std::span<const Edge> ys, std::span<const Edge> xs,
                    std::span<const Edge> seeds, const std::string& scope) {
  if (!scope.empty()) RequireValidName(scope);
  Require(seeds.empty() || seeds.size() == ys.size(), "{} ys need as many seeds, not {}", ys.size(),
          seeds.size());
  for (const auto edges : {ys, xs, seeds}) {
    for (const Edge& edge : edges) nodes.RequireOwn(edge);
  }
  Backward backward(nodes, ys, xs, scope);
  for (const Edge& x : xs) {
    Require(backward.Feeds(x), "there is no gradient for '{}': no y is computed from it", x.name());
  }
  for (size_t i = 0; i < ys.size(); ++i) {
    if (!backward.DependsOnX(ys[i])) continue;
    const od_builder builder = backward.BuilderFor(*ys[i].node);
    const Edge seed = seeds.empty() ? builder.Add("OnesLike", {ys[i]}) : seeds[i];
    Require(seed.info().dtype == GradientType(ys[i].info()), "the seed '{}' must be {}, like '{}'",
            seed.name(), NameOf(GradientType(ys[i].info())), ys[i].name());
    backward.Contribute(ys[i], seed);
  }
  backward.Run();
  Edges gradients;
  for (const Edge& x : xs) gradients.push_back(backward.Total(x));
  return gradients;
}

Edges DifferentiateBody(NodeSet& nodes, std::span<const Edge> results,
                        std::span<const Edge> arguments, std::span<const Edge> seeds) {
  Edges xs;
  std::ranges::copy_if(arguments, std::back_inserter(xs),
                       [](Edge argument) { return IsDifferentiable(argument.info().dtype); });
  Backward backward(nodes, results, xs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsDifferentiable(results[i].info().dtype)) backward.Contribute(results[i], seeds[i]);
  }
  backward.Run();
  Edges gradients;
  for (const Edge& argument : arguments) {
    Edge total = backward.Total(argument);
    if (!total) total = ZerosFor(backward.BuilderFor(*argument.node), argument);
    gradients.push_back(total);
  }
  return gradients;
}

Edges DifferentiateIteration(NodeSet& nodes, std::span<const Edge> ys, std::span<const Edge> xs,
                             std::span<const Edge> seeds, const std::string& scope,
                             int loop_depth) {
  Backward backward(nodes, ys, xs, scope, loop_depth);
  for (size_t i = 0; i < ys.size(); ++i) backward.Contribute(ys[i], seeds[i]);
  backward.Run();
  Edges gradients;
  for (const Edge& x : xs) gradients.push_back(backward.Total(x));
  return gradients;
}

void AddGradientEntries(od_host& host) {
  host.add_node = [](od_builder* builder, const char* op, const od_edge* inputs,
                     int32_t input_count, const od_attr* attrs, int32_t attr_count,
                     int32_t* out_node) {
    return Guard([&] {
      Edges edges;
      for (const od_edge& raw : std::span(inputs, input_count))
        edges.push_back(builder->FromAbi(raw));
      Attrs values;
      for (const od_attr& raw : std::span(attrs, attr_count)) {
        values.insert_or_assign(raw.name, AttrFromAbi(raw));
      }
      *out_node = builder->Add(op, std::move(edges), std::move(values)).node->id;
    });
  };
  host.describe_node = [](od_builder* builder, int32_t id) {
    const od_node* view = nullptr;
    FreeStatus(Guard([&] {
      if (builder->Has(id))
        view = builder->views.try_emplace(id, builder->nodes[id]).first->second.get();
    }));
    return view;
  };
}

}  // namespace opdock::internal
