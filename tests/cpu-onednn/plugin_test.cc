// Fusions, options, and the plugin's manners toward the process.

#include <fstream>
#include <thread>

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

using Ints = std::vector<int64_t>;

// A product, a bias and a Relu, on inputs of any shape.
struct Layer {
  Layer(const Runtime& runtime, const std::string& op) : graph(runtime), session(graph) {
    for (Output& input : inputs) input = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
    const Attrs window = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
    product = graph.Add(op, {inputs[0], inputs[1]}, op == "MatMul" ? Attrs() : window);
    sum = graph.Add("BiasAdd", {product, inputs[2]});
    relu = graph.Add("Relu", {sum});
  }

  std::vector<Tensor> Run(const std::array<Shape, 3>& shapes, const std::vector<Output>& fetches) {
    trace.clear();
    return session.Run({{inputs[0], Floats(shapes[0], 1)},
                        {inputs[1], Floats(shapes[1], 2)},
                        {inputs[2], Floats(shapes[2], 3)}},
                       fetches, {}, {.trace = &trace});
  }
  int64_t KernelsRun() const { return std::ranges::count(trace, "cpu-onednn", &Span::plugin); }

  Graph graph;
  Session session;
  std::array<Output, 3> inputs;
  Output product, sum, relu;
  std::vector<Span> trace;
};

TEST(Fusion, TakesWhatNothingElseReads) {
  const std::vector<std::pair<std::string, std::array<Shape, 3>>> cases = {
      {"MatMul", {{{70, 300}, {300, 90}, {90}}}},
      {"MatMul", {{{30, 900}, {900, 90}, {90}}}},
      {"MatMul", {{{3, 0}, {0, 5}, {5}}}},
      {"Conv2D", {{{19, 10, 10, 32}, {3, 3, 32, 40}, {40}}}},
      {"DepthwiseConv2dNative", {{{2, 5, 5, 19}, {3, 3, 19, 1}, {19}}}}};
  for (const auto& [op, shapes] : cases) {
    Layer plain(Portable(), op);
    const std::vector<Tensor> wanted = plain.Run(shapes, {plain.relu, plain.sum, plain.product});
    for (const Mode& mode : Modes()) {
      Layer layer(mode.runtime, op);
      const std::vector<Output> outputs = {layer.relu, layer.sum, layer.product};
      for (int count = 1; count <= 3; ++count) {
        const std::vector<Tensor> got =
            layer.Run(shapes, {outputs.begin(), outputs.begin() + count});
        EXPECT_EQ(layer.KernelsRun(), std::min(count, 2)) << op;
        for (int i = 0; i < count; ++i)
          EXPECT_TRUE(Near(got[i], wanted[i], 1e-4)) << op << mode.name;
      }
    }
  }
}

TEST(Fusion, TakesTheWayBackThroughALayer) {
  const Shape shape = {9, 21, 20, 19};
  for (const bool pooled : {false, true}) {
    const auto run = [&](const Runtime& runtime, std::vector<Span>* trace = nullptr) {
      Graph graph(runtime);
      const Output features = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
      const Output dy = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
      const Attrs window = {
          {"ksize", Ints{1, 3, 2, 1}}, {"strides", Ints{1, 2, 2, 1}}, {"padding", "SAME"}};
      const Output arriving =
          pooled ? graph.Add("AvgPoolGrad", {graph.Constant(Sizes(shape)), dy}, window) : dy;
      const Output dx = graph.Add("ReluGrad", {arriving, features});
      const Output bias = graph.Add("BiasAddGrad", {dx});
      return Session(graph).Run(
          {{features, Floats(shape)}, {dy, Floats(pooled ? Shape{9, 11, 10, 19} : shape, 2)}},
          {dx, bias}, {}, {.trace = trace});
    };
    const std::vector<Tensor> wanted = run(Portable());
    for (const Mode& mode : Modes()) {
      std::vector<Span> trace;
      const std::vector<Tensor> got = run(mode.runtime, &trace);
      EXPECT_EQ(std::ranges::count(trace, "cpu-onednn", &Span::plugin), 1);
      EXPECT_TRUE(Near(got[0], wanted[0]));
      EXPECT_TRUE(Near(got[1], wanted[1], 1e-4));
      EXPECT_TRUE(Same(run(mode.single_threaded)[1], got[1]));
    }
  }
}

