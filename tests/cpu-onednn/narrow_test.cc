// Graphs of half, bfloat16 and int8, and float32 graphs in bfloat16 arithmetic.
//
// Most operands here are small integers. Every dtype holds them and every order sums them exactly,
// so results must have the very bits of the reference.

#include <cmath>
#include <cstring>
#include <random>

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

using Ints = std::vector<int64_t>;

Runtime InBFloat16(const char* engine, int threads = 3) {
  const Attrs options = {{"precision", "bfloat16"}, {"engine", engine}};
  return Runtime(
      Config{.threads = threads, .plugins = {{.name = "cpu-onednn", .options = options}}});
}

bool CpuHasBFloat16() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

const std::vector<Mode>& ModesWithBFloat16() {
  static const std::vector<Mode> kModes = [] {
    std::vector<Mode> modes = Modes();
    for (const char* engine : {"simd", "onednn"})
      modes.push_back(
          {std::string("bfloat16/") + engine, InBFloat16(engine), InBFloat16(engine, 1)});
    return modes;
  }();
  return kModes;
}

// A graph, and the values of its placeholders.
struct Network {
  explicit Network(const Runtime& runtime) : graph(runtime) {}

  Tensor Whole(DType dtype, const Shape& shape, int low = -3, int high = 3) {
    std::vector<double> values(Tensor(dtype, shape).size());
    for (double& value : values) value = low + static_cast<int>(random() % (high - low + 1));
    return FromDoubles(dtype, shape, values);
  }
  Output Feed(const Tensor& value) {
    const Output input =
        graph.Add("Placeholder", {}, {{"dtype", value.dtype()}, {"shape", value.shape()}});
    feeds.push_back({input, value});
    return input;
  }
  Output Input(DType dtype, const Shape& shape) { return Feed(Whole(dtype, shape)); }
  Output Weights(DType dtype, const Shape& shape) { return graph.Constant(Whole(dtype, shape)); }
  Output Cast(Output x, DType dtype) { return graph.Add("Cast", {x}, {{"DstT", dtype}}); }
  int64_t Pick(const Ints& choices) { return choices[random() % choices.size()]; }

  Graph graph;
  std::vector<opdock::Feed> feeds;
  std::mt19937 random;
};

// In each mode and in several runs, since weights are kept from the second on. `kernels` is how
// many of cpu-onednn's a warm run may take, and it takes no others.
void ExpectSameBits(unsigned seed, const std::function<std::vector<Output>(Network&)>& build,
                    std::optional<int> kernels = std::nullopt) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  Network plain(Portable());
  plain.random.seed(seed);
  const std::vector<Output> plain_outputs = build(plain);
  const std::vector<Tensor> wanted = Session(plain.graph).Run(plain.feeds, plain_outputs);
  for (const Mode& mode : ModesWithBFloat16()) {
    Network network(mode.runtime);
    network.random.seed(seed);
    const std::vector<Output> outputs = build(network);
    Session session(network.graph);
    std::vector<Span> trace;
    for (int run = 0; run < 3; ++run) {
      trace.clear();
      const std::vector<Tensor> got = session.Run(network.feeds, outputs, {}, {.trace = &trace});
      for (size_t i = 0; i < got.size(); ++i)
        ASSERT_TRUE(Near(got[i], wanted[i], 0)) << mode.name << ", run " << run << ", output " << i;
    }
    if (!kernels) continue;
    EXPECT_EQ(std::ranges::count(trace, "cpu-portable", &Span::plugin), 0) << mode.name;
    EXPECT_LE(std::ranges::count(trace, "cpu-onednn", &Span::plugin), *kernels) << mode.name;
  }
}

constexpr std::array kFloatTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16};

TEST(Narrow, DenseLayers) {
  for (unsigned seed = 0; seed < 45; ++seed) {
    const DType dtype = kFloatTypes[seed % 3];
    const auto build = [&](Network& net) -> std::vector<Output> {
      const int64_t m = net.Pick({1, 3, 17, 150});
      const int64_t k = net.Pick({0, 8, 33, 64, 601});
      const int64_t n = net.Pick({5, 8, 64, 70, 300});
      const bool turns = net.Pick({0, 1}) == 1;
      const Shape shape = turns ? Shape{n, k} : Shape{k, n};
      const Output w = net.Pick({0, 1}) == 1 ? net.Weights(dtype, shape) : net.Input(dtype, shape);
      Output y = net.graph.Add("MatMul", {net.Input(dtype, {m, k}), w}, {{"transpose_b", turns}});
      y = net.graph.Add("BiasAdd", {y, net.Weights(dtype, {n})});
      // A residual that is no feed, so that the product may write over it.
      y = net.graph.Add("AddV2", {y, net.graph.Add("Neg", {net.Input(dtype, {m, n})})});
      return {net.graph.Add("Relu", {y})};
    };
    ExpectSameBits(seed, build, 2);
  }
}

