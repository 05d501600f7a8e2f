#include <limits>
#include <random>

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

using Ints = std::vector<int64_t>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
// For sums of up to a few thousand products, taken in another order.
constexpr double kSumTolerance = 1e-4;

class Picker {
 public:
  int64_t operator()(const Ints& choices) { return choices[engine_() % choices.size()]; }

 private:
  std::mt19937 engine_{7};
};

Ints Arrange(bool channels_first, int64_t batch, int64_t rows, int64_t cols, int64_t channels) {
  return channels_first ? Ints{batch, channels, rows, cols} : Ints{batch, rows, cols, channels};
}

TEST(TunedElementwise, ActivationsAgree) {
  const Tensor extremes = Tensor::Of<float>(
      {11}, {0, -0.F, 6, 1e-20F, -1e-5F, 88, -88, -200, kInfinity, -kInfinity, kNaN});
  for (const std::string op : {"Relu", "Relu6", "Tanh", "Sigmoid"}) {
    ExpectAgreement(op, {extremes});
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{37}, Shape{7, 10'001}}) {
      ExpectAgreement(op, {Random(DType::kFloat32, shape, 1, -12, 12)}, {}, 2e-7);
      ExpectAgreement(op + "Grad", {Floats(shape), Random(DType::kFloat32, shape, 2, -8, 8)});
    }
    ExpectRefusal({"[2]", "[3]"}, op + "Grad", {Floats({2}), Floats({3})});
  }
}

TEST(TunedElementwise, SmallResultsKeepTheirPrecision) {
  const auto run = [](const char* op, float x) {
    return RunOp(op, {Tensor::Scalar(x)}, {}, Tuned())[0].scalar<float>();
  };
  for (const float x : {1e-30F, -1e-6F, 0.01F, 0.3F}) EXPECT_FLOAT_EQ(run("Tanh", x), std::tanh(x));
  for (const float x : {-20.F, -80.F}) EXPECT_FLOAT_EQ(run("Sigmoid", x), std::exp(x));
}

TEST(TunedElementwise, BiasesAgree) {
  for (const Ints& dims : {Ints{3, 10}, Ints{0, 4}, Ints{4, 0}, Ints{5, 1, 9, 1}, Ints{2, 3, 0},
                           Ints{9, 20, 21, 33}, Ints{300, 500}}) {
    for (const bool channels_first : {false, true}) {
      const Attrs attrs = {{"data_format", channels_first ? "NCHW" : "NHWC"}};
      const Tensor bias = Floats({channels_first ? dims[1] : dims.back()}, 2);
      ExpectAgreement("BiasAdd", {Floats(dims), bias}, attrs);
      ExpectAgreement("BiasAddGrad", {Floats(dims)}, attrs, kSumTolerance);
    }
  }
  ExpectRefusal({"bias has shape [2]", "3 channels"}, "BiasAdd", {Floats({2, 3}), Floats({2})});
  ExpectRefusal({"rank 2"}, "BiasAddGrad", {Floats({3})});
}

TEST(TunedElementwise, SoftmaxAgrees) {
  const std::string loss = "SoftmaxCrossEntropyWithLogits";
  for (const Shape& shape : {Shape{0, 3}, Shape{4, 1}, Shape{5, 10}, Shape{300, 77}}) {
    const Tensor logits = Random(DType::kFloat32, shape, 1, -100, 100);
    ExpectAgreement("Softmax", {logits});
    ExpectAgreement(loss, {logits, Random(DType::kFloat32, shape, 2, 0, 1)});
  }
  ExpectAgreement("Softmax", {Tensor::Of<float>({2, 2}, {-kInfinity, 0, kNaN, 0})});
  ExpectAgreement(loss, {Floats({4, 5}), Floats({1, 5}, 2)});
  ExpectAgreement(loss, {Floats({4, 1}), Floats({5}, 2)});
  ExpectRefusal({"[4,5]", "[4,6]"}, loss, {Floats({4, 5}), Floats({4, 6})});
}

