#include "serve/core/servable.h"

#include <opdock/log.h>

namespace opdock::serve {
namespace {

constexpr std::string_view kDefaultSignature = "serving_default";

// Each once, although two keys may name one tensor.
std::vector<Output> ValuesOf(const std::map<std::string, Output>& tensors) {
  std::vector<Output> values;
  values.reserve(tensors.size());
  for (const auto& [key, tensor] : tensors) {
    if (std::ranges::count(values, tensor) == 0) values.push_back(tensor);
  }
  return values;
}

bool HasControlFlow(const Graph& graph) {
  const std::map<std::string, int64_t> ops = graph.CountOps();
  return std::ranges::any_of(
      std::array{"While", "StatelessWhile", "For", "Enter", "RefEnter", "If", "Case"},
      [&](const char* op) { return ops.contains(op); });
}

// Most of the standard stateful ops only read. Of a vendor's, nobody knows.
bool ChangesState(const OpInfo& op) {
  if (op.plugin != "std-ops") return op.is_stateful;
  static constexpr std::array kVerbs = {"Assign", "Apply",       "Scatter",     "CountUpTo",
                                        "Insert", "TableImport", "TableRemove", "Rng"};
  const std::string& name = op.signature.name;
  if (name.starts_with("Tensor") || name == "ScatterNd") return false;  // they return new values
  return std::ranges::any_of(kVerbs,
                             [&](const char* verb) { return name.find(verb) != name.npos; });
}

std::set<std::string> WritingOps(const Runtime& runtime) {
  std::set<std::string> names;
  for (const OpInfo& op : runtime.Ops()) {
    if (ChangesState(op)) names.insert(op.signature.name);
  }
  return names;
}

// What the graph has against batching; empty if nothing.
std::string ObstacleToBatching(const ServedSignature& served) {
  const ModelSignature& signature = served.definition;
  // The requests of a batch that fails run again, which would change the state twice.
  if (!served.writer.empty()) return fmt::format("node '{}' changes state", served.writer);
  if (signature.inputs.empty()) return "it has no inputs";
  if (!signature.targets.empty()) return "it runs an operation for its effect";
  for (const auto* tensors : {&signature.inputs, &signature.outputs}) {
    for (const auto& [key, tensor] : *tensors) {
      const Shape& shape = tensor.shape();
      if (!shape.has_rank() || (shape.rank() > 0 && shape.dims()[0] == Shape::kUnknown)) continue;
      return fmt::format("'{}' has the shape {}, whose first size is not open", key,
                         shape.ToString());
    }
  }
  return "";
}

}  // namespace

Servable::Servable(Identity identity, const Runtime& runtime, const LoadOptions& options,
                   std::optional<BatchingSettings> batching, ModelMetrics& metrics)
    : identity_(std::move(identity)),
      batching_(std::move(batching)),
      metrics_(metrics),
      model_(runtime, identity_.folder, options),
      has_control_flow_(HasControlFlow(model_.graph())) {
  AddSignatures(WritingOps(runtime));
  if (!batching_) return;
  for (auto& [name, signature] : signatures_) {
    signature.is_batched = true;
    const std::string obstacle = ObstacleToBatching(signature);
    if (!obstacle.empty()) StopBatching(signature, obstacle);
  }
}

// A node that nothing can run fails only the runs that need it. But a version whose every request
// would fail must not take the place of one that works.
void Servable::AddSignatures(const std::set<std::string>& writing_ops) {
  size_t usable = model_.signatures().size();
  if (usable == 0) Fail(Code::kFailedPrecondition, "it has no signature; export it with one");
  for (const auto& [name, definition] : model_.signatures()) {
    ServedSignature& signature = signatures_.try_emplace(name, name, definition).first->second;
    try {
      for (const Placement& placement : session().Explain(
               ValuesOf(definition.inputs), ValuesOf(definition.outputs), definition.targets)) {
        if (placement.plugin.empty()) {
          Fail(Code::kUnimplemented, "node '{}' ({}): {}", placement.node, placement.op,
               placement.reason);
        }
        if (writing_ops.contains(placement.op)) signature.writer = placement.node;
      }
    } catch (const Error& error) {
      const std::string problem = fmt::format("signature '{}' cannot run: {}", name, error.what());
      if (name == kDefaultSignature || --usable == 0) throw Error(error.code(), problem);
      Log(LogLevel::kWarning, fmt::format("{}: {}", Describe(identity_), problem));
    }
  }
}

ServedSignature* Servable::FindSignature(std::string_view name) {
  const auto found = signatures_.find(name);
  return found != signatures_.end() ? &found->second : nullptr;
}

void Servable::StopBatching(ServedSignature& signature, std::string_view reason) const {
  if (!signature.is_batched.exchange(false)) return;
  Log(LogLevel::kNotice, fmt::format("{}: signature '{}' runs unbatched: {}", Describe(identity_),
                                     signature.name, reason));
}

std::string Describe(const Servable::Identity& identity) {
  return fmt::format("model '{}' version {}", identity.name, identity.version);
}

std::string_view SignatureNameOr(std::string_view name) {
  return name.empty() ? kDefaultSignature : name;
}

}  // namespace opdock::serve