TEST(Narrow, ConvolutionsWithABatchNormInFloat32) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const DType dtype = kFloatTypes[seed % 3];
    const auto build = [&](Network& net) -> std::vector<Output> {
      const int64_t in = net.Pick({1, 3, 16, 41});
      const int64_t out = net.Pick({4, 16, 70});
      const int64_t stride = net.Pick({1, 1, 2});
      const int64_t dilation = stride == 1 ? net.Pick({1, 2}) : 1;
      const Attrs window = {{"strides", Ints{1, stride, stride, 1}},
                            {"dilations", Ints{1, dilation, dilation, 1}},
                            {"padding", net.Pick({0, 1}) == 1 ? "SAME" : "VALID"}};
      const Output x = net.Input(dtype, {net.Pick({1, 2}), net.Pick({5, 12}), 9, in});
      const int64_t height = net.Pick({1, 1, 3});
      const Output filter = net.Weights(dtype, {height, net.Pick({1, height, 5}), in, out});
      Output y = net.graph.Add("Conv2D", {net.graph.Add("Relu", {x}), filter}, window);
      y = net.graph.Add("Mul", {net.Cast(y, DType::kFloat32), net.Weights(DType::kFloat32, {out})});
      y = net.graph.Add("AddV2", {y, net.Weights(DType::kFloat32, {out})});
      return {net.graph.Add("Relu", {net.Cast(y, dtype)})};
    };
    ExpectSameBits(seed, build, 2);
  }
}

TEST(Narrow, ConvolutionsIntoAConcatenation) {
  for (const DType dtype : kFloatTypes) {
    ExpectSameBits(0, [&](Network& net) -> std::vector<Output> {
      const Attrs window = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
      const Output axis = net.graph.Constant(Tensor::Scalar(int32_t{3}));
      Output all = net.Input(dtype, {2, 7, 6, 9});
      for (const int64_t side : {3, 1, 3}) {
        const Output filter = net.Weights(dtype, {side, side, all.shape().dims()[3], 11});
        const Output more =
            net.graph.Add("Relu6", {net.graph.Add("Conv2D", {all, filter}, window)});
        all = net.graph.Add("ConcatV2", {all, more, axis});
      }
      return {all};
    });
  }
}

// A 1x1 convolution before a depthwise one, and then before one that reads a quarter of its pixels.
TEST(Narrow, BlocksOfConvolutions) {
  for (const DType dtype : kFloatTypes) {
    ExpectSameBits(0, [&](Network& net) -> std::vector<Output> {
      const auto layer = [&](const char* op, Output x, const Shape& filter, int64_t stride) {
        const Attrs window = {{"strides", Ints{1, stride, stride, 1}}, {"padding", "SAME"}};
        return net.graph.Add("Relu6", {net.graph.Add(op, {x, net.Weights(dtype, filter)}, window)});
      };
      Output y = layer("Conv2D", net.Input(dtype, {2, 13, 12, 9}), {1, 1, 9, 35}, 1);
      y = layer("DepthwiseConv2dNative", y, {3, 3, 35, 1}, 1);
      y = layer("Conv2D", layer("Conv2D", y, {3, 3, 35, 17}, 1), {1, 1, 17, 24}, 1);
      return {layer("Conv2D", y, {1, 1, 24, 16}, 2)};
    });
  }
}

TEST(Narrow, AChainRoundsAfterEachNode) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const auto build = [&](Network& net) -> std::vector<Output> {
      const Output x = net.Feed(Random(DType::kFloat32, {5, 1001}, 1, -300, 300));
      const Output large = net.graph.Constant(FromDoubles(dtype, {}, {1024}));
      const Output narrow = net.Cast(x, dtype);
      const Output sum = net.graph.Add("AddV2", {narrow, large});
      const Output back = net.graph.Add("Sub", {sum, large});
      // As a half, the square overflows.
      const Output ratio = net.graph.Add("RealDiv", {net.graph.Add("Square", {back}), large});
      return {back, ratio, net.Cast(back, DType::kFloat32), net.Cast(narrow, DType::kFloat32)};
    };
    ExpectSameBits(0, build, 1);
  }
}

