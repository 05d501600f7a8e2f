// Products, convolutions, pooling and normalization.
#include <numeric>

#include "table.h"

namespace opdock::testing {
namespace {

constexpr const char* kMatrix = "[2,3] 1 2 3 4 5 6";
constexpr const char* kImage = "[1,3,3,1] 1 2 3 4 5 6 7 8 9";

double Dot(const Tensor& a, const Tensor& b) {
  return std::inner_product(a.values<double>().begin(), a.values<double>().end(),
                            b.values<double>().begin(), 0.0);
}

Tensor SizesOf(const Tensor& tensor) {
  return Tensor::Of({tensor.rank()},
                    std::vector<int32_t>(tensor.dims().begin(), tensor.dims().end()));
}

Tensor ChannelsFirst(const Tensor& images) {
  return RunOp("Transpose", {images, Literal("int32[4] 0 3 1 2")})[0];
}

TEST(MatMul, Results) {
  ExpectResults({
      {"MatMul", {kMatrix, kMatrix}, {"[2,2] 14 32 32 77"}, {{"transpose_b", true}}},
      {"MatMul",
       {"int32[2,1] 1 2", "int32[2,2] 3 4 5 6"},
       {"int32[1,2] 13 16"},
       {{"transpose_a", true}}},
      {"MatMul", {"[2,0]", "[0,1]"}, {"[2,1] 0 0"}},
      {"MatMul", {"bfloat16[1,3] 256 1 1", "bfloat16[3,1] 1 1 1"}, {"bfloat16[1,1] 258"}},
      {"BatchMatMul",
       {"complex64[1,1,1] 0 1", "complex64[1,1,1] 0 1"},
       {"complex64[1,1,1] 1 0"},
       {{"adj_x", true}}},
      {"BatchMatMulV2", {"[2,1,1,1] 1 2", "[2,1,1] 3 4"}, {"[2,2,1,1] 3 4 6 8"}},
  });
}

// The sizes leave a remainder in every tile, panel and block.
TEST(MatMul, MatchesThePlainLoop) {
  constexpr int kRows = 133;
  constexpr int kDepth = 261;
  constexpr int kColumns = 75;
  for (const bool transposed : {false, true}) {
    const Tensor a =
        Random(DType::kFloat32, transposed ? Shape{kDepth, kRows} : Shape{kRows, kDepth}, 1);
    const Tensor b =
        Random(DType::kFloat32, transposed ? Shape{kColumns, kDepth} : Shape{kDepth, kColumns}, 2);
    const float* x = a.values<float>().data();
    const float* y = b.values<float>().data();
    std::vector<double> wanted(kRows * kColumns);
    for (int i = 0; i < kRows * kColumns; ++i) {
      const int row = i / kColumns;
      const int column = i % kColumns;
      for (int k = 0; k < kDepth; ++k) {
        wanted[i] += transposed ? x[k * kRows + row] * y[column * kDepth + k]
                                : x[row * kDepth + k] * y[k * kColumns + column];
      }
    }
    EXPECT_TRUE(
        Near(RunOp("MatMul", {a, b}, {{"transpose_a", transposed}, {"transpose_b", transposed}})[0],
             FromDoubles(DType::kFloat32, {kRows, kColumns}, wanted), 1e-5));
  }
}

TEST(Convolution, Results) {
  const char* filter = "[2,2,1,1] 1 10 100 1000";
  const AttrValue ones = Ints({1, 1, 1, 1});
  const Attrs valid = {{"strides", ones}, {"padding", "VALID"}};
  ExpectResults({
      {"Conv2D", {kImage, filter}, {"[1,2,2,1] 5421 6532 8754 9865"}, valid},
      {"Conv2D",
       {kImage, filter},
       {"[1,2,2,1] 5421 603 87 9"},
       {{"strides", Ints({1, 2, 2, 1})}, {"padding", "SAME"}}},
      {"Conv2D",
       {kImage, filter},
       {"[1,1,1,1] 9731"},
       {{"strides", ones}, {"padding", "VALID"}, {"dilations", Ints({1, 2, 2, 1})}}},
      {"Conv2D",
       {"[1,1,1,1] 2", filter},
       {"[1,1,2,1] 2000 200"},
       {{"strides", ones},
        {"padding", "EXPLICIT"},
        {"explicit_paddings", Ints({0, 0, 1, 0, 1, 1, 0, 0})}}},
      {"Conv2D", {"[1,1,1,4] 1 2 3 4", "[1,1,2,2] 1 10 100 1000"}, {"[1,1,1,2] 201 4030"}, valid},
      {"Conv2D", {"[0,3,3,1]", filter}, {"[0,2,2,1]"}, valid},
      {"Conv2DBackpropInput",
       {"int32[2] 2 2", filter, "[1,1,1,1] 2"},
       {"[1,2,2,1] 2 20 200 2000"},
       valid},
      {"Conv2DBackpropFilter",
       {"[0,2,2,1]", "int32[4] 2 2 1 1", "[0,1,1,1]"},
       {"[2,2,1,1] 0 0 0 0"},
       valid},
      {"DepthwiseConv2dNative",
       {"[1,1,1,2] 1 2", "[1,1,2,2] 1 10 100 1000"},
       {"[1,1,1,4] 1 10 200 2000"},
       valid},
  });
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

Attrs Halving() {
  return {{"ksize", Ints({1, 2, 2, 1})}, {"strides", Ints({1, 2, 2, 1})}, {"padding", "SAME"}};
}

TEST(Pooling, Results) {
  const Attrs planar = {{"ksize", Ints({1, 1, 1, 2})},
                        {"strides", Ints({1, 1, 1, 1})},
                        {"padding", "VALID"},
                        {"data_format", "NCHW"}};
  ExpectResults({
      {"AvgPool", {kImage}, {"[1,2,2,1] 3 4.5 7.5 9"}, Halving()},
      {"AvgPool", {"half[1,2,1,2] 1 2 5 7"}, {"half[1,2,1,1] 1.5 6"}, planar},
      {"AvgPoolGrad",
       {"int32[4] 1 3 3 1", "[1,2,2,1] 4 4 6 5"},
       {"[1,3,3,1] 1 1 2 1 1 2 3 3 5"},
       Halving()},
      {"MaxPool", {kImage}, {"[1,2,2,1] 5 6 8 9"}, Halving()},
      {"MaxPool", {"[1,2,1,2] nan 2 -inf -inf"}, {"[1,2,1,1] nan -inf"}, planar},
      {"MaxPool", {"int8[1,2,1,2] -4 2 -3 1"}, {"int8[1,1,1,2] -3 2"}, Halving()},
      {"MaxPoolGradV2",
       {"[1,2,2,1] 1 nan nan 2", "[1,1,1,1] nan", "[1,1,1,1] 7", "int32[4] 1 2 2 1",
        "int32[4] 1 1 1 1"},
       {"[1,2,2,1] 0 7 0 0"},
       {{"padding", "VALID"}}},
      {"MaxPoolGrad",
       {"[1,1,1,4] 1 3 3 2", "[1,1,1,3] 3 3 3", "[1,1,1,3] 1 10 100"},
       {"[1,1,1,4] 0 11 100 0"},
       planar},
  });
}

TEST(Pooling, GradientsAreAdjoints) {
  const Attrs attrs = {
      {"ksize", Ints({1, 3, 3, 1})}, {"strides", Ints({1, 2, 1, 1})}, {"padding", "SAME"}};
  const Tensor x = Random(DType::kFloat64, {4, 13, 11, 70}, 1);
  const Tensor mean = RunOp("AvgPool", {x}, attrs)[0];
  const Tensor most = RunOp("MaxPool", {x}, attrs)[0];
  const Tensor dy = Random(DType::kFloat64, mean.shape(), 2);
  EXPECT_NEAR(Dot(x, RunOp("AvgPoolGrad", {SizesOf(x), dy}, attrs)[0]), Dot(mean, dy), 1e-9);
  EXPECT_NEAR(Dot(x, RunOp("MaxPoolGrad", {x, most, dy}, attrs)[0]), Dot(most, dy), 1e-9);
}

// 1.0986123 is log(3), so the first row's probabilities are 1/4 and 3/4.
TEST(Softmax, Results) {
  const char* logits = "[2,2] 0 1.0986123 1000 1000";
  ExpectResults({
      {"Softmax", {logits}, {"[2,2] 0.25 0.75 0.5 0.5"}},
      {"Softmax", {"[2,0]"}, {"[2,0]"}},
      {"LogSoftmax", {logits}, {"[2,2] -1.3862944 -0.2876821 -0.6931472 -0.6931472"}},
      {"SoftmaxCrossEntropyWithLogits",
       {logits, "[2] 1 0"},
       {"[2] 1.3862944 0.6931472", "[2,2] -0.75 0.75 -0.5 0.5"}},
      {"SparseSoftmaxCrossEntropyWithLogits",
       {logits, "int32[2] 1 0"},
       {"[2] 0.2876821 0.6931472", "[2,2] 0.25 -0.25 -0.5 0.5"}},
  });
}

// With an epsilon of 3, variances of 1 and 6 give deviations of 2 and 3.
TEST(BatchNorm, Results) {
  const char* x = "[2,1,1,1] 1 3";
  const Attrs training = {{"epsilon", 3.0}};
  const Attrs inference = {{"epsilon", 3.0}, {"is_training", false}};
  ExpectResults({
      {"FusedBatchNormV3",
       {x, "[1] 4", "[1] 10", "[0]", "[0]"},
       {"[2,1,1,1] 8 12", "[1] 2", "[1] 2", "[1] 2", "[1] 1"},
       training},
      {"FusedBatchNormV2",
       {x, "[1] 4", "[1] 10", "[1] 6", "[1] 10"},
       {"[2,1,1,1] 8 12", "[1] 5", "[1] 8"},
       {{"epsilon", 3.0}, {"exponential_avg_factor", 0.25}}},
      {"FusedBatchNorm",
       {x, "[1] 6", "[1] 10", "[1] 1", "[1] 6"},
       {"[2,1,1,1] 10 14", "[1] 1", "[1] 6"},
       inference},
      {"FusedBatchNormV3",
       {"half[1,2,1,2] 1 3 7 5", "[2] 2 2", "[2] 0 1", "[0]", "[0]"},
       {"half[1,2,1,2] -1 1 2 0", "[2] 2 6"},
       {{"epsilon", 3.0}, {"data_format", "NCHW"}}},
      {"FusedBatchNormGradV3",
       {"[2,1,1,1] 0 8", x, "[1] 4", "[1] 2", "[1] 1", "float 0"},
       {"[2,1,1,1] -6 6", "[1] 4", "[1] 8"},
       training},
      {"FusedBatchNormGrad",
       {"[2,1,1,1] 1 3", x, "[1] 6", "[1] 1", "[1] 6"},
       {"[2,1,1,1] 2 6", "[1] 2", "[1] 4"},
       inference},
  });
}

TEST(Layers, Refusals) {
  const Attrs valid = {{"strides", Ints({1, 1, 1, 1})}, {"padding", "VALID"}};
  const char* one = "[1,1,1,1] 1";
  ExpectRefusals({
      {"MatMul", {kMatrix, kMatrix}, "inner sizes"},
      {"MatMul", {"[1] 1", "[1,1] 1"}, "rank 2"},
      {"BatchMatMul", {"[1,1,1] 1", "[2,1,1] 1 2"}, "batch sizes"},
      {"BatchMatMulV2", {"[3,1,1] 1 2 3", "[2,1,1] 1 2"}, "do not broadcast"},
      {"Conv2D", {kImage, "[1,1,2,1] 1 1"}, "channels", valid},
      {"Conv2D", {kMatrix, one}, "rank 4", valid},
      {"Conv2DBackpropInput", {"int32[4] 1 2 2 1", one, one}, "out_backprop", valid},
      {"Conv2DBackpropFilter", {one, "int32[4] 1 1 1 -1", one}, "negative", valid},
      {"DepthwiseConv2dNative", {kImage, "[1,1,2,1] 1 1"}, "channels", valid},
      {"AvgPool", {kMatrix}, "rank 4", Halving()},
      {"AvgPoolGrad", {"int32[4] 1 3 3 1", one}, "grad must have", Halving()},
      {"MaxPoolGrad", {kImage, one, one}, "orig_output", Halving()},
      {"Softmax", {"float 1"}, "rank 1"},
      {"SoftmaxCrossEntropyWithLogits", {"[1] 1", "[1] 1"}, "matrix"},
      {"SparseSoftmaxCrossEntropyWithLogits", {kMatrix, "int32[2] 0 3"}, "labels[1] = 3"},
      {"FusedBatchNormV3", {one, "[2] 1 1", "[1] 0", "[0]", "[0]"}, "scale"},
      {"FusedBatchNormV3", {one, "[1] 1", "[1] 0", "[0]", "[0]"}, "mean", {{"is_training", false}}},
      {"FusedBatchNormGrad", {kImage, one, "[1] 1", "[1] 1", "[1] 1"}, "y_backprop"},
  });
}

TEST(Layers, ThreadsDoNotChangeTheBits) {
  Graph graph(Portable());
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const Output ones = graph.Constant(Random(DType::kFloat32, {8}, 1));
  const Output sizes = graph.Constant(Literal("int32[4] 3 3 8 8"));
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
