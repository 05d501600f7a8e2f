// examples/xnnpack-plugin, as it was built outside the tree.

#include <cmath>
#include <thread>

#include "host/building.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr const char* kPlugin = OPDOCK_BUILD_DIR "/tests/xnnpack/build/xnnpack.so";

// One block of MobileNetV2 and its head, in the nodes that Keras exports.
struct MobileBlock {
  explicit MobileBlock(const Runtime& runtime) : graph(runtime) {
    const Output wide = graph.Add("Relu6", {Normalized(Window("Conv2D", x, {1, 1, 3, 20}, 1), 20)});
    const Output margins = graph.Constant(Tensor::Of<int32_t>({4, 2}, {0, 0, 0, 1, 0, 1, 0, 0}));
    const Output padded = graph.Add("Pad", {wide, margins});
    const Output small = graph.Add(
        "Relu6", {Normalized(Window("DepthwiseConv2dNative", padded, {3, 3, 20, 1}, 2), 20)});
    const Output sum =
        graph.Add("AddV2", {small, Normalized(Window("Conv2D", small, {1, 1, 20, 20}, 1), 20)});
    const Output pooled =
        graph.Add("Mean", {sum, graph.Constant(Tensor::Of<int32_t>({2}, {1, 2}))});
    y = graph.Add("BiasAdd", {graph.Add("MatMul", {pooled, Weights({20, 5})}), Weights({5})});
  }

  Output Weights(const Shape& shape, double least = -0.5) {
    handles.push_back(
        Variable(graph, session, Random(DType::kFloat32, shape, handles.size(), least, 0.5)));
    return Read(graph, handles.back());
  }
  Output Window(const char* op, Output input, const Shape& filter, int64_t stride) {
    const std::vector<int64_t> strides = {1, stride, stride, 1};
    return graph.Add(op, {input, Weights(filter)}, {{"strides", strides}, {"padding", "VALID"}});
  }
  Output Normalized(Output input, int64_t channels) {
    const Output scale = graph.Add("Rsqrt", {Weights({channels}, 0.25)});
    const Output shift = graph.Add("Mul", {Weights({channels}), scale});
    return graph.Add("AddV2", {graph.Add("Mul", {input, scale}), shift});
  }
  Tensor Run(const Tensor& images, const RunOptions& options = {}) {
    return session.Run({{x, images}}, {y}, {}, options)[0];
  }

  Graph graph;
  Session session{graph};
  std::vector<Output> handles;
  Output x = Input(graph);
  Output y;
};

class Xnnpack : public ::testing::Test {
 protected:
  // A claim that failed would be an error.
  Runtime runtime_{{.fallback = Fallback::kError, .plugins = {{"xnnpack", kPlugin}}}};
  MobileBlock block_{runtime_};
  MobileBlock reference_{Portable()};
  Tensor images_ = Random(DType::kFloat32, {2, 12, 12, 3}, 1);
};

TEST_F(Xnnpack, RunsABlockAsOneClaimForEachShapeAndEachSetOfWeights) {
  for (const Tensor& images : {images_, Random(DType::kFloat32, {1, 7, 9, 3}, 2), images_}) {
    for (int i = 0; i < 4; ++i) EXPECT_TRUE(Near(block_.Run(images), reference_.Run(images), 1e-5));
    std::vector<Span> spans;
    block_.Run(images, {.trace = &spans});
    EXPECT_EQ(std::ranges::count(spans, "xnnpack", &Span::op), 1);
    EXPECT_EQ(spans.size(), 2);  // with the one that it marks
    for (MobileBlock* block : {&block_, &reference_}) {
      const Output more = block->graph.Constant(Random(DType::kFloat32, {20}, 3, 0, 1));
      block->session.Run({}, {},
                         {block->graph.Add("AssignAddVariableOp", {block->handles[1], more})});
    }
  }
}

TEST_F(Xnnpack, LeavesANanToThePlainKernels) {
  images_.mutable_values<float>()[0] = NAN;
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"not finite"}, [&] { block_.Run(images_); }));
  runtime_.Apply({.fallback = Fallback::kAllow, .plugins = {{"xnnpack", kPlugin}}});
  EXPECT_TRUE(Near(block_.Run(images_), reference_.Run(images_), 1e-5));
}

TEST_F(Xnnpack, SurvivesSwapsUnderConcurrentRuns) {
  const Tensor first = block_.Run(images_);
  std::vector<std::jthread> threads(2);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) ASSERT_TRUE(Same(block_.Run(images_), first));
    });
  }
  for (int i = 0; i < 20; ++i) runtime_.Swap("xnnpack", {}, {.trial = i % 10 == 0});
}

TEST_F(Xnnpack, Conforms) {
  const ProcessResult result =
      Shell(std::string(OPDOCK_BUILD_DIR "/bin/opdock conform --graphs 16 ") + kPlugin);
  EXPECT_EQ(result.status, 0) << result.output;
  EXPECT_THAT(result.output, HasSubstr("2 passed, 0 failed, 0 untested"));
}

// The manual says so.
TEST_F(Xnnpack, HasUnderFiveHundredLines) {
  int64_t lines = 0;
  for (const fs::directory_entry& file :
       fs::directory_iterator(OPDOCK_SOURCE_DIR "/examples/xnnpack-plugin")) {
    if (file.path().extension() != ".md") lines += std::ranges::count(ReadFile(file), '\n');
  }
  EXPECT_LT(lines, 500);
}

}  // namespace
}  // namespace opdock::testing