TEST(Narrow, CastsMeetEveryHalfAndEveryTie) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    Tensor all(dtype, {1 << 16});
    for (uint32_t bits = 0; bits < 1U << 16U; ++bits)
      std::memcpy(all.mutable_bytes().data() + 2 * size_t{bits}, &bits, 2);
    const std::vector<double> exact = ToDoubles(all);
    std::vector<double> near = {65519.99, 65520, 1e30, -1e-30};
    for (size_t i = 0; i + 1 < exact.size(); ++i) {
      const auto tie = static_cast<float>((exact[i] + exact[i + 1]) / 2);
      if (std::abs(tie) < 0x1p-120F) continue;
      near.insert(near.end(),
                  {exact[i], std::nextafter(tie, 0.F), tie, std::nextafter(tie, 2 * tie)});
    }
    const Tensor floats = FromDoubles(DType::kFloat32, {std::ssize(near)}, near);
    const Tensor rounded = FromDoubles(dtype, floats.shape(), ToDoubles(floats));
    const Tensor widened = FromDoubles(DType::kFloat32, all.shape(), exact);
    std::vector<Runtime> runtimes = {Portable()};
    for (const Mode& mode : Modes()) runtimes.push_back(mode.runtime);
    for (const Runtime& runtime : runtimes) {
      EXPECT_TRUE(Near(RunOp("Cast", {floats}, {{"DstT", dtype}}, runtime)[0], rounded, 0));
      EXPECT_TRUE(Near(RunOp("Cast", {all}, {{"DstT", DType::kFloat32}}, runtime)[0], widened, 0));
    }
  }
}

TEST(Narrow, ProductsOfBytesAreExact) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const auto build = [&](Network& net) -> std::vector<Output> {
      const auto bytes = [&](const Shape& shape, bool turns) {
        Ints dims(shape.dims().begin(), shape.dims().end());
        if (turns) std::swap(dims.back(), dims[dims.size() - 2]);
        if (net.Pick({0, 0, 1}) == 1) return net.Whole(DType::kUInt8, Shape(dims), 200, 255);
        return net.Whole(DType::kInt8, Shape(dims), -128, net.Pick({0, 1}) == 1 ? 127 : -120);
      };
      const int64_t m = net.Pick({1, 7, 40});
      const int64_t k = net.Pick({0, 1, 7, 64, 2501});
      const int64_t n = net.Pick({1, 20, 64, 131});
      const bool turns_a = net.Pick({0, 0, 1}) == 1;
      const bool turns_b = net.Pick({0, 1}) == 1;
      const Output a = net.Feed(bytes({net.Pick({1, 2}), 1, m, k}, turns_a));
      const Output b = net.graph.Constant(bytes({net.Pick({1, 1, 2}), k, n}, turns_b));
      return {net.graph.Add("BatchMatMulV3", {a, b},
                            {{"Tout", DType::kInt32}, {"adj_x", turns_a}, {"adj_y", turns_b}})};
    };
    ExpectSameBits(seed, build, 1);
  }
}

TEST(Narrow, AQuantizedDenseLayerIsOneKernel) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    const auto build = [&](Network& net) -> std::vector<Output> {
      const int64_t m = net.Pick({1, 50});
      const Output x = net.Feed(net.Whole(DType::kInt8, {2, m, 70}, -127, 127));
      const Output w = net.graph.Constant(net.Whole(DType::kInt8, {70, 90}, -127, 127));
      Output y = net.graph.Add("BatchMatMulV3", {x, w}, {{"Tout", DType::kInt32}});
      if (seed % 2 == 1)
        y = net.graph.Add("Reshape", {y, net.graph.Constant(Sizes({2, m, 3, 30}))});
      const Shape shape = y.shape();
      const Output scales = net.Feed(Random(DType::kFloat32, shape, 1, 100, 200));
      y = net.graph.Add("RealDiv", {net.Cast(y, DType::kFloat32), scales});
      y = net.graph.Add("AddV2", {y, net.Weights(DType::kFloat32, {shape.dims().back()})});
      return {net.Cast(net.graph.Add("Relu", {y}), kFloatTypes[seed % 3])};
    };
    ExpectSameBits(seed, build, 1);
  }
}

TEST(Narrow, FoldsOfRows) {
  for (unsigned seed = 0; seed < 27; ++seed) {
    const auto build = [&](Network& net) -> std::vector<Output> {
      const DType dtype = kFloatTypes[seed % 3];
      const char* op = std::array{"Max", "Min", "Prod"}[seed / 3 % 3];
      const Shape shape = {net.Pick({3, 400}), 2, net.Pick({16, 21, 100})};
      // All are negative. Those of a product are powers of two, and mostly -1.
      std::vector<double> values = ToDoubles(net.Whole(dtype, shape, -200, -1));
      if (op == std::string("Prod")) {
        for (double& value : values) value = value < -195 ? -2 : -1;
      }
      values[net.random() % values.size()] = NAN;
      Output x = net.Feed(FromDoubles(dtype, shape, values));
      if (seed >= 18) x = net.graph.Add("Abs", {x});
      const Output axis =
          net.graph.Constant(Tensor::Scalar(static_cast<int32_t>(net.Pick({-1, 2}))));
      return {net.graph.Add(op, {x, axis}, {{"keep_dims", seed % 2 == 0}})};
    };
    ExpectSameBits(seed, build, 1);
  }
}