TEST(TunedMatMul, AgreesOnManyShapes) {
  Picker pick;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t m = pick({0, 1, 2, 7, 15, 33, 130, 400});
    const int64_t n = pick({1, 10, 16, 31, 48, 64, 100, 200});
    const int64_t k = pick({0, 1, 5, 64, 131, 300});
    const bool transpose_a = trial % 2 == 1;
    const bool transpose_b = trial % 4 >= 2;
    ExpectAgreement("MatMul",
                    {Floats(transpose_a ? Ints{k, m} : Ints{m, k}),
                     Floats(transpose_b ? Ints{n, k} : Ints{k, n}, 2)},
                    {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}}, kSumTolerance);
  }
  ExpectAgreement("MatMul", {Floats({1001, 33}), Floats({70, 1001}, 2)},
                  {{"transpose_a", true}, {"transpose_b", true}}, kSumTolerance);
  ExpectRefusal({"[2,3]", "[4,5]"}, "MatMul", {Floats({2, 3}), Floats({4, 5})});
}

TEST(TunedMatMul, BatchesBroadcast) {
  const auto agree = [](const char* op, const Shape& a, const Shape& b, const Attrs& attrs = {}) {
    ExpectAgreement(op, {Floats(a), Floats(b, 2)}, attrs, kSumTolerance);
  };
  agree("BatchMatMul", {40, 30, 20}, {40, 50, 20}, {{"adj_y", true}});
  agree("BatchMatMulV2", {2, 1, 4, 5}, {3, 5, 6});
  agree("BatchMatMulV2", {2, 3, 4, 5}, {1, 5, 6});
  agree("BatchMatMulV2", {3, 5, 4}, {5, 6}, {{"adj_x", true}});
  const std::vector<Tensor> operands = {Floats({4, 5}), Floats({3, 5, 6})};
  EXPECT_TRUE(Near(RunOp("BatchMatMulV3", operands, {{"Tout", DType::kFloat32}}, Tuned())[0],
                   RunOp("BatchMatMulV2", operands)[0]));
  ExpectRefusal({"batch"}, "BatchMatMul", {Floats({1, 2, 2}), Floats({3, 2, 2})});
}

void ExpectConvolutionAgrees(const Shape& x, const Shape& filter, const Attrs& attrs) {
  const Tensor y = ExpectAgreement("Conv2D", {Floats(x), Floats(filter, 2)}, attrs, kSumTolerance);
  const Tensor dy = Floats(y.shape(), 3);
  ExpectAgreement("Conv2DBackpropInput", {Sizes(x), Floats(filter, 2), dy}, attrs, kSumTolerance);
  ExpectAgreement("Conv2DBackpropFilter", {Floats(x), Sizes(filter), dy}, attrs, kSumTolerance);
}

TEST(TunedConvolution, AgreesOnManyShapes) {
  Picker pick;
  for (int trial = 0; trial < 60; ++trial) {
    const bool nchw = trial % 5 == 0;
    const int64_t groups = pick({1, 1, 1, 2});
    const int64_t depth = pick({1, 3, 16, 20});
    const Shape x =
        Arrange(nchw, pick({0, 1, 1, 2, 3, 5}), pick({7, 12}), pick({7, 8, 19}), depth * groups);
    const int64_t height = pick({1, 2, 3});
    const int64_t width = pick({1, 3, 4});
    Attrs attrs = {{"data_format", nchw ? "NCHW" : "NHWC"},
                   {"strides", Arrange(nchw, 1, pick({1, 1, 2, 3}), pick({1, 1, 2}), 1)},
                   {"dilations", Arrange(nchw, 1, pick({1, 1, 2}), pick({1, 1, 2}), 1)},
                   {"padding", std::array{"SAME", "VALID", "EXPLICIT"}[trial % 3]}};
    if (trial % 3 == 2) {
      attrs.emplace("explicit_paddings",
                    nchw ? Ints{0, 0, 0, 0, 1, 0, 5, 2} : Ints{0, 0, 1, 0, trial % 6, 2, 0, 0});
    }
    ExpectConvolutionAgrees(x, {height, width, depth, pick({1, 5, 32, 70}) * groups}, attrs);
    ExpectAgreement("DepthwiseConv2dNative",
                    {Floats(x), Floats({height, width, depth * groups, pick({1, 1, 2})}, 2)}, attrs,
                    kSumTolerance);
  }
}

