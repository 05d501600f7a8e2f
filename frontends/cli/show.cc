// `opdock show`.

#include <fmt/format.h>

#include "io/elements.h"
#include "job.h"

namespace opdock::cli {
namespace {

void PrintTensor(std::string_view role, std::string_view name, Output tensor) {
  const std::string node =
      name == tensor.operation().name() ? "" : "  (" + io::Escape(tensor.name()) + ")";
  fmt::print("  {:6}  {}  {}{}{}\n", role, io::Escape(name), NameOf(tensor.dtype()),
             tensor.shape().ToString(), node);
}

void PrintSignatures(const Model& model) {
  for (const auto& [name, signature] : model.signatures()) {
    fmt::print("\nsignature {}\n", io::Escape(name));
    for (const auto& [key, input] : signature.inputs) PrintTensor("input", key, input);
    for (const auto& [key, output] : signature.outputs) PrintTensor("output", key, output);
    for (const Operation& target : signature.targets)
      fmt::print("  target  {}\n", io::Escape(target.name()));
  }
  if (!model.signatures().empty()) return;
  fmt::print("\nno signatures; placeholders, and tensors that nothing reads:\n");
  for (const Operation& node : model.graph().Operations()) {
    if (node.op().starts_with("Placeholder")) PrintTensor("input", node.name(), node);
  }
  for (const Output& sink : Sinks(model.graph()))
    PrintTensor("output", sink.operation().name(), sink);
}

void PrintVariables(const Model& model) {
  const std::vector<Operation> variables = model.Variables();
  fmt::print("\n{} variables\n", variables.size());
  for (const Output variable : variables) {
    const bool is_ref = variable.is_ref();
    fmt::print("  {}  {}{}\n", io::Escape(variable.operation().name()),
               NameOf(is_ref ? variable.dtype() : variable.held_dtype()),
               (is_ref ? variable.shape() : variable.held_shape()).ToString());
  }
}

void PrintOpCounts(const Model& model) {
  std::map<std::string, int64_t> counts = model.graph().CountOps();
  fmt::print("\n{} ops, in the graph and its functions\n", counts.size());
  for (const auto& [op, count] : counts) fmt::print("  {:6}  {}\n", count, io::Escape(op));
}

}  // namespace

int Show(const Runtime& runtime, const ModelOptions& options) {
  static constexpr std::array kFormats = {"GraphDef", "MetaGraph", "SavedModel"};
  LoadOptions load = LoadOptionsOf(options);
  load.initializes = false;
  const Model model(runtime, options.model, load);
  const std::string tags = fmt::format(" with tags {{{}}}", fmt::join(model.tags(), ", "));
  fmt::print("{}{}\n", kFormats[static_cast<size_t>(model.format())],
             model.tags().empty() ? "" : io::Escape(tags));
  PrintSignatures(model);
  PrintVariables(model);
  PrintOpCounts(model);
  return 0;
}

}  // namespace opdock::cli
