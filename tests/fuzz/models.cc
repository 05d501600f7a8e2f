// What imports is also planned, run, differentiated and exported.

#include "targets.h"

namespace opdock::fuzz {
namespace {

constexpr std::chrono::milliseconds kTimeout(20);
constexpr size_t kMostRuns = 6;

// Zeros, with two for each size that is open.
std::optional<Tensor> ValueFor(Output input) {
  std::vector<int64_t> dims = input.shape().dims();
  std::ranges::replace(dims, Shape::kUnknown, 2);
  double count = 1;
  for (const int64_t size : dims) count *= static_cast<double>(size);
  if (count > 1000) return std::nullopt;
  return Tensor::Zeros(input.dtype(), dims);
}

void Exercise(Graph& graph, Session& session) {
  const std::vector<Operation> nodes = graph.Operations();
  std::vector<Feed> feeds;
  std::vector<Output> inputs;
  for (const Operation& node : nodes) {
    if (node.op() != "Placeholder") continue;
    inputs.emplace_back(node);
    Succeeds([&] {
      if (const std::optional<Tensor> value = ValueFor(node)) feeds.push_back({node, *value});
    });
  }
  Succeeds([&] { session.Explain(inputs, {}, nodes); });
  for (const Operation& node : std::span(nodes).last(std::min(nodes.size(), kMostRuns))) {
    Succeeds([&] { session.Run(feeds, node.outputs(), {node}); });
  }
  if (!nodes.empty() && !inputs.empty()) {
    Succeeds([&] { session.Run(feeds, graph.AddGradients({nodes.back()}, {inputs[0]})); });
  }
  Succeeds([&] { Graph(Confined()).Import(graph.Export()); });
}

}  // namespace

void GraphDef(std::string_view input) {
  Graph graph(Confined());
  if (!Succeeds([&] { graph.Import(input, {.format = GraphFormat::kText}); })) graph.Import(input);
  Session session(graph, {.timeout = kTimeout});
  Exercise(graph, session);
}

// Its checkpoint holds the float `w`.
void SavedModel(std::string_view input) {
  static const std::filesystem::path kFolder = [] {
    const std::filesystem::path folder = Folder().path() / "model";
    std::filesystem::create_directory(folder);
    testing::RunOp("SaveV2",
                   {Tensor::Scalar((folder / "variables/variables").string()),
                    Tensor::Strings({1}, {"w"}), Tensor::Strings({1}, {""}), Tensor::Scalar(3.0F)},
                   {}, Confined());
    return folder;
  }();
  Folder().Write("model/saved_model.pb", input);
  // A slow machine must not turn a sound model into a refused one, but an init op may never end.
  Model model(Confined(), kFolder, {.session = {.timeout = 100 * kTimeout}});
  for (const auto& [name, signature] : model.signatures()) {
    Succeeds([&] {
      std::map<std::string, Tensor> values;
      for (const auto& [key, input] : signature.inputs) {
        if (const std::optional<Tensor> value = ValueFor(input)) values[key] = *value;
      }
      model.Call(name, values, {.timeout = kTimeout});
    });
  }
  model.Variables();
  model.ReadMetaGraph();
}

}  // namespace opdock::fuzz
