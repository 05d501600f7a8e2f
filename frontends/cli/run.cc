// `opdock run`.

#include <fmt/core.h>

#include <set>

#include "commands.h"
#include "files.h"
#include "npy.h"

namespace opdock::cli {
namespace {

Feed ReadFeed(const Graph& graph, const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) {
    throw Error(Code::kInvalidArgument, "--feed " + argument + " must have the form NAME=FILE.npy");
  }
  return {graph.GetOutput(argument.substr(0, equals)), ReadNpy(argument.substr(equals + 1))};
}

// "dense/y:1" goes to dense_y_1.npy, so that a model's names cannot lead out of the folder.
std::vector<std::filesystem::path> ResultFiles(const ModelOptions& options) {
  std::vector<std::filesystem::path> files;
  std::set<std::string> stems;
  for (std::string stem : options.fetches) {
    std::ranges::replace_if(stem, [](char c) { return c == '/' || c == ':'; }, '_');
    if (!stems.insert(stem).second) {
      throw Error(Code::kInvalidArgument,
                  "two fetches would be written to " + stem + ".npy; add :0 to one of them");
    }
    files.push_back(std::filesystem::path(options.out) / (stem + ".npy"));
  }
  return files;
}

}  // namespace

std::vector<Output> FindOutputs(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<Output> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names) {
    outputs.push_back(graph.GetOutput(name.substr(0, name.find('='))));
  }
  return outputs;
}

std::vector<Operation> FindOperations(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<Operation> operations;
  for (const std::string& name : names) {
    const Operation found = graph.FindOperation(name);
    operations.push_back(found ? found : graph.GetOutput(name).operation());
  }
  return operations;
}

int Run(const Runtime& runtime, const ModelOptions& options) {
  if (options.fetches.empty() && options.targets.empty()) {
    throw Error(Code::kInvalidArgument, "say what to compute, with --fetch NAME or --target NAME");
  }
  const Graph graph = LoadModel(runtime, options.model);
  std::vector<Feed> feeds;
  feeds.reserve(options.feeds.size());
  for (const std::string& feed : options.feeds) feeds.push_back(ReadFeed(graph, feed));
  const std::vector<Output> fetches = FindOutputs(graph, options.fetches);
  const std::vector<Operation> targets = FindOperations(graph, options.targets);
  const std::vector<std::filesystem::path> files = ResultFiles(options);

  Session session(graph);
  for (const Operation& initializer : FindOperations(graph, options.initializers)) {
    session.Run(feeds, {}, {initializer});
  }
  const std::vector<Tensor> results = session.Run(feeds, fetches, targets);
  if (!options.out.empty()) std::filesystem::create_directories(options.out);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!options.out.empty()) WriteNpy(files[i], results[i]);
    fmt::print("{}  {}{}{}\n", options.fetches[i], NameOf(results[i].dtype()),
               results[i].shape().ToString(), options.out.empty() ? "" : "  " + files[i].string());
  }
  return 0;
}

}  // namespace opdock::cli
