// From nodes to items.
//
// Needs: only the request. Gives: an item for each feed, and for each node that a fetch or a target
// needs, producers first. Calls are inlined (inline.cc), and identities are dropped. Each item
// knows its loop, and whether it may be dead, as on the untaken side of a Switch.
//
// A node that is dropped may have had control inputs. Those become a join, its *gate*, for which
// each of its consumers waits instead.

#include <utility>

#include "base/errors.h"
#include "base/limits.h"
#include "ir/copy.h"
#include "passes/expand/expander.h"

namespace opdock::internal {
namespace {

Kind KindOf(Role role) {
  switch (role) {
    case Role::kKernel: return Kind::kKernel;
    case Role::kSwitch: return Kind::kSwitch;
    case Role::kMerge: return Kind::kMerge;
    case Role::kEnter: return Kind::kEnter;
    case Role::kExit: return Kind::kExit;
    case Role::kNextIteration: return Kind::kNextIteration;
    case Role::kIf:
    case Role::kCase: return Kind::kBranch;
    case Role::kWhile: return Kind::kWhile;
    default: return Kind::kMissing;
  }
}

bool HasStaticValue(Edge edge) { return edge.info().constant || edge.info().values; }

}  // namespace

std::vector<const Node*> Expander::Needed(const Scope& scope, std::span<const Edge> fetches,
                                          std::span<const Node* const> targets) {
  std::vector<const Node*> pending(targets.begin(), targets.end());
  const auto follow = [&](std::span<const Edge> edges) {
    for (const Edge& edge : edges) {
      if (!scope.feeds.contains(edge)) pending.push_back(edge.node);
    }
  };
  follow(fetches);
  std::unordered_set<const Node*> seen;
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

void Expander::Run() {
  const Request& request = graph_.request;
  Scope scope{.prefix = request.prefix};
  for (const Edge& feed : request.feeds) {
    const int item = Add({.kind = Kind::kFeed,
                          .node = feed.node,
                          .name = scope.prefix + feed.node->name,
                          .outputs = {feed.info().dtype}});
    Require(scope.feeds.emplace(feed, Source{{item, 0}}).second, "'{}' is fed twice", feed.name());
    const Role role = feed.node->role();
    if (role != Role::kArgument && role != Role::kOpaque) Note(scope, *feed.node, "fed");
  }
  overrides_values_ = std::ranges::any_of(request.feeds, HasStaticValue);
  graph_.feed_count = static_cast<int>(request.feeds.size());
  ExpandAll(scope, request.fetches, request.targets);
  int updates = kNone;
  for (const Edge& fetch : request.fetches) {
    const Source source = scope.SourceOf(fetch);
    // A fetched ref shows its variable as the run leaves it, as in TensorFlow.
    if (source.is_ref && updates == kNone) updates = JoinUpdates();
    const Port port = Settle(source, fetch, scope, /*keeps_ref=*/false).port;
    if (source.is_ref) graph_.items[port.item].after.push_back(updates);
    Require(graph_.OutputLoop(port.item) == kNoLoop,
            "'{}' is inside a loop and cannot be fetched; fetch an Exit node", fetch.name());
    graph_.fetches.push_back(port);
  }
  for (const Node* target : request.targets) {
    graph_.targets.push_back(scope.nodes.at(target).control);
  }
  graph_.Prune();
}

void Expander::Note(const Scope& scope, const Node& node, const char* reason) {
  if (!graph_.explains) return;
  graph_.placements.push_back({scope.prefix + node.name, node.op_name, "host", reason});
}

int Expander::Add(Item item) {
  const auto inherit = [&](int earlier, bool may_be_dead) {
    const int loop = graph_.OutputLoop(earlier);
    if (graph_.loops[loop].depth > graph_.loops[item.loop].depth) item.loop = loop;
    item.may_be_dead |= may_be_dead;
  };
  for (const Input& input : item.inputs) {
    const int producer = input.source.item;
    if (producer != kNone) inherit(producer, graph_.items[producer].outputs_may_be_dead());
  }
  for (const int control : item.controls) inherit(control, graph_.items[control].may_be_dead);
  item.may_be_dead |= item.loop != kNoLoop;
  charge_.Add(sizeof item + item.name.size() + item.inputs.size() * sizeof(Input));
  graph_.items.push_back(std::move(item));
  return static_cast<int>(graph_.items.size()) - 1;
}

void Expander::AddControl(Item& item, int control) {
  if (control != kNone) item.controls.push_back(control);
}

int Expander::Join(std::span<const Source> sources, std::vector<int> controls) {
  Item join{.kind = Kind::kJoin, .controls = std::move(controls)};
  for (const Source& source : sources) {
    AddControl(join, source.gate);
    if (graph_.items[source.port.item].outputs_may_be_dead()) {
      join.inputs.push_back({source.port});
    } else {
      join.controls.push_back(source.port.item);
    }
  }
  return Add(std::move(join));
}

int Expander::JoinUpdates() {
  Item join{.kind = Kind::kJoin};
  for (int i = 0; i < std::ssize(graph_.items); ++i) {
    if (std::ranges::any_of(graph_.items[i].inputs, &Input::writes)) join.after.push_back(i);
  }
  return Add(std::move(join));
}

Expander::Source Expander::Settle(Source source, Edge edge, const Scope& scope, bool keeps_ref) {
  const bool reads_ref = source.is_ref && !keeps_ref;
  if (source.gate == kNone && !reads_ref) return source;
  Item forward{.kind = Kind::kForward,
               .node = edge.node,
               .name = scope.prefix + edge.node->name,
               .inputs = {{source.port, reads_ref}},
               .outputs = {edge.info().dtype}};
  AddControl(forward, source.gate);
  return {{Add(std::move(forward)), 0}, source.is_ref && keeps_ref};
}

void Expander::ExpandAll(Scope& scope, std::span<const Edge> fetches,
                         std::span<const Node* const> targets) {
  const std::vector<const Node*> needed = Needed(scope, fetches, targets);
  for (const Node* node : needed) {
    if (const Node* forward = ForwardOf(*node)) scope.differentiated.insert(forward);
  }
  std::vector<const Node*> merges;
  for (const Node* node : needed) {
    if (const Expanded* earlier = FindInForwardPass(scope, *node)) {
      scope.nodes.emplace(node, *earlier);
      continue;
    }
    if (node->role() == Role::kMerge) merges.push_back(node);
    try {
      Expanded expanded = ExpandNode(scope, *node);
      scope.nodes.emplace(node, std::move(expanded));
    } catch (...) {
      // One message for each level of a deep recursion would drown the cause.
      if (scope.depth > 2) throw;
      RethrowIn(Label(node->name, node->op_name));
    }
  }
  for (const Node* merge : merges) CloseLoops(scope, *merge);
}

bool Expander::IsBackEdge(const Scope& scope, const Node& consumer, Edge input) {
  return input.node->id > consumer.id && !scope.feeds.contains(input);
}

void Expander::CloseLoops(const Scope& scope, const Node& node) {
  const int merge = scope.nodes.at(&node).control;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!IsBackEdge(scope, node, node.inputs[i])) continue;
    const Source source = scope.SourceOf(node.inputs[i]);
    Item& next = graph_.items[source.port.item];
    Require(next.loop == graph_.items[merge].loop, "{} and its input '{}' are in different loops",
            Label(node.name, node.op_name), next.name);
    // The next iteration's value must not arrive before this iteration has taken its own.
    next.after.push_back(merge);
    graph_.items[merge].inputs[i] = {source.port, source.is_ref && !node.takes_ref[i]};
  }
}

