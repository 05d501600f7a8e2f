#include <opdock/session.h>
#include <opdock/train/ranks.h>
#include <sched.h>

#include <cstdlib>
#include <thread>

#include "sizes.h"

namespace opdock::train {
namespace {

// Large enough to hide the latency of an exchange, and small enough to stay in a cache.
constexpr int64_t kBucketBytes = int64_t{4} << 20;

// Open MPI's mpirun sets the first. Slurm's srun and other launchers set one of the others.
bool IsLaunched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

// 0, which leaves it to the runtime, unless ranks would fight over cores.
int ThreadsOfThisRank() {
  const char* text = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  const int64_t neighbours = text != nullptr ? std::strtol(text, nullptr, 10) : 1;
  cpu_set_t allowed;
  if (neighbours <= 1 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return 0;
  const int64_t share = std::max<int64_t>(std::thread::hardware_concurrency() / neighbours, 1);
  return share < CPU_COUNT(&allowed) ? static_cast<int>(share) : 0;
}

// Passes `values` through nodes of `op`, each of which takes a bucket of one dtype. The nodes are
// chained, so that no plan can run them in another order.
std::vector<Output> InBuckets(const Scope& scope, const std::string& op, const Attrs& attrs,
                              const std::vector<Output>& values) {
  std::vector<Output> results(values.size());
  Operation previous;
  for (size_t first = 0; first < values.size(); ++first) {
    if (results[first]) continue;
    std::vector<size_t> places;
    std::vector<Output> bucket;
    int64_t bytes = 0;
    for (size_t i = first; i < values.size() && bytes < kBucketBytes; ++i) {
      if (values[i].dtype() != values[first].dtype()) continue;
      places.push_back(i);
      bucket.push_back(values[i]);
      bytes += KnownBytes(values[i]);
    }
    OperationBuilder builder = scope.NewOperation(op);
    builder.InputList(bucket);
    for (const auto& [name, value] : attrs) builder.Attr(name, value);
    if (previous) builder.ControlInput(previous);
    previous = builder.Finish();
    for (int i = 0; i < previous.output_count(); ++i) results[places[i]] = previous.output(i);
  }
  return results;
}

}  // namespace

Config ForLauncher(Config config) {
  if (!IsLaunched()) return config;
  if (std::ranges::count(config.plugins, "mpi", &PluginConfig::name) == 0) {
    config.plugins.push_back({.name = "mpi"});
  }
  if (config.threads == 0) config.threads = ThreadsOfThisRank();
  return config;
}

Ranks::Ranks(const Runtime& runtime) {
  const auto has_ranks = [](const PluginInfo& plugin) {
    return std::ranges::binary_search(plugin.defined_ops, std::string("MpiRank"));
  };
  if (std::ranges::none_of(runtime.Plugins(), has_ranks)) return;
  Graph graph(runtime);
  const std::vector<Output> outputs = graph.Add("MpiRank").outputs();
  const std::vector<Tensor> place = Session(graph).Run({}, outputs);
  rank_ = place[0].scalar<int32_t>();
  size_ = place[1].scalar<int32_t>();
}

std::vector<Output> Ranks::Mean(const Scope& scope, const std::vector<Output>& values) const {
  return size_ == 1 ? values : InBuckets(scope, "MpiAllReduce", {{"reduction", "mean"}}, values);
}

std::vector<Output> Ranks::FromFirst(const Scope& scope, const std::vector<Output>& values) const {
  return size_ == 1 ? values : InBuckets(scope, "MpiBroadcast", {}, values);
}

Output Ranks::Gather(const Scope& scope, Output rows) const {
  return size_ == 1 ? rows : scope.NewOperation("MpiAllGather").Input(rows).Finish();
}

}  // namespace opdock::train
