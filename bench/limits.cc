// How close kernels come to the machine's limits: a copy of as many bytes, and bare multiply-adds.
// The references run on as many threads as the runtime has.

#include <benchmark/benchmark.h>
#include <opdock/opdock.h>

#include <cstring>

namespace opdock {
namespace {

using Ints = std::vector<int64_t>;

constexpr int64_t kElements = 1 << 24;

const Runtime& Default() {
  static const Runtime kRuntime;
  return kRuntime;
}

Tensor Filled(const Shape& shape, float value) {
  Tensor tensor(DType::kFloat32, shape);
  std::ranges::fill(tensor.mutable_values<float>(), value);
  return tensor;
}

// Bytes read plus bytes written.
void Copy(benchmark::State& state) {
  const Tensor source = Filled({kElements}, 1);
  Tensor target = Filled({kElements}, 0);
  for ([[maybe_unused]] const auto iteration : state) {
    std::memcpy(target.mutable_bytes().data(), source.bytes().data(), source.bytes().size());
  }
  state.SetBytesProcessed(state.iterations() * 2 * kElements * 4);
}

// `inputs` has a letter for each input: a variable, the gradient, or a scalar.
void Update(benchmark::State& state, const std::string& rule, std::string_view inputs) {
  Graph graph(Default());
  Session session(graph);
  const Output fed = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  std::vector<Output> operands;
  for (const char kind : inputs) {
    if (kind != 'v') {
      operands.push_back(kind == 'g' ? fed
                                     : graph.Constant(Tensor::Scalar(kind == 'p' ? -0.5F : 0.5F)));
      continue;
    }
    operands.emplace_back(
        graph.Add("VarHandleOp", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{kElements}}}));
    session.Run({{fed, Filled({kElements}, 1)}}, {},
                {graph.Add("AssignVariableOp", {operands.back(), fed})});
  }
  const std::vector<Feed> feeds = {{fed, Filled({kElements}, 0.1F)}};
  const std::vector targets = {graph.Add("ResourceApply" + rule, operands)};
  for ([[maybe_unused]] const auto iteration : state) session.Run(feeds, {}, targets);
  state.SetBytesProcessed(state.iterations() * (2 * std::ranges::count(inputs, 'v') + 1) *
                          kElements * 4);
}

void AvgPool(benchmark::State& state, const Shape& shape, int64_t window, int64_t stride) {
  Graph graph(Default());
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const Output y = graph.Add("AvgPool", {x},
                             {{"ksize", Ints{1, window, window, 1}},
                              {"strides", Ints{1, stride, stride, 1}},
                              {"padding", "SAME"}});
  Session session(graph);
  const std::vector<Feed> feeds = {{x, Filled(shape, 1)}};
  const int64_t floats = feeds[0].value.size() + session.Run(feeds, {y})[0].size();
  for ([[maybe_unused]] const auto iteration : state) session.Run(feeds, {y});
  state.SetBytesProcessed(state.iterations() * floats * 4);
}

#ifdef __x86_64__
// Items are multiply-adds, here and below. Twelve chains cover the latency of two units.
template <int kBytes>
[[gnu::always_inline]] inline void MultiplyAdd(benchmark::State& state) {
  using Vec [[gnu::vector_size(kBytes)]] = float;
  constexpr int64_t kChains = 12;
  constexpr int64_t kRounds = 100'000;
  Vec stored[kChains] = {};
  for ([[maybe_unused]] const auto iteration : state) {
    benchmark::DoNotOptimize(static_cast<void*>(stored));
    benchmark::ClobberMemory();
    Vec sums[kChains];
    std::memcpy(sums, stored, sizeof sums);
    for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
      for (Vec& sum : sums) sum = sum * sum + sum;
    }
    std::memcpy(stored, sums, sizeof sums);
  }
  state.SetItemsProcessed(state.iterations() * kRounds * kChains * kBytes / 4);
}
[[gnu::target("avx2,fma")]] void PeakWithAvx2(benchmark::State& state) { MultiplyAdd<32>(state); }
[[gnu::target("avx512f")]] void PeakWithAvx512(benchmark::State& state) { MultiplyAdd<64>(state); }

void PeakMultiplyAdds(benchmark::State& state) {
  if (__builtin_cpu_supports("avx512f")) return PeakWithAvx512(state);
  __builtin_cpu_supports("fma") ? PeakWithAvx2(state) : state.SkipWithError("the CPU has no FMA");
}
BENCHMARK(PeakMultiplyAdds)->ThreadPerCpu()->UseRealTime();
#endif

void Layer(benchmark::State& state, const std::string& op, const Shape& input,
           const Shape& weights) {
  Graph graph(Default());
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const Tensor w = Filled(weights, 1);
  const Output y = graph.Add(
      op, {x, graph.Constant(w)},
      op == "MatMul" ? Attrs() : Attrs{{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
  Session session(graph);
  const std::vector<Feed> feeds = {{x, Filled(input, 1)}};
  for ([[maybe_unused]] const auto iteration : state) session.Run(feeds, {y});
  state.SetItemsProcessed(state.iterations() * feeds[0].value.size() / input.dims().back() *
                          w.size());
}

BENCHMARK(Copy)->ThreadPerCpu()->UseRealTime();
BENCHMARK_CAPTURE(Update, GradientDescent, "GradientDescent", "vsg")->UseRealTime();
BENCHMARK_CAPTURE(Update, Momentum, "Momentum", "vvsgs")->UseRealTime();
BENCHMARK_CAPTURE(Update, Adagrad, "Adagrad", "vvsg")->UseRealTime();
BENCHMARK_CAPTURE(Update, Adadelta, "Adadelta", "vvvsssg")->UseRealTime();
BENCHMARK_CAPTURE(Update, Adam, "Adam", "vvvssssssg")->UseRealTime();
BENCHMARK_CAPTURE(Update, RMSProp, "RMSProp", "vvvssssg")->UseRealTime();
BENCHMARK_CAPTURE(Update, Ftrl, "Ftrl", "vvvgsssp")->UseRealTime();
BENCHMARK_CAPTURE(AvgPool, 2x2, Shape{32, 56, 56, 128}, 2, 2)->UseRealTime();
BENCHMARK_CAPTURE(AvgPool, 3x3, Shape{32, 35, 35, 192}, 3, 1)->UseRealTime();
BENCHMARK_CAPTURE(Layer, MatMul, "MatMul", Shape{512, 512}, Shape{512, 512})->UseRealTime();
BENCHMARK_CAPTURE(Layer, Conv1x1, "Conv2D", Shape{1, 56, 56, 64}, Shape{1, 1, 64, 256})
    ->UseRealTime();
BENCHMARK_CAPTURE(Layer, Conv3x3, "Conv2D", Shape{1, 56, 56, 64}, Shape{3, 3, 64, 64})
    ->UseRealTime();

}  // namespace
}  // namespace opdock
