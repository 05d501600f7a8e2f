// Replacing calls by the nodes of their functions.
//
// The gradient of a function is its body followed by the backward nodes. Running that body a second
// time would draw other random numbers and repeat updates, so where the gradient names its forward
// call, those nodes are not expanded again: each stands for its namesake in the forward call.
//
// That works only within one plan, while a branch normally has a plan of its own. So an If or a
// Case whose gradient the run needs is inlined too, with all its branches. A kChoose item keeps one
// of them live, and a Merge takes each result from that one.

#include <set>

#include "autodiff/function_gradients.h"
#include "base/errors.h"
#include "base/limits.h"
#include "passes/expand/expander.h"

namespace opdock::internal {
namespace {

bool IsCall(const Node& node) {
  return node.role() == Role::kFunction || node.role() == Role::kPartitionedCall ||
         node.role() == Role::kSymbolicGradient;
}

bool IsConditional(const Node& node) {
  return node.role() == Role::kIf || node.role() == Role::kCase;
}

std::shared_ptr<const Body> BodyOfCall(Library& library, const Node& call) {
  if (call.role() != Role::kSymbolicGradient) {
    return library.Instantiate(CalleeOf(call), call.InputInfos());
  }
  return InstantiateGradient(library, CalleeOf(call), call.InputInfos(), call.outputs.size());
}

// Throws if running the node again could give other values, or change state again.
void RequireRepeatable(Library& library, const Node& node, std::set<std::string>& seen) {
  std::vector<std::shared_ptr<const Body>> bodies;
  if (IsCall(node)) {
    if (seen.insert(CalleeOf(node).name).second) bodies.push_back(BodyOfCall(library, node));
  } else if (IsConditional(node) || node.role() == Role::kWhile) {
    for (const FunctionRef& function : CalleesOf(node)) {
      if (!seen.insert(function.name).second) continue;
      bodies.push_back(InstantiateCallee(library, node, function));
    }
  } else {
    const auto is_handle = [](Edge input) { return input.info().dtype == DType::kResource; };
    const bool draws = node.op->Has(OD_OP_STATEFUL) && !node.op->Has(OD_OP_HANDLE) &&
                       !node.outputs.empty() && std::ranges::none_of(node.inputs, is_handle);
    if (draws || node.op->Has(OD_OP_WRITES)) {
      Fail(Code::kUnimplemented,
           "the gradient of a function that calls itself would run {} again; move that node out "
           "of the function, and pass its value in",
           Label(node.name, node.op_name));
    }
  }
  for (const std::shared_ptr<const Body>& body : bodies) {
    for (int id = 0; id < body->nodes.size(); ++id)
      RequireRepeatable(library, body->nodes[id], seen);
  }
}

}  // namespace

std::vector<const Node*> EffectsOf(const Body& body, bool all_stateful) {
  std::vector<const Node*> effects = body.effects;
  for (int id = 0; all_stateful && id < body.nodes.size(); ++id) {
    const Node& node = body.nodes[id];
    if (node.op->Has(OD_OP_STATEFUL) || node.op->Has(OD_OP_WRITES)) effects.push_back(&node);
  }
  return effects;
}

const Node* Expander::ForwardOf(const Node& gradient) {
  if (gradient.controls.empty() || !gradient.attrs.contains(kReusesForwardAttr)) return nullptr;
  const Node* forward = gradient.controls[0];
  const bool is_same_kind = IsCall(*forward) ? IsCall(gradient) : IsConditional(gradient);
  const bool has_same_inputs =
      std::ranges::mismatch(forward->inputs, gradient.inputs).in1 == forward->inputs.end();
  if (!is_same_kind || !has_same_inputs) return nullptr;
  return forward;
}

const Expander::Expanded* Expander::FindInForwardPass(const Scope& scope, const Node& node) {
  if (scope.forward == nullptr || node.id >= scope.body->forward_size) return nullptr;
  const Node* namesake = scope.forward->body->nodes.Find(node.name);
  const auto found = scope.forward->nodes.find(namesake);
  if (found == scope.forward->nodes.end()) return nullptr;
  Require(namesake->op == node.op && std::ranges::equal(namesake->outputs, node.outputs, {},
                                                        &ValueInfo::dtype, &ValueInfo::dtype),
          "function {} is not the one that its forward node calls", scope.body->name);
  return &found->second;
}

Expander::Expanded Expander::ExpandCall(const Scope& caller, const Node& node,
                                        std::vector<Source> inputs,
                                        const std::vector<int>& controls) {
  Note(caller, node, "a call, replaced by its function's nodes");
  Callee callee{.body = BodyOfCall(library_, node),
                .prefix = caller.prefix + node.name + "/",
                .runs_all_stateful = node.role() == Role::kFunction};
  if (const Node* forward = ForwardOf(node)) {
    const auto& calls = caller.nodes.at(forward).calls;
    if (!calls.empty()) callee.forward = calls[0].get();
  } else if (node.attrs.contains(kReusesForwardAttr) && node.controls.empty()) {
    callee.forward = caller.forward;  // see Library::WrapGradient
  }
  ReadRefs(caller, node, inputs);
  return Inline(caller, node, callee, inputs, controls);
}

Expander::Expanded Expander::ExpandConditional(const Scope& caller, const Node& node,
                                               std::vector<Source> inputs,
                                               const std::vector<int>& controls) {
  const std::vector<FunctionRef> branches = BranchesOf(node);
  if (const Node* forward = ForwardOf(node)) {
    const Expanded& expanded = caller.nodes.at(forward);
    if (expanded.calls.size() == branches.size()) {
      return InlineBranches(caller, node, std::move(inputs), controls, &expanded);
    }
    // The forward node calls itself, so it kept no values, and the gradient computes them again.
    std::set<std::string> seen;
    RequireRepeatable(library_, *forward, seen);
  }
  const bool recurses = std::ranges::any_of(branches, [&](const FunctionRef& branch) {
    return std::ranges::count(open_functions_, branch.name) > 0;
  });
  if (!recurses && (caller.is_differentiated || caller.differentiated.contains(&node))) {
    return InlineBranches(caller, node, std::move(inputs), controls, nullptr);
  }
  return AddItem(caller, node, std::move(inputs), controls);
}

Expander::Expanded Expander::InlineBranches(const Scope& caller, const Node& node,
                                            std::vector<Source> inputs,
                                            const std::vector<int>& controls,
                                            const Expanded* forward) {
  ReadRefs(caller, node, inputs);
  const std::vector<FunctionRef> branches = BranchesOf(node);
  const int choose = Add({.kind = Kind::kChoose,
                          .node = &node,
                          .name = caller.prefix + node.name,
                          .inputs = {{inputs[0].port}},
                          .controls = {Join(inputs, controls)},
                          .outputs = std::vector(branches.size(), node.inputs[0].info().dtype)});

  Expanded expanded;
  Item done{.kind = Kind::kJoin, .controls = {choose}};
  std::vector<std::vector<Input>> results(node.outputs.size());
  for (int i = 0; i < std::ssize(branches); ++i) {
    const Callee callee{.body = InstantiateCallee(library_, node, branches[i]),
                        .prefix = fmt::format("{}{}/branch_{}/", caller.prefix, node.name, i),
                        .runs_all_stateful = true,
                        .forward = forward != nullptr ? forward->calls[i].get() : nullptr};
    const Source is_taken{{choose, i}};
    const Expanded branch =
        Inline(caller, node, callee, std::span(inputs).subspan(1), {Join({&is_taken, 1}, {})});
    for (int k = 0; k < std::ssize(results); ++k) {
      results[k].push_back({Settle(branch.outputs[k], {&node, k}, caller, false).port});
    }
    done.after.push_back(branch.control);
    expanded.calls.insert(expanded.calls.end(), branch.calls.begin(), branch.calls.end());
  }
  for (size_t k = 0; k < results.size(); ++k) {
    const int merge = Add({.kind = Kind::kMerge,
                           .inputs = std::move(results[k]),
                           .outputs = {node.outputs[k].dtype, DType::kInt32}});
    expanded.outputs.push_back({{merge, 0}});
  }
  expanded.control = Add(std::move(done));
  return expanded;
}

// A function takes values, so a ref is read as the call begins.
void Expander::ReadRefs(const Scope& caller, const Node& node, std::vector<Source>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].is_ref) inputs[i] = Settle(inputs[i], node.inputs[i], caller, false);
  }
}