Expander::Expanded Expander::ExpandNode(Scope& scope, const Node& node) {
  std::vector<Source> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Edge edge = node.inputs[i];
    inputs.push_back(IsBackEdge(scope, node, edge) ? Source() : scope.SourceOf(edge));
    Require(!node.takes_ref[i] || inputs[i].is_ref || inputs[i].port.item == kNone,
            "it changes variable '{}', which therefore cannot be fed", edge.node->name);
  }
  std::vector<int> controls;
  controls.reserve(node.controls.size() + 1);
  for (const Node* control : node.controls) controls.push_back(scope.nodes.at(control).control);
  if (inputs.empty() && scope.entry != kNone) controls.push_back(scope.entry);

  switch (node.role()) {
    case Role::kPlaceholder:
    case Role::kArgument:
      if (const auto fed = scope.feeds.find({&node, 0}); fed != scope.feeds.end()) {
        return {{fed->second}, Join({&fed->second, 1}, controls)};
      }
      break;
    case Role::kConst: {
      Note(scope, node, "a constant");
      const int item = Add({.kind = Kind::kConstant,
                            .node = &node,
                            .name = scope.prefix + node.name,
                            .outputs = {node.outputs[0].dtype}});
      if (controls.empty()) return {{Source{{item, 0}}}, item};
      const int gate = Join({}, controls);
      return {{Source{.port = {item, 0}, .gate = gate}}, gate};
    }
    case Role::kForward: {
      Note(scope, node, "passes its inputs on, at no cost");
      // A ref stays a ref, so a consumer sees the variable as it is when the consumer runs.
      const int join = Join(inputs, controls);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!controls.empty() || inputs.size() > 1) inputs[i].gate = join;
        if (!inputs[i].is_ref || node.takes_ref[i]) continue;
        // If the node itself must run, the variable must be initialized by then.
        Item& item = graph_.items[join];
        item.inputs.push_back({inputs[i].port, true});
        item.node = &node;
        item.name = scope.prefix + node.name;
      }
      return {inputs, join};
    }
    case Role::kTrigger: {
      Note(scope, node, "control flow");
      const int join = Join({}, controls);
      graph_.items[join].after = std::exchange(graph_.items[join].controls, {});
      return {{}, join};
    }
    case Role::kFunction:
    case Role::kPartitionedCall:
    case Role::kSymbolicGradient: return ExpandCall(scope, node, inputs, controls);
    case Role::kIf:
    case Role::kCase: return ExpandConditional(scope, node, inputs, controls);
    case Role::kWhile: return ExpandLoop(scope, node, inputs, controls);
    default: break;
  }
  return AddItem(scope, node, inputs, controls);
}

