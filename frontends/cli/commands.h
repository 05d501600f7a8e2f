// The program's commands. Each returns the exit status, or throws an Error.
#pragma once

#include <opdock/opdock.h>

namespace opdock::cli {

struct ModelOptions {
  std::string model;
  std::vector<std::string> feeds;  // NAME=FILE.npy; `explain` also takes a bare NAME
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
  std::vector<std::string> initializers;
  std::string out;
};

int ListPlugins(const Runtime& runtime, bool as_json);
int Explain(const Runtime& runtime, const ModelOptions& options, bool as_json);
int Run(const Runtime& runtime, const ModelOptions& options);

std::vector<Output> FindOutputs(const Graph& graph, const std::vector<std::string>& names);
std::vector<Operation> FindOperations(const Graph& graph, const std::vector<std::string>& names);

}  // namespace opdock::cli