TEST(Narrow, PoolingsSumsAndGradients) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const auto build = [&](Network& net) -> std::vector<Output> {
      const Shape images = {2, 6, 8, 17};
      const Shape taps = {3, 3, 17, 5};
      const Output x = net.Input(dtype, images);
      const Output dy = net.Input(dtype, {2, 6, 8, 5});
      const Attrs same = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
      const Attrs halving = {
          {"ksize", Ints{1, 2, 2, 1}}, {"strides", Ints{1, 2, 2, 1}}, {"padding", "VALID"}};
      Graph& graph = net.graph;
      return {graph.Add("MaxPool", {x}, halving),
              graph.Add("AvgPool", {x}, halving),
              graph.Add("Sum", {x, graph.Constant(Sizes({1, 3}))}),
              graph.Add("Mean", {x, graph.Constant(Sizes({2}))}),
              graph.Add("Conv2DBackpropInput",
                        {graph.Constant(Sizes(images)), net.Input(dtype, taps), dy}, same),
              graph.Add("Conv2DBackpropFilter", {x, graph.Constant(Sizes(taps)), dy}, same)};
    };
    ExpectSameBits(0, build, 6);
  }
}

TEST(BFloat16Arithmetic, RoundsTheFactorsOnlyIfTheConfigAsks) {
  const auto filled = [](const Shape& shape, double value) {
    return FromDoubles(DType::kFloat32, shape,
                       std::vector(Tensor(DType::kFloat32, shape).size(), value));
  };
  const std::vector<Tensor> operands = {filled({20, 1001}, 1 + 0x1p-9), filled({1001, 16}, 1)};
  const Tensor exact = filled({20, 16}, 1001 * (1 + 0x1p-9));
  EXPECT_TRUE(Same(RunOp("MatMul", operands, {}, Tuned())[0], exact));
  for (const char* engine : {"auto", "simd", "onednn"}) {
    EXPECT_TRUE(Same(RunOp("MatMul", operands, {}, InBFloat16(engine))[0],
                     CpuHasBFloat16() ? filled({20, 16}, 1001) : exact));
  }
}

TEST(BFloat16Arithmetic, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Attrs window = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
  const std::vector<Tensor> images = {Floats({2, 20, 21, 67}), Floats({3, 3, 67, 130}, 2)};
  const std::vector<Tensor> matrices = {Floats({130, 1100}), Floats({1100, 300}, 2)};
  for (const Mode& mode : std::span(ModesWithBFloat16()).last(2)) {
    EXPECT_TRUE(Same(RunOp("Conv2D", images, window, mode.runtime)[0],
                     RunOp("Conv2D", images, window, mode.single_threaded)[0]));
    EXPECT_TRUE(Same(RunOp("MatMul", matrices, {}, mode.runtime)[0],
                     RunOp("MatMul", matrices, {}, mode.single_threaded)[0]));
  }
}

TEST(BFloat16Arithmetic, PaddingAddsNoTerm) {
  ExpectSameBits(0, [](Network& net) -> std::vector<Output> {
    Tensor filter = net.Whole(DType::kFloat32, {3, 3, 5, 8});
    filter.mutable_values<float>()[0] = INFINITY;
    const Output x = net.Feed(net.Whole(DType::kFloat32, {1, 4, 4, 5}, 1, 3));
    return {net.graph.Add("Conv2D", {x, net.graph.Constant(filter)},
                          {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}})};
  });
}

TEST(BFloat16Arithmetic, PackedWeightsFollowTheirVariable) {
  for (const Mode& mode : std::span(ModesWithBFloat16()).last(2)) {
    Network net(mode.runtime);
    const Output w =
        net.graph.Add("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{40, 40}}});
    const Output x = net.Input(DType::kFloat32, {9, 40});
    const Attrs turned = {{"transpose_b", true}};
    const std::vector<Output> products = {net.graph.Add("MatMul", {x, w}),
                                          net.graph.Add("MatMul", {x, w}, turned)};
    Session session(net.graph);
    for (int change = 0; change < 3; ++change) {
      const std::vector<Tensor> operands = {net.feeds[0].value,
                                            net.Whole(DType::kFloat32, {40, 40})};
      session.Run({}, {}, {net.graph.Add("Assign", {w, net.graph.Constant(operands[1])})});
      for (int run = 0; run < 3; ++run) {
        const std::vector<Tensor> got = session.Run(net.feeds, products);
        EXPECT_TRUE(Near(got[0], RunOp("MatMul", operands)[0], 0));
        EXPECT_TRUE(Near(got[1], RunOp("MatMul", operands, turned)[0], 0));
      }
    }
  }
}

}  // namespace
}  // namespace opdock::testing
