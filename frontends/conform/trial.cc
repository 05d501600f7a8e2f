#include "conform/trial.h"

#include <fmt/core.h>

#include "conform/values.h"
#include "io/elements.h"

namespace opdock::conform {
namespace {

constexpr std::string_view kNodePrefix = "tested_";

std::string Describe(const Case::Input& input) {
  constexpr int64_t kMostShown = 8;
  const Tensor& value = input.value;
  std::string text = std::string(NameOf(value.dtype())) + value.shape().ToString();
  if (input.role == Case::Role::kWeight) return "variable:" + text;
  if (input.role != Case::Role::kConstant || value.size() > kMostShown) return text;
  for (int64_t i = 0; i < value.size(); ++i)
    text += (i == 0 ? "=" : ",") + io::FormatElement(value, i);
  return text;
}

Shape StaticShapeOf(const Case::Input& input, const Case& test) {
  using enum Case::FedShapes;
  const Case::FedShapes shapes = input.role == Case::Role::kFed ? test.fed_shapes : kKnown;
  if (test.hides_shapes || shapes == kUnknown) return Shape::Unknown();
  std::vector<int64_t> dims = input.value.shape().dims();
  if (shapes == kWithoutBatch && !dims.empty()) dims[0] = Shape::kUnknown;
  return dims;
}

}  // namespace

int64_t Case::LargestInput() const {
  int64_t largest = 0;
  for (const Input& input : inputs) largest = std::max(largest, input.value.size());
  return largest;
}

std::string Case::ToString() const {
  std::string text;
  std::string fetches;
  for (size_t i = 0; i < nodes.size(); ++i) {
    std::string words;
    for (const auto& [from, index] : nodes[i].sources) {
      words += " " + (from == kInput ? Describe(inputs[index]) : fmt::format("${}", from));
      if (from != kInput && index > 0) words += fmt::format(".{}", index);
    }
    for (const auto& [name, value] : nodes[i].attrs) words += " " + name + "=" + value.ToString();
    const std::string call = fmt::format("{}({})", nodes[i].op, words.erase(0, 1));
    if (nodes.size() == 1) return call;
    text += fmt::format("${}={} ", i, call);
    if (nodes[i].is_result) fetches += fmt::format(" ${}", i);
  }
  return text + "fetch" + fetches;
}

Case Case::Pruned() const {
  Case pruned{.hides_shapes = hides_shapes, .fed_shapes = fed_shapes};
  std::map<std::pair<int, int>, int> numbers;
  const auto copy = [&](const auto& self, Source source) -> Source {
    const bool is_input = source.node == kInput;
    const std::pair key(source.node, is_input ? source.index : 0);
    if (!numbers.contains(key) && is_input) {
      numbers[key] = static_cast<int>(pruned.inputs.size());
      pruned.inputs.push_back(inputs[source.index]);
    } else if (!numbers.contains(key)) {
      Node node = nodes[source.node];
      for (Source& earlier : node.sources) earlier = self(self, earlier);
      numbers[key] = static_cast<int>(pruned.nodes.size());
      pruned.nodes.push_back(std::move(node));
    }
    return is_input ? Source{kInput, numbers[key]} : Source{numbers[key], source.index};
  };
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (nodes[i].is_result) copy(copy, {i, 0});
  }
  return pruned;
}

Trial::Trial(const Runtime& runtime, const Case& test, const SessionOptions& options)
    : graph_(runtime), session_(graph_, options) {
  std::vector<Output> inputs;
  inputs.reserve(test.inputs.size());
  for (const Case::Input& input : test.inputs) inputs.push_back(AddInput(input, test));

  std::vector<Operation> nodes;
  for (const Case::Node& node : test.nodes) {
    std::vector<Output> sources;
    sources.reserve(node.sources.size());
    for (const auto& [from, index] : node.sources) {
      sources.push_back(from == Case::kInput ? inputs[index] : nodes[from].output(index));
    }
    // A stateless node needs no order, and a control input could keep a claimer from taking it.
    const auto is_state = [](const Output& x) {
      return x.is_ref() || x.dtype() == DType::kResource;
    };
    if (!results_.empty() && !sources.empty() && is_state(sources[0])) {
      OperationBuilder gate = graph_.NewOperation(sources[0].is_ref() ? "RefIdentity" : "Identity");
      sources[0] = gate.Input(sources[0]).ControlInput(results_.back()).Finish();
    }
    const Operation added = nodes.emplace_back(
        graph_.Add(node.op, sources, node.attrs, fmt::format("{}{}", kNodePrefix, nodes.size())));
    if (!node.is_result) continue;
    results_.push_back(added);
    for (const Output& output : added.outputs()) {
      if (output.is_ref() || IsHandle(output.dtype())) continue;
      outputs_.push_back(output);
      output_labels_.push_back(fmt::format("output {} of {}", output.index(), node.op));
    }
  }
}

