#include "autodiff/function_gradients.h"

#include <set>

#include "autodiff/gradients.h"
#include "base/errors.h"

namespace opdock::internal {

std::shared_ptr<const Body> InstantiateGradient(Library& library, const FunctionRef& function,
                                                std::span<const ValueInfo> arguments,
                                                size_t input_count) {
  if (const std::string* gradient = library.FindGradient(function.name)) {
    return library.Instantiate({*gradient, function.attrs}, arguments);
  }
  Require(input_count <= arguments.size(), "it has more outputs than inputs");
  return library.Cached("in the gradient of", function, arguments, [&] {
    std::unique_ptr<Body> body = library.Build(function, arguments.first(input_count));
    body->forward_size = body->nodes.size();
    const std::span<const ValueInfo> seeds = arguments.subspan(input_count);
    Require(seeds.size() == body->results.size(), "its {} results need as many gradients, not {}",
            body->results.size(), seeds.size());
    for (const ValueInfo& seed : seeds) body->AddArgument(seed);
    const std::span<const Edge> all = body->arguments;
    body->results = DifferentiateBody(body->nodes, body->results, all.first(input_count),
                                      all.subspan(input_count));
    body->effects.clear();
    return body;
  });
}

FunctionRef WrapGradient(Library& library, const FunctionRef& function,
                         const std::vector<DType>& input_types,
                         const std::vector<DType>& output_types) {
  Body body(library, "");
  for (const DType dtype : input_types) body.AddArgument({.dtype = dtype});
  // It has no control input. Its forward pass is the branch of the If or Case that has one.
  const Attrs attrs = {{"f", function}, {"Tout", output_types}, {kReusesForwardAttr, true}};
  const Node& node = body.nodes.Add({"SymbolicGradient", "gradient", body.arguments, attrs});
  for (int i = 0; i < std::ssize(output_types); ++i) body.results.push_back({&node, i});
  return library.AddAsFunction(function.name + "_gradient", body);
}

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

void RequireRepeatable(Library& library, const Node& node, std::string_view subject) {
  std::set<std::string> seen;
  std::vector<std::shared_ptr<const Body>> bodies;
  const auto check = [&](const Node& part) {
    if (IsCall(part)) {
      if (seen.insert(CalleeOf(part).name).second) bodies.push_back(BodyOfCall(library, part));
      return;
    }
    if (IsConditional(part) || part.role() == Role::kWhile) {
      for (const FunctionRef& function : CalleesOf(part)) {
        if (!seen.insert(function.name).second) continue;
        bodies.push_back(InstantiateCallee(library, part, function));
      }
      return;
    }
    const auto is_handle = [](Edge input) { return input.info().dtype == DType::kResource; };
    const bool draws = part.op->Has(OD_OP_STATEFUL) && !part.op->Has(OD_OP_HANDLE) &&
                       !part.outputs.empty() && std::ranges::none_of(part.inputs, is_handle);
    if (!draws && !part.op->Has(OD_OP_WRITES)) return;
    Fail(Code::kUnimplemented,
         "the gradient of {} would run {} again; move that node out of the function, and pass its "
         "value in",
         subject, Label(part.name, part.op_name));
  };
  check(node);
  while (!bodies.empty()) {
    const std::shared_ptr<const Body> body = std::move(bodies.back());
    bodies.pop_back();
    for (int id = 0; id < body->nodes.size(); ++id) check(body->nodes[id]);
  }
}

}  // namespace opdock::internal
