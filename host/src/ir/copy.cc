#include "ir/copy.h"

#include <set>

#include "base/errors.h"
#include "base/limits.h"

namespace opdock::internal {
namespace {

NodeSpec SpecLike(const Node& node) {
  return {.op = node.op_name,
          .attrs = node.attrs,
          .device = node.device,
          .options = {.infers = false},
          .producer = node.producer,
          .is_from_model = node.is_from_model};
}

const Node& AddSpec(NodeSet& target, const Node& original, NodeSpec spec) {
  if (original.role() != Role::kOpaque) return target.Add(std::move(spec));
  return target.AddOpaque(std::move(spec), static_cast<int>(original.outputs.size()));
}

// A call on a branch of a Switch is dead as a whole, and a gradient that reuses the forward pass
// names a call. The planner can follow both through inlining, but plain nodes cannot.
bool NeedsWholeCalls(const Node* node) {
  return node->role() == Role::kSwitch || node->attrs.contains(kReusesForwardAttr);
}

// "a/b/" for "a/b/c".
std::string FolderOf(const std::string& name) { return name.substr(0, name.rfind('/') + 1); }

}  // namespace

const Node& AddLike(NodeSet& target, const Node& node, std::string name, std::vector<Edge> inputs,
                    std::vector<const Node*> controls) {
  NodeSpec spec = SpecLike(node);
  spec.name = std::move(name);
  spec.inputs = std::move(inputs);
  spec.controls = std::move(controls);
  return AddSpec(target, node, std::move(spec));
}

std::vector<const Node*> NodesNeeded(std::span<const Edge> results,
                                     std::span<const Node* const> effects,
                                     const std::map<Edge, Edge>& given) {
  std::vector<const Node*> pending(effects.begin(), effects.end());
  const auto follow = [&](std::span<const Edge> edges) {
    for (const Edge& edge : edges) {
      if (!given.contains(edge)) pending.push_back(edge.node);
    }
  };
  follow(results);
  std::set<const Node*> seen;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    follow(node->inputs);
    pending.insert(pending.end(), node->controls.begin(), node->controls.end());
  }
  std::vector<const Node*> needed(seen.begin(), seen.end());
  std::ranges::sort(needed, {}, &Node::id);
  return needed;
}

std::vector<const Node*> EffectsOf(const Body& body, bool all_stateful) {
  std::vector<const Node*> effects = body.effects;
  for (int id = 0; all_stateful && id < body.nodes.size(); ++id) {
    const Node& node = body.nodes[id];
    if (node.op->Has(OD_OP_STATEFUL) || node.op->Has(OD_OP_WRITES)) effects.push_back(&node);
  }
  return effects;
}

void Copier::Copy(std::span<const Edge> results, std::span<const Node* const> effects) {
  const std::vector<const Node*> needed = NodesNeeded(results, effects, edges_);
  const bool inlines = options_.inlines_calls && std::ranges::none_of(needed, NeedsWholeCalls);
  std::vector<std::pair<const Node*, size_t>> back_edges;  // each a Merge and one of its inputs
  for (const Node* node : needed) {
    if (node->role() == Role::kPlaceholder && edges_.contains({node, 0})) {
      nodes_[node] = CopyOf({node, 0}).node;  // it is someone's control input
      continue;
    }
    std::vector<Edge> inputs;
    for (const Edge& input : node->inputs) {
      if (edges_.contains(input)) {
        inputs.push_back(CopyOf(input));
      } else {
        back_edges.emplace_back(node, inputs.size());
        inputs.push_back(NodeSet::OpenBackEdge());
      }
    }
    std::vector<const Node*> controls;
    controls.reserve(node->controls.size());
    for (const Node* control : node->controls) controls.push_back(CopyOf(control));
    const auto is_argument = [](Edge input) { return input.node->role() == Role::kArgument; };
    if (std::ranges::all_of(node->inputs, is_argument)) {
      controls.insert(controls.end(), entry_.begin(), entry_.end());
    }
    if (inlines && MayInline(*node)) {
      Inline(*node, inputs, std::move(controls));
    } else {
      CopyNode(*node, std::move(inputs), std::move(controls));
    }
  }
  for (const auto& [merge, input] : back_edges) {
    target_.CloseLoop(*CopyOf(merge), input, CopyOf(merge->inputs[input]));
  }
}