Expander::Expanded Expander::Inline(const Scope& caller, const Node& node, const Callee& callee,
                                    std::span<const Source> arguments,
                                    const std::vector<int>& controls) {
  const Body& body = *callee.body;
  Require(caller.depth < kDeepestCall, "calls nest deeper than the limit of {}", kDeepestCall);
  body.RequireResults(node.outputs);
  Require(inlined_ + body.inlined_size <= kMostInlinedNodes,
          "the run's calls expand to more than the limit of {} nodes", kMostInlinedNodes);
  inlined_ += body.nodes.size();
  graph_.bodies.push_back(callee.body);

  Scope scope{
      .prefix = callee.prefix,
      .depth = caller.depth + 1,
      .body = &body,
      .forward = callee.forward,
      .is_differentiated = caller.is_differentiated || caller.differentiated.contains(&node)};
  bool needs_gate = !controls.empty();
  for (const Source& argument : arguments) {
    needs_gate |= argument.gate != kNone || graph_.items[argument.port.item].outputs_may_be_dead();
  }
  if (needs_gate) scope.entry = Join(arguments, controls);
  for (size_t i = 0; i < arguments.size(); ++i) {
    scope.feeds.emplace(body.arguments[i], Source{arguments[i].port, false, scope.entry});
  }
  const std::vector<const Node*> effects = EffectsOf(body, callee.runs_all_stateful);
  open_functions_.emplace_back(body.name);
  ExpandAll(scope, body.results, effects);
  open_functions_.pop_back();

  // An effect in a branch that is not taken must not kill the call.
  Item effects_done{.kind = Kind::kJoin};
  AddControl(effects_done, scope.entry);
  for (const Node* effect : effects) effects_done.after.push_back(scope.nodes.at(effect).control);
  const int exit = Add(std::move(effects_done));
  Expanded expanded;
  for (const Edge& result : body.results) {
    Source source = scope.SourceOf(result);
    if (source.is_ref) source = Settle(source, result, scope, false);
    if (!effects.empty()) source.gate = Join({&source, 1}, {exit});
    expanded.outputs.push_back(source);
  }
  expanded.control = Join(expanded.outputs, {exit});
  if (scope.is_differentiated) expanded.calls = {std::make_shared<Scope>(std::move(scope))};
  return expanded;
}

}  // namespace opdock::internal
