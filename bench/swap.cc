// How long a swap holds up a thread that runs a model without a pause. The time is that of the swap
// itself. The counters are over the longest run that each swap overlapped, in microseconds.

#include <benchmark/benchmark.h>
#include <opdock/opdock.h>

#include <atomic>
#include <thread>

namespace opdock {
namespace {

using Clock = std::chrono::steady_clock;

Output AddLayers(Graph& graph, Output x, int64_t width) {
  constexpr int kLayers = 8;
  for (int layer = 0; layer < kLayers; ++layer) {
    const Output weights = graph.Constant(Tensor::Zeros(DType::kFloat32, {width, width}));
    const Output bias = graph.Constant(Tensor::Zeros(DType::kFloat32, {width}));
    x = graph.Add("Relu", {graph.Add("BiasAdd", {graph.Add("MatMul", {x, weights}), bias})});
  }
  return x;
}

// Without a plugin, the other thread only spins: what is left then is the machine's own noise.
void Swap(benchmark::State& state, const std::string& plugin) {
  constexpr int64_t kWidth = 32;
  Config config{.threads = 1};
  if (!plugin.empty()) config.plugins = {{.name = plugin, .optional = true}};
  const Runtime runtime(config);
  if (!plugin.empty() && std::ranges::count(runtime.Plugins(), plugin, &PluginInfo::name) == 0) {
    return state.SkipWithError("the plugin is not installed");
  }
  Graph graph(runtime);
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const Output y = AddLayers(graph, x, kWidth);
  Session session(graph);
  const std::vector<Feed> feeds = {{x, Tensor::Zeros(DType::kFloat32, {4, kWidth})}};
  session.Run(feeds, {y});

  std::atomic<double> longest = 0;
  std::atomic<int64_t> runs = 0;
  const std::jthread runner([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++runs) {
      const Clock::time_point start = Clock::now();
      session.Run(feeds, {y});
      const std::chrono::duration<double, std::micro> time = Clock::now() - start;
      if (time.count() > longest) longest = time.count();
    }
  });
  std::vector<double> stalls;
  while (state.KeepRunning()) {
    longest = 0;
    if (plugin.empty()) {
      for (const auto end = Clock::now() + std::chrono::milliseconds(5); Clock::now() < end;)
        continue;
    } else {
      runtime.Swap(plugin);
    }
    // The first runs on the new build count too.
    for (const int64_t enough = runs + 3; runs < enough;) std::this_thread::yield();
    stalls.push_back(longest);
  }
  std::ranges::sort(stalls);
  state.counters["median_us"] = stalls[stalls.size() / 2];
  state.counters["p99_us"] = stalls[stalls.size() * 99 / 100];
  state.counters["worst_us"] = stalls.back();
}
BENCHMARK_CAPTURE(Swap, none, "")->Iterations(300)->UseRealTime();
BENCHMARK_CAPTURE(Swap, portable, "cpu-portable")->Iterations(300)->UseRealTime();
BENCHMARK_CAPTURE(Swap, onednn, "cpu-onednn")->Iterations(300)->UseRealTime();

}  // namespace
}  // namespace opdock