Expander::Expanded Expander::AddItem(const Scope& scope, const Node& node,
                                     std::vector<Source> inputs, std::vector<int> controls) {
  Item item{.kind = KindOf(node.role()), .node = &node, .name = scope.prefix + node.name};
  // One live input is enough for a Merge, so its inputs keep their gates to themselves.
  std::vector<int>& waits_for = item.kind == Kind::kMerge ? item.after : item.controls;
  waits_for = std::move(controls);
  const bool writes =
      node.op->Has(OD_OP_WRITES) || item.kind == Kind::kBranch || item.kind == Kind::kWhile;
  // A variable that a branch or a loop captures is read where it is used, after the updates there.
  const bool passes_ref = (item.kind == Kind::kSwitch || IsLoopConstant(node)) && inputs[0].is_ref;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Source& source = inputs[i];
    if (item.kind == Kind::kMerge) source = Settle(source, node.inputs[i], scope, true);
    AddControl(item, source.gate);
    if (overrides_values_ && HasStaticValue(node.inputs[i]) && item.kind == Kind::kKernel &&
        graph_.items[source.port.item].kind != Kind::kConstant) {
      item.overridden.push_back(static_cast<int>(i));
    }
    const bool keeps_ref = node.takes_ref[i] || (i == 0 && passes_ref);
    const bool is_handle = keeps_ref || node.inputs[i].info().dtype == DType::kResource;
    item.inputs.push_back(
        {source.port, source.is_ref && !keeps_ref, is_handle, is_handle && writes});
  }
  for (const ValueInfo& output : node.outputs) {
    item.outputs.push_back(output.is_ref || passes_ref ? DType::kResource : output.dtype);
  }
  Expanded expanded{.control = Add(std::move(item))};
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    expanded.outputs.push_back({{expanded.control, i}, node.outputs[i].is_ref || passes_ref});
  }

  Item& added = graph_.items[expanded.control];
  if (added.kind == Kind::kEnter) added.entered = EnterLoop(scope, node, added.loop);
  Require(
      added.loop != kNoLoop || (added.kind != Kind::kExit && added.kind != Kind::kNextIteration),
      "it is in no loop: no Enter node leads to it");
  return expanded;
}

int Expander::EnterLoop(const Scope& scope, const Node& enter, int parent) {
  const std::string frame = scope.prefix + enter.attrs.at("frame_name").ToString();
  const auto [found, is_new] = loops_.try_emplace({parent, frame}, graph_.loops.size());
  if (is_new) graph_.loops.push_back({parent, graph_.loops[parent].depth + 1});
  Require(graph_.loops.back().depth <= kDeepestLoop, "loops nest deeper than the limit of {}",
          kDeepestLoop);
  return found->second;
}

Request RequestFor(const Body& body) {
  return {body.arguments, body.results, EffectsOf(body, true), body.name + "/"};
}

void Expand(const Planner& planner, WorkGraph& graph) {
  Expander::Recorders recorders;
  while (true) {
    Expander expander(planner.library, graph, recorders);
    expander.Run();
    if (!expander.found_recorder()) return;
    // The bodies stay, as they own the recorders.
    graph.items.clear();
    graph.loops.resize(1);
    graph.fetches.clear();
    graph.targets.clear();
    graph.placements.clear();
  }
}

}  // namespace opdock::internal
