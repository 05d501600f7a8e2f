// What it costs to add 1 to one float: by a plain call, across the ABI, and as a node of a graph.

#include <benchmark/benchmark.h>
#include <dlfcn.h>
#include <opdock/opdock.h>

namespace opdock {
namespace {

constexpr int kChain = 1000;

void ReportPerCall(benchmark::State& state) {
  using benchmark::Counter;
  state.counters["per_call"] =
      Counter(kChain, Counter::kIsIterationInvariantRate | Counter::kInvert);
}

void PlainCall(benchmark::State& state) {
  void (*volatile increment)(const float*, float*) = [](const float* x, float* y) { *y = *x + 1; };
  float value = 0;
  while (state.KeepRunning()) {
    for (int i = 0; i < kChain; ++i) increment(&value, &value);
  }
  ReportPerCall(state);
}
BENCHMARK(PlainCall);

// The ABI alone: into the plugin, through the C++ helpers, and back out for the output. The host is
// replaced by one that has the output ready.
void AcrossTheAbi(benchmark::State& state) {
  static float value;
  static od_tensor tensor{sizeof(od_tensor), &value, 0, nullptr, 1, 0, OD_FLOAT32};
  static od_kernel kernel;
  static od_host host{sizeof(od_host), OD_ABI_VERSION};
  host.register_op = [](auto...) -> od_status* { return nullptr; };
  host.register_kernel = [](const od_load*, const od_kernel* registered) -> od_status* {
    kernel = *registered;
    return nullptr;
  };
  host.allocate_output = [](od_call*, int32_t, const int64_t*, int32_t, uint64_t,
                            od_tensor** out_tensor) -> od_status* {
    *out_tensor = &tensor;
    return nullptr;
  };
  void* library = dlopen(INCREMENT_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return state.SkipWithError(dlerror());
  const od_plugin* plugin =
      reinterpret_cast<decltype(&od_plugin_query)>(dlsym(library, "od_plugin_query"))();
  const od_load load{sizeof(od_load)};
  void* instance = nullptr;
  plugin->init(&host, &load, &instance);

  const od_tensor* input = &tensor;
  od_call call{sizeof(od_call), &input, 1, 1, 1};
  while (state.KeepRunning()) {
    value = 0;
    for (int i = 0; i < kChain; ++i) kernel.compute(kernel.data, &call);
  }
  if (value != kChain) state.SkipWithError("wrong result");
  ReportPerCall(state);
  plugin->shutdown(instance);
  dlclose(library);
}
BENCHMARK(AcrossTheAbi);

// That, and the executor's step, the allocation of the output and its release.
void WholeNode(benchmark::State& state, const char* op) {
  Graph graph(Runtime({.threads = 1, .plugins = {{"increment", INCREMENT_PLUGIN}}}));
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  Output y = x;
  for (int i = 0; i < kChain; ++i) y = graph.Add(op, {y});
  Session session(graph);
  const std::vector<Feed> feeds = {{x, Tensor::Of<float>({1}, {0})}};
  if (session.Run(feeds, {y})[0].scalar<float>() != kChain) state.SkipWithError("wrong result");
  while (state.KeepRunning()) session.Run(feeds, {y});
  ReportPerCall(state);
}
BENCHMARK_CAPTURE(WholeNode, new_output, "Increment");
BENCHMARK_CAPTURE(WholeNode, in_place, "IncrementInPlace");

}  // namespace
}  // namespace opdock
