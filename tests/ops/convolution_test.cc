#include "ops/bench.h"

namespace opdock::testing {
namespace {

Tensor ChannelsFirst(const Tensor& images) {
  return RunOp("Transpose", {images, Literal("int32:{0,3,1,2}")})[0];
}

// A convolution is linear in each argument, so <conv(x, w), dy> = <x, dx> = <w, dw>.
TEST(Convolution, GradientsAreAdjointsInBothLayouts) {
  const std::vector<std::pair<std::string, Shape>> cases = {
      {"Conv2D", {3, 2, 6, 10}},
      {"Conv2D", {3, 3, 3, 4}},
      {"DepthwiseConv2dNative", {3, 3, 6, 1}},
      {"DepthwiseConv2dNative", {2, 3, 6, 2}}};
  for (const auto& [op, filter] : cases) {
    SCOPED_TRACE(op + filter.ToString());
    const Tensor x = Random(DType::kFloat64, {5, 31, 29, 6}, 1);
    const Tensor w = Random(DType::kFloat64, filter, 2);
    const Attrs last = {{"strides", Ints({1, 2, 1, 1})},
                        {"dilations", Ints({1, 1, filter.dims()[1] - 1, 1})},
                        {"padding", "SAME"}};
    const Tensor y = RunOp(op, {x, w}, last)[0];
    const Tensor dy = Random(DType::kFloat64, y.shape(), 3);
    const Tensor dx = RunOp(op + "BackpropInput", {SizesOf(x), w, dy}, last)[0];
    const Tensor dw = RunOp(op + "BackpropFilter", {x, SizesOf(w), dy}, last)[0];
    EXPECT_NEAR(Dot(x, dx), Dot(y, dy), 1e-9);
    EXPECT_NEAR(Dot(w, dw), Dot(y, dy), 1e-9);

    const Attrs first = {{"strides", Ints({1, 1, 2, 1})},
                         {"dilations", Ints({1, 1, 1, filter.dims()[1] - 1})},
                         {"padding", "SAME"},
                         {"data_format", "NCHW"}};
    const Tensor planar = ChannelsFirst(x);
    EXPECT_TRUE(Same(RunOp(op, {planar, w}, first)[0], ChannelsFirst(y)));
    EXPECT_TRUE(Same(RunOp(op + "BackpropInput", {SizesOf(planar), w, ChannelsFirst(dy)}, first)[0],
                     ChannelsFirst(dx)));
    EXPECT_TRUE(
        Same(RunOp(op + "BackpropFilter", {planar, SizesOf(w), ChannelsFirst(dy)}, first)[0], dw));
  }
}

TEST(Layers, ThreadsDoNotChangeTheBits) {
  Graph graph(Portable());
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const Output ones = graph.Constant(Random(DType::kFloat32, {8}, 1));
  const Output sizes = graph.Constant(Literal("int32:{3,3,8,8}"));
  const std::vector<Output> fetches = {
      graph.Add("Conv2DBackpropFilter", {x, sizes, x},
                {{"strides", Ints({1, 1, 1, 1})}, {"padding", "SAME"}}),
      graph.Add("FusedBatchNormV3", {x, ones, ones, ones, ones}), graph.Add("BiasAddGrad", {x}),
      graph.Add("L2Loss", {x})};
  const std::vector<Feed> feeds = {{x, Random(DType::kFloat32, {16, 48, 48, 8}, 2)}};
  const std::vector<Tensor> alone = Session(graph, {.threads = 1}).Run(feeds, fetches);
  const std::vector<Tensor> shared = Session(graph).Run(feeds, fetches);
  for (size_t i = 0; i < fetches.size(); ++i) EXPECT_TRUE(Same(shared[i], alone[i])) << i;
}

}  // namespace
}  // namespace opdock::testing
