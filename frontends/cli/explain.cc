// `opdock explain`, as a table, as JSON, as a drawing, pass by pass and as a program.

#include <fmt/format.h>

#include <ranges>
#include <set>

#include "io/elements.h"
#include "job.h"
#include "json.h"

namespace opdock::cli {
namespace {

// Those that the options choose. If they name nothing: the default one, or else all.
std::vector<ModelSignature> SignaturesOf(const Model& model, const ModelOptions& options) {
  if (!options.signature.empty()) return {model.signature(options.signature)};
  if (!options.fetches.empty() || !options.targets.empty()) return {};
  if (model.signatures().contains("serving_default")) return {model.signature()};
  const auto all = std::views::values(model.signatures());
  return {all.begin(), all.end()};
}

struct Selection {
  std::vector<Output> feeds;
  std::vector<Output> fetches;
  std::vector<Operation> targets;
};

// Without signatures, fetches or targets: every node. Every placeholder counts as fed.
Selection Select(const Model& model, const ModelOptions& options) {
  const Graph& graph = model.graph();
  std::vector<Output> feeds = FindOutputs(graph, options.feeds);
  std::vector<Output> fetches = FindOutputs(graph, options.fetches);
  std::vector<Operation> targets = FindOperations(graph, options.targets);
  const auto feed = [&](Output input) {
    if (std::ranges::count(feeds, input) == 0) feeds.push_back(input);
  };
  const std::vector<ModelSignature> signatures = SignaturesOf(model, options);
  for (const ModelSignature& signature : signatures) {
    std::ranges::for_each(std::views::values(signature.inputs), feed);
    std::ranges::copy(std::views::values(signature.outputs), std::back_inserter(fetches));
    std::ranges::copy(signature.targets, std::back_inserter(targets));
  }
  if (fetches.empty() && targets.empty()) {
    targets = graph.Operations();
  } else if (!signatures.empty()) {
    // No signature runs unless the model loads.
    std::ranges::copy(model.init_ops(), std::back_inserter(targets));
  }
  for (const Operation& node : graph.Operations()) {
    if (node.op() == "Placeholder") feed(node);
  }
  return {feeds, fetches, targets};
}

void PrintJson(const std::vector<Placement>& placements) {
  Json nodes = Json::array();
  for (const Placement& placement : placements) {
    nodes.push_back({{"node", placement.node},
                     {"op", placement.op},
                     {"plugin", placement.plugin.empty() ? Json() : Json(placement.plugin)},
                     {"reason", placement.reason},
                     {"device", placement.device.empty() ? "CPU" : placement.device}});
  }
  Print({{"nodes", nodes}});
}

void PrintTable(const std::vector<Placement>& placements) {
  std::vector<Placement> rows = {{"NODE", "OP", "PLUGIN", "WHY"}};
  std::map<std::pair<std::string, std::string>, int> missing;
  size_t stranded = 0;
  for (const Placement& placement : placements) {
    std::string where = placement.plugin;
    if (!placement.device.empty()) where += "/" + placement.device;
    if (placement.plugin.empty()) where = "NONE";
    rows.push_back({io::Escape(placement.node), io::Escape(placement.op), where,
                    io::Escape(placement.reason)});
    if (!placement.plugin.empty()) continue;
    ++missing[{rows.back().op, rows.back().reason}];
    ++stranded;
  }
  const auto width = [&](std::string Placement::* column) {
    constexpr size_t kWidest = 60;
    size_t widest = 0;
    for (const Placement& row : rows) widest = std::max(widest, (row.*column).size());
    return std::min(widest, kWidest);
  };
  const std::array widths = {width(&Placement::node), width(&Placement::op),
                             width(&Placement::plugin)};
  for (const Placement& row : rows)
    fmt::print("{:{}}  {:{}}  {:{}}  {}\n", row.node, widths[0], row.op, widths[1], row.plugin,
               widths[2], row.reason);
  if (stranded > 0) fmt::print("\n{} of {} nodes cannot run:\n", stranded, placements.size());
  for (const auto& [problem, count] : missing)
    fmt::print("  {} x {}: {}\n", count, problem.first, problem.second);
}

// For the inside of a DOT string.
std::string Quoted(std::string_view text) {
  std::string quoted;
  for (const char letter : io::Escape(text)) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return quoted;
}

void PrintDot(const std::vector<Placement>& placements) {
  constexpr size_t kPaletteSize = 9;
  // Nodes get numbers, so that names appear in labels alone.
  std::map<std::string, size_t> numbers;
  std::map<std::string, size_t> colors;
  std::set<std::string> read;
  for (const Placement& placement : placements) {
    for (const Placement::Input& input : placement.inputs) read.insert(input.node);
  }
  fmt::print("digraph {{\n  node [shape=box style=filled colorscheme=pastel19 fontname=sans]\n");
  for (const Placement& placement : placements) {
    const bool is_elided =
        placement.plugin == "host" && placement.inputs.empty() && !read.contains(placement.node);
    if (is_elided || !numbers.try_emplace(placement.node, numbers.size()).second) continue;
    const size_t color = colors.try_emplace(placement.plugin, colors.size()).first->second;
    std::string fill = std::to_string(1 + color % kPaletteSize);
    if (placement.plugin == "host") fill = R"("#ffffff")";
    if (placement.plugin.empty()) fill = R"("#ff4040")";
    fmt::print("  n{} [label=\"{}\\n{}\\n{} {}\" fillcolor={}]\n", numbers[placement.node],
               Quoted(placement.op), Quoted(placement.node),
               placement.plugin.empty() ? "NO PLUGIN" : Quoted(placement.plugin),
               Quoted(placement.device), fill);
  }
  for (const Placement& placement : placements) {
    for (const Placement::Input& input : placement.inputs) {
      if (!numbers.contains(input.node)) continue;
      const std::string style =
          input.copy.empty()
              ? ""
              : fmt::format(" [label=\"copy {}\" color=red penwidth=2]", Quoted(input.copy));
      fmt::print("  n{} -> n{}{}\n", numbers[input.node], numbers[placement.node], style);
    }
  }
  fmt::print("}}\n");
}

void PrintProgram(const Runtime& runtime, const ModelOptions& options) {
  constexpr int kRunsToSettle = 3;
  Job job(runtime, options, Unfed::kSeed);
  for (int i = 0; i < kRunsToSettle; ++i) job.Run();
  const std::string program =
      job.model.session().ExplainProgram(job.feeds, job.fetches, job.targets);
  if (program.empty()) {
    throw Error(Code::kFailedPrecondition,
                "this run has no program: it waits for other runs, or the config sets "
                "`programs = false`. --passes shows its plan");
  }
  fmt::print("{}", program);
}

}  // namespace

int Explain(const Runtime& runtime, const ModelOptions& options, bool as_json) {
  if (options.shows_program) {
    PrintProgram(runtime, options);
    return 0;
  }
  LoadOptions load = LoadOptionsOf(options);
  load.initializes = false;
  Model model(runtime, options.model, load);
  const auto [feeds, fetches, targets] = Select(model, options);
  const std::vector<Placement> placements = model.session().Explain(feeds, fetches, targets);
  if (options.shows_passes) {
    for (const PassOutput& output : model.session().ExplainPasses(feeds, fetches, targets)) {
      fmt::print("== after {}\n{}\n", output.pass, output.graph);
    }
  } else if (options.as_dot) {
    PrintDot(placements);
  } else if (as_json) {
    PrintJson(placements);
  } else {
    PrintTable(placements);
  }
  return std::ranges::count(placements, "", &Placement::plugin) == 0 ? 0 : 1;
}

}  // namespace opdock::cli