Output Trial::AddInput(const Case::Input& input, const Case& test) {
  if (input.role == Case::Role::kConstant && !test.hides_shapes) {
    placeholders_.emplace_back();
    return graph_.Constant(input.value);
  }
  const DType dtype = input.value.dtype();
  Attrs attrs = {{"dtype", dtype}, {"shape", StaticShapeOf(input, test)}};
  const Output fed = placeholders_.emplace_back(graph_.Add("Placeholder", {}, attrs));
  if (input.role == Case::Role::kFed || input.role == Case::Role::kConstant) return fed;

  const std::string name = fmt::format("input_{}", placeholders_.size() - 1);
  attrs.emplace("shared_name", name);
  const bool is_ref = input.role == Case::Role::kRefVariable;
  const Output variable = graph_.Add(is_ref ? "VariableV2" : "VarHandleOp", {}, attrs, name);
  initializers_.push_back(graph_.Add(is_ref ? "Assign" : "AssignVariableOp", {variable, fed},
                                     {{"validate_shape", false}}));
  variables_.push_back(is_ref ? variable
                              : graph_.Add("ReadVariableOp", {variable}, {{"dtype", dtype}}));
  variable_labels_.push_back("variable " + name);
  return input.role == Case::Role::kWeight ? variables_.back() : variable;
}

std::vector<Feed> Trial::FeedsOf(const Case& test) const {
  std::vector<Feed> feeds;
  for (size_t i = 0; i < placeholders_.size(); ++i) {
    if (placeholders_[i]) feeds.push_back({placeholders_[i], test.inputs[i].value});
  }
  return feeds;
}

std::vector<Placement> Trial::Placements() {
  std::vector<Output> feeds = placeholders_;
  std::erase(feeds, Output());
  std::vector<Placement> placements = session_.Explain(feeds, outputs_, results_);
  std::erase_if(placements, [](const Placement& p) { return !p.node.starts_with(kNodePrefix); });
  return placements;
}

Outcome Trial::Run(const Case& test) try {
  if (!initializers_.empty()) session_.Run(FeedsOf(test), {}, initializers_);
  return Rerun(test);
} catch (const Error& error) {
  return {.error = error};
}

Outcome Trial::Rerun(const Case& test) try {
  Outcome outcome{session_.Run(FeedsOf(test), outputs_, results_), output_labels_};
  if (!variables_.empty()) {
    std::ranges::move(session_.Run({}, variables_), std::back_inserter(outcome.values));
    std::ranges::copy(variable_labels_, std::back_inserter(outcome.labels));
  }
  return outcome;
} catch (const Error& error) {
  return {.error = error};
}

std::string Trial::ChangedVariable(const Case& test) {
  if (test.nodes.size() != 1 || variables_.empty()) return "";
  const std::vector<Tensor> now = session_.Run({}, variables_);
  session_.Run(FeedsOf(test), {}, initializers_);
  const std::vector<Tensor> initial = session_.Run({}, variables_);
  for (size_t i = 0; i < now.size(); ++i) {
    if (!Mismatch(now[i], initial[i], {.is_exact = true}).empty()) return variable_labels_[i];
  }
  return "";
}

std::string Trial::AgainstStaticShapes(const Outcome& outcome) const {
  const auto fits = [](int64_t said, int64_t size) {
    return said == Shape::kUnknown || said == size;
  };
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Shape& said = outputs_[i].shape();
    if (said.has_rank() && !std::ranges::equal(said.dims(), outcome.values[i].dims(), fits)) {
      return fmt::format("{} has shape {}, but the shape function says {}", output_labels_[i],
                         outcome.values[i].shape().ToString(), said.ToString());
    }
  }
  return "";
}

Tensor Trial::Gradient(const Case& test, const std::vector<Tensor>& weights, int input) {
  std::vector<Output> ys;
  std::vector<Output> seeds;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!weights[i]) continue;
    ys.push_back(outputs_[i]);
    seeds.push_back(graph_.Constant(weights[i]));
  }
  const Output gradient = graph_.AddGradients(ys, {placeholders_[input]}, seeds)[0];
  return gradient ? session_.Run(FeedsOf(test), {gradient})[0] : Tensor();
}

}  // namespace opdock::conform
