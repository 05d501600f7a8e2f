// Replacing calls by the nodes of their functions.
//
// The gradient of a function is its body followed by the backward nodes. Running that body a second
// time would draw other random numbers and repeat updates, so where the gradient names its forward
// call, those nodes are not expanded again: each stands for its namesake in the forward call.
//
// That works only within one plan, while a branch normally has a plan of its own. So an If or a
// Case whose gradient the run needs is inlined too, with all its branches. A kChoose item keeps one
// of them live, and a Merge takes each result from that one.
//
// The gradient of a While reads a tape, which a *recorder* writes: a call that runs the same loop.
// For the loop to run once, the recorder must take its place. But a recorder comes to light only
// after its loop has been expanded, so Expand notes it and starts again.

#include "autodiff/function_gradients.h"
#include "base/errors.h"
#include "base/limits.h"
#include "ir/copy.h"
#include "passes/expand/expander.h"

namespace opdock::internal {

const Node* Expander::ForwardOf(const Node& gradient) {
  if (gradient.controls.empty() || !gradient.attrs.contains(kReusesForwardAttr)) return nullptr;
  const Node* forward = gradient.controls[0];
  const bool is_same_kind = IsConditional(*forward) ? IsConditional(gradient) : IsCall(gradient);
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
    if (const Expanded* recording = FindRecording(caller.nodes.at(forward), node))
      return *recording;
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
    RequireRepeatable(library_, *forward, "a function that calls itself");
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

const Expander::Expanded* Expander::FindRecording(const Expanded& loop, const Node& recorder) {
  if (loop.place.second == nullptr) return nullptr;
  const std::string function = CalleeOf(recorder).name;
  const auto found = loop.recordings.find(function);
  if (found != loop.recordings.end()) return found->second.get();
  found_recorder_ |= recorders_[loop.place].emplace(function, &recorder).second;
  return nullptr;
}

Expander::Expanded Expander::ExpandLoop(const Scope& caller, const Node& loop,
                                        std::vector<Source> inputs,
                                        const std::vector<int>& controls) {
  const LoopPlace place = {caller.prefix, &loop};
  const auto recorders = recorders_.find(place);
  if (recorders == recorders_.end()) {
    Expanded expanded = AddItem(caller, loop, std::move(inputs), controls);
    expanded.place = place;
    return expanded;
  }
  if (recorders->second.size() > 1) {
    RequireRepeatable(library_, loop, "a loop that one run differentiates in two ways");
  }
  ReadRefs(caller, loop, inputs);
  Expanded expanded{.place = place};
  for (const auto& [function, recorder] : recorders->second) {
    Require(std::ranges::mismatch(loop.outputs, recorder->outputs, {}, &ValueInfo::dtype,
                                  &ValueInfo::dtype)
                    .in1 == loop.outputs.end(),
            "function {} does not give the results of the loop that it records", function);
    const Callee callee{.body = BodyOfCall(library_, *recorder),
                        .prefix = caller.prefix + loop.name + "/"};
    Expanded recording = Inline(caller, *recorder, callee, inputs, controls);
    expanded.outputs = recording.outputs;
    expanded.control = recording.control;
    expanded.recordings[function] = std::make_shared<Expanded>(std::move(recording));
  }
  expanded.outputs.resize(loop.outputs.size());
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
