// What lines of tests/ops cannot state: sweeps of shapes, and the words of refusals.
#include <random>

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

using Ints = std::vector<int64_t>;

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

TEST(TunedElementwise, SmallResultsKeepTheirPrecision) {
  const auto run = [](const char* op, float x) {
    return RunOp(op, {Tensor::Scalar(x)}, {}, Tuned())[0].scalar<float>();
  };
  for (const float x : {1e-30F, -1e-6F, 0.01F, 0.3F}) EXPECT_FLOAT_EQ(run("Tanh", x), std::tanh(x));
  for (const float x : {-20.F, -80.F}) EXPECT_FLOAT_EQ(run("Sigmoid", x), std::exp(x));
}

TEST(TunedKernels, NameWhatTheyRefuse) {
  for (const char* op : {"ReluGrad", "Relu6Grad", "TanhGrad", "SigmoidGrad"}) {
    ExpectRefusal({"[2]", "[3]"}, op, {Floats({2}), Floats({3})});
  }
  ExpectRefusal({"bias has shape [2]", "3 channels"}, "BiasAdd", {Floats({2, 3}), Floats({2})});
  ExpectRefusal({"rank 2"}, "BiasAddGrad", {Floats({3})});
  ExpectRefusal({"[4,5]", "[4,6]"}, "SoftmaxCrossEntropyWithLogits",
                {Floats({4, 5}), Floats({4, 6})});
  ExpectRefusal({"[2,3]", "[4,5]"}, "MatMul", {Floats({2, 3}), Floats({4, 5})});
  ExpectRefusal({"batch"}, "BatchMatMul", {Floats({1, 2, 2}), Floats({3, 2, 2})});
  ExpectRefusal({"out_backprop"}, "Conv2DBackpropInput",
                {Sizes({1, 4, 4, 2}), Floats({1, 1, 2, 3}), Floats({1, 4, 4, 2})},
                {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}});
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

}  // namespace
}  // namespace opdock::testing
