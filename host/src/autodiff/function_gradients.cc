#include "autodiff/function_gradients.h"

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

}  // namespace opdock::internal