TEST(Fusion, PackedWeightsGiveTheSameBitsAndFollowTheirVariable) {
  const std::vector<std::tuple<std::string, Shape, Shape>> cases = {
      {"MatMul", {9, 700}, {700, 70}},
      {"MatMul", {2, 700}, {700, 300}},
      {"Conv2D", {1, 9, 9, 8}, {3, 3, 8, 70}},
      {"Conv2D", {1, 24, 24, 32}, {3, 3, 32, 40}}};
  for (const auto& [op, x_shape, w_shape] : cases) {
    const auto run = [&](const Runtime& runtime) {
      Graph graph(runtime);
      const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
      const Output w =
          graph.Add("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", w_shape}});
      const Output y = graph.Add(
          op, {x, w},
          op == "MatMul" ? Attrs() : Attrs{{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
      Session session(graph);
      std::vector<Tensor> results;
      for (const char* change : {"Assign", "AssignAdd", "AssignAdd"}) {
        session.Run({{x, Floats(w_shape, results.size())}}, {}, {graph.Add(change, {w, x})});
        for (int i = 0; i < 3; ++i) results.push_back(session.Run({{x, Floats(x_shape)}}, {y})[0]);
      }
      return results;
    };
    const std::vector<Tensor> wanted = run(Portable());
    for (const Mode& mode : Modes()) {
      const std::vector<Tensor> got = run(mode.runtime);
      for (size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(Near(got[i], wanted[i], 2e-4)) << op << mode.name;
        EXPECT_TRUE(Same(got[i], got[i / 3 * 3])) << op << mode.name;
      }
    }
  }
}

TEST(Fusion, ChecksTheBias) {
  Layer layer(Tuned(), "MatMul");
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"bias has shape [3]", "4 channels"},
                    [&] { layer.Run({{{2, 3}, {3, 4}, {3}}}, {layer.relu}); }));
}

TEST(Plugin, OneKernelServesChangingShapes) {
  Layer plain(Portable(), "Conv2D");
  Layer layer(Modes()[1].runtime, "Conv2D");
  for (const int64_t side : {4, 5, 6, 4, 7, 8, 9, 4, 9}) {
    const std::array<Shape, 3> shapes = {{{2, side, side, 16}, {3, 3, 16, 8}, {8}}};
    EXPECT_TRUE(Near(layer.Run(shapes, {layer.relu})[0], plain.Run(shapes, {plain.relu})[0], 1e-4));
  }
}

TEST(Plugin, OneDnnStartsNoThreads) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  const Runtime& runtime = Modes()[1].single_threaded;
  // OpenMP keeps a team for each thread that has used it, so this needs a new one.
  std::thread([&] {
    const auto before = threads();
    Layer convolution(runtime, "Conv2D");
    convolution.Run({{{16, 20, 20, 32}, {3, 3, 32, 32}, {32}}}, {convolution.relu});
    Layer product(runtime, "MatMul");
    product.Run({{{500, 500}, {500, 500}, {500}}}, {product.relu});
    EXPECT_LE(threads(), before);
  }).join();
}

// The bytes of executable memory that no file backs.
int64_t GeneratedCode() {
  std::ifstream maps("/proc/self/maps");
  int64_t bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("xp ") == std::string::npos || line.find('/') != std::string::npos) continue;
    const uint64_t end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    bytes += static_cast<int64_t>(end - std::stoull(line, nullptr, 16));
  }
  return bytes;
}

TEST(Plugin, OneDnnKeepsNoCodeBeyondASession) {
  const auto convolve = [](int64_t sides) {
    Layer layer(Modes()[1].runtime, "Conv2D");
    for (int64_t side = 4; side < 4 + sides; ++side)
      layer.Run({{{1, 4, side, 16}, {3, 3, 16, 16}, {16}}}, {layer.relu});
  };
  convolve(1);
  const int64_t before = GeneratedCode();
  convolve(40);
  EXPECT_EQ(GeneratedCode(), before);
}

TEST(Plugin, OneDnnsPrimitivesCountAgainstTheMemoryLimit) {
  const auto run = [](const char* engine) {
    Config config{.plugins = {{.name = "cpu-onednn", .options = {{"engine", engine}}}}};
    config.memory_limit = 4 << 20;
    Graph graph((Runtime(config)));
    const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
    const Output filter = graph.Constant(Floats({1, 1, 16, 16}));
    const Attrs window = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
    Output y = x;
    for (int i = 0; i < 50; ++i) y = graph.Add("Conv2D", {y, filter}, window);
    Session(graph).Run({{x, Floats({1, 4, 4, 16})}}, {y});
  };
  run("simd");
  EXPECT_TRUE(Fails(Code::kResourceExhausted, {"memory_limit"}, [&] { run("onednn"); }));
}

TEST(Plugin, LeavesOtherTypesToThePortableKernels) {
  Graph graph(Tuned());
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat64}});
  const Output y = graph.Add("MatMul", {x, x});
  EXPECT_EQ(Session(graph).Explain({x}, {y}).back().plugin, "cpu-portable");
}

TEST(Plugin, RefusesUnknownOptionValues) {
  for (const char* option : {"isa", "engine", "precision"}) {
    const Config config{.plugins = {{.name = "cpu-onednn", .options = {{option, "fastest"}}}}};
    EXPECT_TRUE(Fails(Code::kInvalidArgument, {option, "fastest"}, [&] { Runtime{config}; }));
  }
}

}  // namespace
}  // namespace opdock::testing