TEST(TunedConvolution, AgreesWhenTheWorkIsSplit) {
  const Attrs attrs = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};
  ExpectConvolutionAgrees({19, 10, 10, 32}, {3, 3, 32, 48}, attrs);
  ExpectConvolutionAgrees({1, 33, 27, 35}, {3, 3, 35, 70}, attrs);
  ExpectConvolutionAgrees({37, 6, 7, 32}, {3, 3, 32, 33},
                          {{"strides", Ints{1, 1, 1, 1}}, {"padding", "VALID"}});
  ExpectConvolutionAgrees({9, 12, 12, 16}, {5, 5, 16, 32}, attrs);
  ExpectConvolutionAgrees({1, 41, 37, 3}, {3, 3, 3, 32}, attrs);
  ExpectConvolutionAgrees({1, 6, 6, 64}, {3, 3, 64, 150}, attrs);
  ExpectRefusal({"out_backprop"}, "Conv2DBackpropInput",
                {Sizes({1, 4, 4, 2}), Floats({1, 1, 2, 3}), Floats({1, 4, 4, 2})}, attrs);
}

TEST(TunedConvolution, AgreesWithAFilterAsWideAsTheInput) {
  ExpectConvolutionAgrees({8, 30, 300, 1}, {3, 300, 1, 20},
                          {{"strides", Ints{1, 1, 1, 1}}, {"padding", "VALID"}});
}

TEST(TunedPooling, AgreesOnManyShapes) {
  Picker pick;
  for (int trial = 0; trial < 100; ++trial) {
    const bool nchw = trial % 3 == 0;
    const bool same = trial % 2 == 0;
    const Shape x = trial < 4 ? Arrange(nchw, 9, 30, 30, 32)
                              : Arrange(nchw, pick({0, 1, 1, 2, 3}), pick({7, 10}),
                                        pick({7, 16, 45}), pick({1, 2, 3, 7, 16, 19, 100}));
    const Attrs attrs = {
        {"data_format", nchw ? "NCHW" : "NHWC"},
        {"ksize", Arrange(nchw, 1, pick({1, 2, 3, 7}), pick({2, 3, 7, same ? 99 : 1}), 1)},
        {"strides", Arrange(nchw, 1, pick({1, 2, 3}), pick({1, 2, 2, 5}), 1)},
        {"padding", same ? "SAME" : "VALID"}};
    const Tensor dy = Floats(ExpectAgreement("AvgPool", {Floats(x)}, attrs).shape(), 2);
    ExpectAgreement("AvgPoolGrad", {Sizes(x), dy}, attrs);
    // Whole numbers make ties.
    std::vector<double> whole = ToDoubles(Random(DType::kInt32, x, 3, -9, 3));
    const Tensor tied = FromDoubles(DType::kFloat32, x, whole);
    ExpectAgreement("MaxPoolGrad", {tied, ExpectAgreement("MaxPool", {tied}, attrs), dy}, attrs,
                    1e-5);
  }
}

TEST(TunedPooling, AMaximumKeepsNanAndMinusInfinity) {
  for (const double value : {-HUGE_VAL, std::nan("")}) {
    const Tensor x = FromDoubles(DType::kFloat32, {1, 4, 4, 16}, std::vector(256, value));
    const Ints window = {1, 2, 2, 1};
    ExpectAgreement("MaxPool", {x}, {{"ksize", window}, {"strides", window}, {"padding", "VALID"}});
  }
}

}  // namespace
}  // namespace opdock::testing
