// How the host's work grows with the graph, and its throughput with the callers.

#include <benchmark/benchmark.h>
#include <opdock/opdock.h>

namespace opdock {
namespace {

const Runtime& OneThread() {
  static const Runtime kRuntime = [] {
    Config config = Config::FromEnvironment();
    config.threads = 1;
    return Runtime(config);
  }();
  return kRuntime;
}

// Residual blocks of five nodes, from "x" to "y".
std::string Network(int64_t nodes, int64_t width) {
  Graph graph(OneThread());
  Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}}, "x");
  for (int64_t block = 0; block < nodes / 5; ++block) {
    Tensor weights = Tensor::Zeros(DType::kFloat32, {width, width});
    weights.mutable_values<float>()[0] = static_cast<float>(block);
    const Output product = graph.Add("MatMul", {x, graph.Constant(weights)});
    x = graph.Add("Tanh", {graph.Add("AddV2", {graph.Add("Relu", {product}), x})});
  }
  graph.Add("Identity", {x}, {}, "y");
  return graph.Export();
}

struct Loaded {
  Loaded(int64_t nodes, int64_t width) {
    graph.Import(Network(nodes, width));
    feeds = {{graph.GetOutput("x"), Tensor::Zeros(DType::kFloat32, {width, width})}};
    fetches = {graph.GetOutput("y")};
  }

  Graph graph{OneThread()};
  Session session{graph};
  std::vector<Feed> feeds;
  std::vector<Output> fetches;
};

void Import(benchmark::State& state) {
  const std::string graph_def = Network(state.range(), 2);
  for ([[maybe_unused]] const auto iteration : state) Graph(OneThread()).Import(graph_def);
  state.SetItemsProcessed(state.iterations() * state.range());
}

void PlanAndFirstRun(benchmark::State& state) {
  const Loaded model(state.range(), 2);
  for ([[maybe_unused]] const auto iteration : state)
    Session(model.graph).Run(model.feeds, model.fetches);
  state.SetItemsProcessed(state.iterations() * state.range());
}

void WarmRun(benchmark::State& state) {
  Loaded model(state.range(), 2);
  model.session.Run(model.feeds, model.fetches);
  for ([[maybe_unused]] const auto iteration : state) model.session.Run(model.feeds, model.fetches);
  state.SetItemsProcessed(state.iterations() * state.range());
}

void CallersOfOneSession(benchmark::State& state) {
  static Loaded model(40, 32);
  for ([[maybe_unused]] const auto iteration : state) model.session.Run(model.feeds, model.fetches);
  state.SetItemsProcessed(state.iterations());
}

BENCHMARK(Import)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
BENCHMARK(PlanAndFirstRun)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
BENCHMARK(WarmRun)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);
BENCHMARK(CallersOfOneSession)->Threads(1)->Threads(2)->UseRealTime();

}  // namespace
}  // namespace opdock