// A function with a gradient of its own must stay a call for that to apply.
bool Copier::MayInline(const Node& node) const {
  if (node.role() != Role::kFunction && node.role() != Role::kPartitionedCall) return false;
  return target_.library().FindGradient(CalleeOf(node).name) == nullptr;
}

std::string Copier::NameFor(const Node& node) {
  std::string name = options_.prefix + node.name;
  if (name.starts_with('_')) name.insert(0, "node");  // only a function allows such a name
  if (target_.Find(name) == nullptr) return name;
  return target_.UnusedName(name);
}

void Copier::CopyNode(const Node& node, std::vector<Edge> inputs,
                      std::vector<const Node*> controls) {
  const Node* copy = &node;
  const bool is_state = node.op->Has(OD_OP_HANDLE) && node.owner == &target_;
  if (!options_.shares_state || !is_state) {
    NodeSpec spec = SpecLike(node);
    spec.name = NameFor(node);
    spec.inputs = std::move(inputs);
    spec.controls = std::move(controls);
    spec.attrs.erase("_class");  // it names nodes, which may have other names now or be left out
    if (node.role() == Role::kEnter && options_.inlines_calls) {
      // Two copies of one loop must not share a frame.
      const std::string frame = node.attrs.at("frame_name").strings()[0];
      spec.attrs.insert_or_assign("frame_name", fmt::format("{}_{}", frame, first_id_));
    }
    copy = &AddSpec(target_, node, std::move(spec));
  }
  nodes_[&node] = copy;
  for (int i = 0; i < std::ssize(node.outputs); ++i) edges_.try_emplace({&node, i}, copy, i);
}

void Copier::Inline(const Node& call, std::span<const Edge> inputs,
                    std::vector<const Node*> controls) {
  Require(depth_ < kDeepestCall, "calls nest deeper than the limit of {}", kDeepestCall);
  std::vector<ValueInfo> arguments;
  for (const Edge& input : inputs) arguments.push_back(input.info());
  const std::shared_ptr<const Body> body = target_.library().Instantiate(CalleeOf(call), arguments);
  body->RequireResults(call.outputs);
  Require(target_.size() + body->inlined_size <= kMostInlinedNodes,
          "its calls expand to more than the limit of {} nodes", kMostInlinedNodes);

  Options options = options_;
  options.prefix += FolderOf(call.name);
  Copier inner(target_, std::move(options));
  inner.depth_ = depth_ + 1;
  inner.entry_ = std::move(controls);
  for (size_t i = 0; i < inputs.size(); ++i) inner.Replace(body->arguments[i], inputs[i]);
  const std::vector<const Node*> effects = EffectsOf(*body, call.role() == Role::kFunction);
  inner.Copy(body->results, effects);

  // The results, and whatever waits for the call, wait for its effects.
  std::vector<const Node*> done = inner.entry_;
  for (const Node* effect : effects) done.push_back(inner.CopyOf(effect));
  const std::string name = NameFor(call);
  if (!done.empty()) {
    const std::string join = target_.UnusedName(name + "/effects");
    done = {&target_.Add({.op = "NoOp", .name = join, .controls = done})};
  }
  std::vector<const Node*> all = done;
  for (int i = 0; i < std::ssize(call.outputs); ++i) {
    Edge result = inner.CopyOf(body->results[i]);
    if (!done.empty()) {
      result = {
          &target_.Add({"Identity", target_.UnusedName(name + "/result"), {result}, {}, done})};
    }
    edges_.try_emplace({&call, i}, result);
    if (result.node->role() != Role::kArgument) all.push_back(result.node);
  }
  nodes_[&call] = &target_.Add({.op = "NoOp", .name = name, .controls = all});
}

std::unique_ptr<Body> Flatten(const Body& body) {
  auto flat = std::make_unique<Body>(body.nodes.library(), body.name);
  Copier copier(flat->nodes, {.inlines_calls = true});
  for (const Edge& argument : body.arguments) {
    flat->AddArgument(argument.info());
    copier.Replace(argument, flat->arguments.back());
  }
  copier.Copy(body.results, EffectsOf(body, /*all_stateful=*/true));
  for (const Edge& result : body.results) flat->results.push_back(copier.CopyOf(result));
  flat->effects = EffectsOf(*flat, /*all_stateful=*/true);
  for (const Node* effect : body.effects) {
    const Node* copy = copier.CopyOf(effect);
    if (std::ranges::count(flat->effects, copy) == 0) flat->effects.push_back(copy);
  }
  return flat;
}

}  // namespace opdock::internal
