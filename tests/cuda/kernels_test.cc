// Each family of kernels against cpu-portable, at sizes that take every path through its grid.
#include <cmath>

#include "cuda/backend.h"

namespace opdock::testing {
namespace {

using List = std::vector<int64_t>;

std::vector<Tensor> Compute(const Runtime& runtime, const std::string& op,
                            const std::vector<Tensor>& inputs, const Attrs& attrs) {
  Graph graph(runtime);
  std::vector<Output> values(inputs.size());
  std::vector<Feed> feeds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    values[i] = graph.Add("Placeholder", {}, {{"dtype", inputs[i].dtype()}});
    feeds.push_back({values[i], inputs[i]});
  }
  return Session(graph).Run(feeds, graph.Add(op, values, attrs, "tested").outputs());
}

// Returns the first output.
Tensor Compare(const std::string& op, const std::vector<Tensor>& inputs, const Attrs& attrs = {},
               const Runtime& gpu = Gpu()) {
  const std::vector<Tensor> got = Compute(gpu, op, inputs, attrs);
  const std::vector<Tensor> wanted = RunOp(op, inputs, attrs);
  for (size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_TRUE(Near(got[i], wanted[i], Tolerance(wanted[i].dtype())))
        << op << " of " << NameOf(inputs[0].dtype()) << inputs[0].shape().ToString();
  }
  return wanted[0];
}

TEST(Kernels, ElementwiseOpsAgreeOnSpecialValues) {
  const std::vector<double> values = {-7, -1.5, -0.0,     0,         0.25, 1,
                                      6,  9,    INFINITY, -INFINITY, NAN,  2};
  std::vector<double> as;
  std::vector<double> bs;
  for (const double a : values) {
    as.insert(as.end(), values.size(), a);
    bs.insert(bs.end(), values.begin(), values.end());
  }
  for (const DType dtype : kFloatTypes) {
    const Tensor a = FromDoubles(dtype, {144}, as);
    const Tensor b = FromDoubles(dtype, {144}, bs);
    for (const std::string op : {"Reciprocal", "Sqrt", "Rsqrt", "Tanh", "Sigmoid", "Relu", "Relu6",
                                 "LeakyRelu", "Elu", "Selu", "Softplus"}) {
      Compare(op, {a});
      Compare(op + "Grad", {a, b});
    }
    for (const char* op : {"Abs", "Neg", "Sign", "Square", "Floor", "Ceil", "Exp", "Log", "Log1p",
                           "Erf", "OnesLike", "ZerosLike"}) {
      Compare(op, {a});
    }
    for (const char* op :
         {"AddV2", "Sub", "Mul", "RealDiv", "DivNoNan", "MulNoNan", "Pow", "Maximum", "Minimum",
          "SquaredDifference", "Equal", "NotEqual", "LessEqual", "Greater", "GreaterEqual"}) {
      Compare(op, {a, b});
    }
    Compare("SelectV2", {Compare("Less", {a, b}), a, b});
    Compare("AddN", {a, b, a, b});
    for (const DType other : {DType::kInt32, DType::kInt64, DType::kBool, DType::kFloat16}) {
      Compare("Cast", {Compare("Cast", {a}, {{"DstT", other}})}, {{"DstT", dtype}});
    }
  }
}

TEST(Kernels, BroadcastsAndMoves) {
  const std::vector<std::pair<Shape, Shape>> pairs = {
      {{}, {}},         {{5, 8}, {8}},  {{5, 8}, {5, 1}}, {{3, 1, 7}, {4, 1}}, {{2, 1, 4}, {3, 4}},
      {{0, 4}, {1, 4}}, {{2100001}, {}}};
  for (const auto& [a, b] : pairs) {
    const Tensor sum =
        Compare("Sub", {Random(DType::kFloat32, a, 1), Random(DType::kFloat32, b, 2)});
    Compare("BroadcastTo",
            {Random(DType::kFloat16, b, 3), Tensor::Of<int64_t>({sum.rank()}, sum.dims())});
  }
  for (const DType dtype : kFloatTypes) {
    const Tensor x = Random(dtype, {2, 3, 5, 8}, 1);
    Compare("BiasAdd", {x, Random(dtype, {8}, 2)});
    Compare("BiasAdd", {x, Random(dtype, {3}, 2)}, {{"data_format", "NCHW"}});
    Compare("Select", {Tensor::Of<bool>({2}, {false, true}), x, Random(dtype, x.shape(), 2)});
    Compare("Transpose", {x, Ints({2, 0, 3, 1})});
    Compare("Fill", {Ints({3, 5}), Random(dtype, {}, 1)});
    for (const int32_t axis : {1, 2, 3}) {
      Compare("GatherV2", {x, Random(DType::kInt64, {2, 7}, 1, 0, 3), Tensor::Scalar(axis)},
              {{"batch_dims", axis % 2}});
    }
  }
}

TEST(Kernels, Reductions) {
  const std::vector<std::pair<Shape, std::vector<int32_t>>> cases = {
      {{70001}, {0}},   {{9001, 5}, {0}}, {{300, 33}, {0}},
      {{5, 9001}, {1}}, {{700, 3}, {-1}}, {{6, 5, 40, 41}, {0, 2, 3}},
      {{4, 3, 5}, {1}}, {{3, 0}, {1}},    {{2, 4200000}, {0}}};
  for (const auto& [shape, axes] : cases) {
    const Tensor x = Random(DType::kFloat32, shape, 1);
    Compare("Mean", {x, Ints(axes)});
    if (x.size() > 1000000) continue;
    for (const char* op : {"Sum", "Max", "Min"})
      Compare(op, {x, Ints(axes)}, {{"keep_dims", true}});
    Compare("Prod", {Random(DType::kFloat64, shape, 1, 0.99, 1.01), Ints(axes)});
    Compare("L2Loss", {x});
  }
  for (const char* format : {"NHWC", "NCHW"}) {
    Compare("BiasAddGrad", {Random(DType::kFloat16, {8, 16, 14, 14}, 1)},
            {{"data_format", format}});
  }
}

TEST(Kernels, SoftmaxAndItsLosses) {
  for (const DType dtype : kFloatTypes) {
    for (const auto& [rows, classes] : {std::pair{300, 1}, {131, 10}, {3, 2500}, {0, 4}}) {
      const Tensor logits = Random(dtype, {rows, classes}, 1, -20, 20);
      Compare("LogSoftmax", {logits});
      Compare("SoftmaxCrossEntropyWithLogits", {logits, Compare("Softmax", {logits})});
      Compare("SoftmaxCrossEntropyWithLogits", {logits, Random(dtype, {1, classes}, 2, 0, 0.1)});
      Compare("SparseSoftmaxCrossEntropyWithLogits",
              {logits, Random(DType::kInt32, {rows}, 3, 0, classes)});
    }
  }
}

TEST(Kernels, RandomNumbersAreThoseOfTheCpu) {
  for (const DType dtype : kFloatTypes) {
    for (const char* op : {"RandomUniform", "RandomStandardNormal", "TruncatedNormal"}) {
      Compare(op, {Ints({7, 1001})}, {{"dtype", dtype}, {"seed", 5}, {"seed2", 9}});
    }
  }
}

TEST(Kernels, MatrixProducts) {
  for (const DType dtype : kFloatTypes) {
    for (const int flags : {0, 1, 2, 3}) {
      const bool ta = flags % 2 != 0;
      const bool tb = flags / 2 != 0;
      Compare("MatMul",
              {Random(dtype, ta ? Shape{7, 5} : Shape{5, 7}, 1),
               Random(dtype, tb ? Shape{3, 7} : Shape{7, 3}, 2)},
              {{"transpose_a", ta}, {"transpose_b", tb}});
    }
    Compare("MatMul", {Random(dtype, {2, 0}, 1), Random(dtype, {0, 3}, 2)});
    Compare("BatchMatMulV2", {Random(dtype, {2, 1, 5, 7}, 1), Random(dtype, {3, 4, 7}, 2)},
            {{"adj_y", true}});
  }
}

struct Layout {
  List Of(int64_t n, int64_t h, int64_t w, int64_t c) const {
    return format == "NHWC" ? List{n, h, w, c} : List{n, c, h, w};
  }
  std::string format;
};

Tensor SizesOf(const Tensor& x) { return Ints({x.dims().begin(), x.dims().end()}); }

Tensor WithInfiniteEnds(const Tensor& x) {
  std::vector<double> values = ToDoubles(x);
  values.front() = values.back() = INFINITY;
  return FromDoubles(x.dtype(), x.shape(), values);
}

TEST(Kernels, ConvolutionsWithEveryKindOfPadding) {
  for (const DType dtype : kFloatTypes) {
    for (const Layout& layout : {Layout{"NHWC"}, Layout{"NCHW"}}) {
      const List wide =
          layout.format == "NHWC" ? List{0, 0, 4, 5, 2, 0, 0, 0} : List{0, 0, 0, 0, 4, 5, 2, 0};
      const List ones = layout.Of(1, 1, 1, 1);
      const std::vector<std::tuple<std::string, Shape, Attrs>> cases = {
          {"Conv2D", {3, 3, 4, 5}, {{"padding", "SAME"}, {"strides", ones}}},
          {"Conv2D", {3, 2, 4, 5}, {{"padding", "SAME"}, {"strides", layout.Of(1, 2, 3, 1)}}},
          {"Conv2D", {1, 1, 4, 1}, {{"padding", "VALID"}, {"strides", layout.Of(1, 3, 2, 1)}}},
          {"Conv2D",
           {2, 3, 2, 6},
           {{"padding", "SAME"}, {"strides", ones}, {"dilations", layout.Of(1, 3, 2, 1)}}},
          {"Conv2D",
           {3, 3, 4, 2},
           {{"padding", "EXPLICIT"}, {"strides", ones}, {"explicit_paddings", wide}}},
          {"DepthwiseConv2dNative", {2, 3, 4, 2}, {{"padding", "SAME"}, {"strides", ones}}}};
      for (auto [op, filter, attrs] : cases) {
        attrs.insert({"data_format", layout.format});
        const Tensor x = Random(dtype, layout.Of(2, 8, 7, 4), 1);
        const Tensor w = Random(dtype, filter, 2);
        const Tensor dy = Random(dtype, Compare(op, {x, w}, attrs).shape(), 3);
        Compare(op + "BackpropInput", {SizesOf(x), w, dy}, attrs);
        Compare(op + "BackpropFilter", {x, SizesOf(w), dy}, attrs);

        // Padding adds no term, so an infinity that meets it makes no NaN.
        Compare(op, {x, WithInfiniteEnds(w)}, attrs);
        Compare(op + "BackpropInput", {SizesOf(x), WithInfiniteEnds(w), dy}, attrs);
        Compare(op + "BackpropFilter", {x, SizesOf(w), WithInfiniteEnds(dy)}, attrs);
      }
    }
  }
}

TEST(Kernels, PoolingWithAndWithoutCudnn) {
  Config config = GpuConfig();
  config.plugins[0].options.insert_or_assign("cudnn_pooling", false);
  for (const Runtime& runtime : {Gpu(), Runtime(config)}) {
    for (const DType dtype : kFloatTypes) {
      for (const Layout& layout : {Layout{"NHWC"}, Layout{"NCHW"}}) {
        for (const auto& [height, width, stride, channels, padding] :
             {std::tuple{2, 2, 2, 8, "VALID"},
              {3, 3, 1, 3, "SAME"},
              {3, 2, 2, 4, "SAME"},
              {1, 2, 3, 5, "VALID"},
              {12, 11, 1, 4, "SAME"}}) {
          const Attrs attrs = {{"ksize", layout.Of(1, height, width, 1)},
                               {"strides", layout.Of(1, stride, stride, 1)},
                               {"padding", padding},
                               {"data_format", layout.format}};
          // Few distinct values, so that maxima tie.
          const Shape shape = layout.Of(2, 8, 7, channels);
          const Tensor x =
              FromDoubles(dtype, shape, ToDoubles(Random(DType::kInt32, shape, 1, -3, 3)));
          const Tensor dy = Random(dtype, Compare("AvgPool", {x}, attrs, runtime).shape(), 2);
          Compare("AvgPoolGrad", {SizesOf(x), dy}, attrs, runtime);
          Compare("MaxPoolGrad", {x, Compare("MaxPool", {x}, attrs, runtime), dy}, attrs, runtime);
        }
      }
    }
  }
}

TEST(Kernels, AMaximumKeepsMinusInfinity) {
  const Tensor x = FromDoubles(DType::kFloat32, {1, 2, 2, 4}, std::vector(16, -HUGE_VAL));
  const std::vector<int64_t> window = {1, 2, 2, 1};
  Compare("MaxPool", {x}, {{"ksize", window}, {"strides", window}, {"padding", "VALID"}});
}

}  // namespace
}  // namespace opdock::testing
