// Every gradient against central differences. A row of the table is an op and its inputs; each is
// differentiated several times, with less and less known of its shapes.
#include <cmath>
#include <numeric>
#include <set>
#include <sstream>

#include "std-ops/literals.h"

namespace opdock::testing {
namespace {

struct Arg {
  Arg(Tensor value, bool varies = false) : value(std::move(value)), varies(varies) {}

  Tensor value;
  bool varies;  // whether to differentiate by it
};

struct Row {
  std::string op;
  std::vector<Arg> args;
  Attrs attrs;
  // Builds the outputs, where the op does not simply take the args.
  std::function<std::vector<Output>(Graph&, const std::vector<Output>&)> build;
};

void PrintTo(const Row& row, std::ostream* out) { *out << row.op; }

// Gives each argument other random values.
class Args {
 public:
  Arg operator()(const Shape& shape, double low = -1, double high = 1) {
    return {Random(dtype_, shape, ++seed_, low, high), true};
  }
  Arg Positive(const Shape& shape) { return (*this)(shape, 0.5, 2); }
  Arg Fixed(const Shape& shape) { return (*this)(shape).value; }
  Args As(DType dtype) const {
    Args args = *this;
    args.dtype_ = dtype;
    return args;
  }

 private:
  DType dtype_ = DType::kFloat64;
  unsigned seed_ = 0;
};

using Rows = std::vector<Row>;

Rows ElementwiseRows() {
  Args x;
  Args z = x.As(DType::kComplex128);
  Rows rows;
  for (const char* op : {"Abs",      "Cos",      "Elu",       "Erf",        "Exp", "Expm1",
                         "Identity", "L2Loss",   "LeakyRelu", "LogSoftmax", "Neg", "Relu",
                         "Relu6",    "Selu",     "Sigmoid",   "Sign",       "Sin", "Snapshot",
                         "Softmax",  "Softplus", "Softsign",  "Square",     "Tanh"}) {
    rows.push_back({op, {x({3, 4}, -7, 7)}});
  }
  for (const char* op : {"Inv", "Log", "Log1p", "Reciprocal", "Rsqrt", "Sqrt"}) {
    rows.push_back({op, {x.Positive({2, 3})}});
  }
  for (const char* op : {"Conj", "Cos", "Exp", "Log", "Reciprocal", "Rsqrt", "Sigmoid", "Sin",
                         "Sqrt", "Square", "Tanh"}) {
    rows.push_back({op, {z.Positive({3})}});
  }
  for (const char* op :
       {"DivNoNan", "MulNoNan", "Pow", "ReciprocalGrad", "RsqrtGrad", "SigmoidGrad", "SqrtGrad",
        "SquaredDifference", "TanhGrad", "Xdivy", "Xlogy"}) {
    rows.push_back({op, {z.Positive({3}), z.Positive({3})}});
  }
  for (const char* op : {"EluGrad", "InvGrad", "LeakyReluGrad", "ReciprocalGrad", "Relu6Grad",
                         "ReluGrad", "RsqrtGrad", "SeluGrad", "SigmoidGrad", "SoftplusGrad",
                         "SoftsignGrad", "SqrtGrad", "TanhGrad"}) {
    rows.push_back({op, {x.Positive({2, 4}), x({2, 4})}});
  }
  const std::vector<std::pair<Shape, Shape>> operands = {
      {{2, 3}, {2, 3}}, {{2, 3}, {3}}, {{}, {2, 3}}, {{2, 1, 3}, {4, 1}}, {{1, 3}, {2, 3}}};
  for (const char* op : {"Add", "AddV2", "Div", "DivNoNan", "FloorMod", "Maximum", "Minimum", "Mul",
                         "Mod", "MulNoNan", "Pow", "RealDiv", "SquaredDifference", "Sub"}) {
    for (const auto& [a, b] : operands) rows.push_back({op, {x.Positive(a), x.Positive(b)}});
  }
  const Tensor mask = Tensor::Of<bool>({3}, {true, false, true});
  const Rows others = {
      {"Mul", {z({2, 3}), z({3})}},
      {"RealDiv", {z({2, 3}), z.Positive({3})}},
      {"LeakyRelu", {x({6})}, {{"alpha", 0.75}}},
      {"AddN", {x({2, 3}), x({2, 3}), x({2, 3})}},
      {"Print", {x({2})}, {{"first_n", 0}}},
      {"IdentityN", {x({2}), x({3})}},
      {"PlaceholderWithDefault", {x({2})}, {{"shape", Shape{2}}}},
      {"Cast", {x.As(DType::kFloat32)({4})}, {{"DstT", DType::kFloat64}}},
      {"Select", {mask, x({3, 2}), x({3, 2})}},
      {"SelectV2", {mask, x({2, 1}), x({})}},
      {"BiasAdd", {x({2, 3}), x({3})}},
      {"BiasAdd", {x({2, 3, 2, 2}), x({3})}, {{"data_format", "NCHW"}}},
      {"BiasAddV1", {x({2, 3}), x({3})}},
      {"BiasAddGrad", {x({2, 3, 2, 2})}, {{"data_format", "NCHW"}}},
      {"SparseSoftmaxCrossEntropyWithLogits", {x({2, 3}), Ints({2, 0})}},
      {"SoftmaxCrossEntropyWithLogits",
       {x({2, 3}), {Tensor::Of<double>({2, 3}, {0.2, 0.3, 0.5, 0, 1, 0}), true}}},
      {"SoftmaxCrossEntropyWithLogits",
       {x({1, 2}), {Tensor::Of<double>({2, 2}, {0.2, 0.8, 1, 0}), true}}},
  };
  rows.insert(rows.end(), others.begin(), others.end());
  return rows;
}

Rows ReductionAndProductRows() {
  Args x;
  Args z = x.As(DType::kComplex128);
  Rows rows;
  for (const char* op : {"Max", "Mean", "Min", "Prod", "Sum"}) {
    for (const Tensor& axes : {Int(0), Int(-1), Ints({0, 2}), Longs({2, 1, 0}), Ints({})}) {
      rows.push_back({op, {x({2, 3, 2}), axes}});
    }
    rows.push_back({op, {x({2, 3, 2}), Ints({1})}, {{"keep_dims", true}}});
  }
  rows.push_back({"Prod", {z({2, 3}), Int(1)}});
  rows.push_back({"BatchMatMulV3", {x({2, 2, 3}), x({3, 2})}, {{"Tout", DType::kFloat64}}});
  rows.push_back({"Prod", {{Tensor::Of<double>({2, 3}, {2, 0, 3, 0, 5, 0}), true}, Int(1)}});
  for (const bool a : {false, true}) {
    for (const bool b : {false, true}) {
      const auto matrix = [](List batch, bool turned, int64_t height, int64_t width) {
        batch.insert(batch.end(), {turned ? width : height, turned ? height : width});
        return Shape(batch);
      };
      const Attrs adjoint = {{"adj_x", a}, {"adj_y", b}};
      const Attrs transpose = {{"transpose_a", a}, {"transpose_b", b}};
      for (Args* v : {&x, &z}) {
        rows.push_back(
            {"MatMul", {(*v)(matrix({}, a, 2, 3)), (*v)(matrix({}, b, 3, 4))}, transpose});
        rows.push_back({"BatchMatMulV2",
                        {(*v)(matrix({2, 1}, a, 2, 3)), (*v)(matrix({3}, b, 3, 1))},
                        adjoint});
      }
      rows.push_back({"SparseTensorDenseMatMul",
                      {Tensor::Of<int64_t>({3, 2}, {0, 0, 0, 1, 1, 1}), z({3}), Longs({2, 2}),
                       z(matrix({}, b, 2, 3))},
                      {{"adjoint_a", a}, {"adjoint_b", b}}});
      rows.push_back({"Cumprod", {z({2, 3}), Int(1)}, {{"exclusive", a}, {"reverse", b}}});
      rows.push_back({"BatchMatMul", {x(matrix({2}, a, 2, 3)), x(matrix({2}, b, 3, 1))}, adjoint});
      rows.push_back({"Cumsum", {x({2, 3}), Int(1)}, {{"exclusive", a}, {"reverse", b}}});
    }
  }
  return rows;
}

Rows ArrayRows() {
  Args x;
  const Attrs masks = {{"shrink_axis_mask", 1}, {"end_mask", 2}};
  const Tensor paddings = Ints({2, 2}, {1, 0, 2, 1});
  const Tensor picks = Ints({2, 2}, {2, 0, 1, 1});
  return {
      {"Reshape", {x({2, 6}), Ints({3, -1})}},
      {"ExpandDims", {x({2, 3}), Int(-1)}},
      {"Squeeze", {x({2, 1, 3})}},
      {"Transpose", {x({2, 3, 4}), Ints({2, 0, 1})}},
      {"ReverseV2", {x({2, 3}), Ints({1})}},
      {"BroadcastTo", {x({3, 1}), Ints({2, 3, 2})}},
      {"Tile", {x({2, 1, 3}), Ints({2, 3, 1})}},
      {"Tile", {x({2}), Longs({3})}},
      {"TileGrad", {x({4, 3}), Ints({2, 3})}},
      {"Fill", {Ints({2, 3}), x({})}},
      {"OneHot", {Ints({2, 0, -1}), Int(3), x({}), x({})}},
      {"Concat", {Int(0), x({2, 3}), x({1, 3})}},
      {"ConcatV2", {x({2, 3}), x({2, 0}), x({2, 1}), Int(-1)}},
      {"Split", {Int(1), x({2, 6})}, {{"num_split", 3}}},
      {"Split", {Int(0), x({2})}, {{"num_split", 1}}},
      {"SplitV", {x({2, 5}), Ints({2, -1}), Int(-1)}, {{"num_split", 2}}},
      {"Pack", {x({2, 3}), x({2, 3})}, {{"axis", -1}}},
      {"Unpack", {x({2, 3})}, {{"num", 3}, {"axis", 1}}},
      {"Slice", {x({3, 4}), Ints({1, 1}), Ints({-1, 2})}},
      {"StridedSlice", {x({3, 5}), Ints({1, 3}), Ints({2, 0}), Ints({1, -2})}, masks},
      {"StridedSliceGrad",
       {Ints({3, 5}), Ints({1, 3}), Ints({2, 0}), Ints({1, -2}), x({2})},
       masks},
      {"Pad", {x({2, 3}), paddings}},
      {"PadV2", {x({2, 3}), paddings, x({})}},
      {"Gather", {x({4, 2}), picks}},
      {"GatherV2", {x({4, 2}), picks, Int(0)}},
      {"GatherV2", {x({2, 3, 2}), picks, Int(-2)}},
      {"GatherV2", {x({2, 3}), Int(1), Int(1)}},
      {"GatherV2", {x({2, 2, 3, 2}), picks, Int(2)}, {{"batch_dims", 1}}},
      {"GatherV2", {x({2, 3}), picks, Int(1)}, {{"batch_dims", -1}}},
      {"DynamicStitch", {picks, Int(2), x({2, 2, 3}), x({3})}, {{"N", 2}}},
      {"UnsortedSegmentSum", {x({2, 2, 3}), picks, Int(4)}},
      {"UnsortedSegmentSum", {x({3, 2}), Ints({1, -3, 1}), Int(2)}},
      {"SparseSegmentSum", {x({4, 2}), Ints({3, 0, 3}), Ints({0, 0, 2})}},
      {"SparseSegmentMean", {x({4, 2}), Ints({3, 0, 3}), Ints({0, 0, 2})}},
      {"SparseSegmentSqrtN", {x({4, 2}), Ints({3, 0, 3}), Ints({0, 0, 2})}},
      {"SparseSegmentSqrtNGrad", {x({3, 2}), Ints({3, 0, 3}), Ints({0, 0, 1}), Int(4)}},
      {"SparseSegmentSumGrad", {x({3, 2}), Ints({3, 0, 3}), Ints({0, 0, 1}), Int(4)}},
      {"SparseSegmentMeanGrad", {x({3, 2}), Ints({3, 0, 3}), Ints({0, 0, 2}), Int(4)}},
  };
}

Rows ImageRows() {
  Args x;
  const Tensor image_sizes = Ints({1, 4, 5, 2});
  const Tensor filter_sizes = Ints({2, 3, 2, 2});
  const Shape image = {1, 4, 5, 2};
  const Shape filter = {2, 3, 2, 2};
  const Attrs padded =
      With(Conv(2, "EXPLICIT"), {{"explicit_paddings", List{0, 0, 1, 0, 2, 1, 0, 0}}});
  Rows rows;
  for (const auto& [op, depth] :
       {std::pair<std::string, int64_t>{"Conv2D", 2}, {"DepthwiseConv2dNative", 4}}) {
    for (const Attrs& attrs :
         {Conv(2, "SAME"), padded, With(Conv(1, "VALID"), {{"dilations", List{1, 2, 2, 1}}})}) {
      rows.push_back({op, {x(image), x(filter)}, attrs});
    }
    rows.push_back(
        {op + "BackpropInput", {image_sizes, x(filter), x({1, 2, 3, depth})}, Conv(2, "SAME")});
    rows.push_back(
        {op + "BackpropFilter", {x(image), filter_sizes, x({1, 2, 3, depth})}, Conv(2, "SAME")});
  }
  const Attrs pool = Pool(3, 2, "SAME");
  const Shape pooled = {1, 2, 3, 2};
  rows.push_back({"AvgPool", {x(image)}, pool});
  rows.push_back({"MaxPool", {x(image)}, pool});
  rows.push_back({"AvgPoolGrad", {image_sizes, x(pooled)}, pool});
  rows.push_back({"MaxPoolGrad", {x(image), x.Fixed(pooled), x(pooled)}, pool});
  rows.push_back({"MaxPoolGradGrad", {x(image), x.Fixed(pooled), x(image)}, pool});
  return rows;
}

Rows BatchNormRows(const std::string& version) {
  Args x = Args().As(DType::kFloat32);
  Rows rows;
  for (const bool training : {false, true}) {
    for (const char* format : {"NHWC", "NCHW"}) {
      const Attrs attrs = {{"is_training", training}, {"data_format", format}, {"epsilon", 0.125}};
      const auto forward = [=](Graph& graph, const std::vector<Output>& in) {
        return graph.Add("FusedBatchNorm" + version, {in.begin(), in.begin() + 5}, attrs).outputs();
      };
      const auto backward = [=](Graph& graph, const std::vector<Output>& in) {
        const std::vector<Output> saved = forward(graph, in);
        const Output mean = training ? saved[3] : in[3];
        const Output variance = training ? saved[4] : in[4];
        std::vector<Output> inputs = {in[5], in[0], in[1], mean, variance};
        if (version == "V3") inputs.push_back(saved[5]);
        const Operation grads = graph.Add("FusedBatchNormGrad" + version, inputs, attrs);
        return std::vector{grads.output(0), grads.output(1), grads.output(2)};
      };
      std::vector<Arg> args = {x({2, 3, 2, 3}), x({3}), x({3}), x({3}), x.Positive({3})};
      if (training) args[3].varies = args[4].varies = false;
      rows.push_back(
          {"FusedBatchNorm" + version, args, {}, [=](Graph& graph, const std::vector<Output>& in) {
             return std::vector{forward(graph, in)[0]};
           }});
      const auto with_statistics = [=](Graph& graph, const std::vector<Output>& in) {
        Attrs blending = attrs;
        blending.emplace("exponential_avg_factor", 0.75);
        const Operation node = graph.Add("FusedBatchNorm" + version, in, blending);
        return std::vector{node.output(0), node.output(1), node.output(2)};
      };
      rows.push_back({"FusedBatchNorm" + version,
                      {x({2, 3, 2, 3}), x({3}), x({3}), x({3}), x.Positive({3})},
                      {},
                      with_statistics});
      args[2].varies = false;
      args.push_back(x({2, 3, 2, 3}));
      rows.push_back({"FusedBatchNormGrad" + version, args, {}, backward});
    }
  }
  return rows;
}

Rows ConditionalRows() {
  const auto branches = [](Graph& graph, const std::vector<Output>& in) {
    const Operation fork = graph.Add("Switch", in);
    return std::vector<Output>{graph.Add(
        "Merge", {graph.Add("Square", {fork.output(0)}), graph.Add("Sin", {fork.output(1)})})};
  };
  // One branch does not depend on the first input.
  const auto one_branch = [](Graph& graph, const std::vector<Output>& in) {
    const Output first = graph.Add("Switch", {in[0], in[2]}).output(0);
    const Output second = graph.Add("Switch", {in[1], in[2]}).output(1);
    return std::vector<Output>{graph.Add("Merge", {graph.Add("Square", {first}), second})};
  };
  Args x;
  Rows rows;
  for (const bool taken : {false, true}) {
    rows.push_back({"Switch", {x({3}), Tensor::Scalar(taken)}, {}, branches});
    rows.push_back({"Merge", {x({3}), x({3}), Tensor::Scalar(taken)}, {}, one_branch});
  }
  return rows;
}

// Each row turns its first argument into a list, works on that, and stacks the result.
Rows ListRows() {
  const Attrs doubles = {{"element_dtype", DType::kFloat64}};
  const auto build = [=](const std::string& op, const Attrs& attrs) {
    return [=](Graph& graph, std::vector<Output> in) {
      const Output any_shape = graph.Constant(Int(-1));
      in[0] = graph.Add("TensorListFromTensor", {in[0], any_shape});
      std::vector<Output> ys = op.empty() ? in : graph.Add(op, in, attrs).outputs();
      // This second use makes the list's gradient a sum.
      if (!op.empty()) ys.push_back(in[0]);
      for (Output& y : ys) {
        if (y.dtype() == DType::kVariant) y = graph.Add("TensorListStack", {y, any_shape}, doubles);
      }
      return ys;
    };
  };
  Args x;
  Rows rows = {
      {"TensorListPushBack", {x({2, 3}), x({3})}},
      {"TensorListPopBack", {x({2, 3}), Int(-1)}, doubles},
      {"TensorListGetItem", {x({3, 2}), Int(1), Int(-1)}, doubles},
      {"TensorListSetItem", {x({3, 2}), Int(1), x({2})}},
      {"TensorListSetItem", {x({2}), Int(3), x({})}, {{"resize_if_index_out_of_bounds", true}}},
      {"TensorListResize", {x({3, 2}), Int(2)}},
      {"TensorListResize", {x({3, 2}), Int(4)}},
  };
  for (Row& row : rows) row.build = build(row.op, row.attrs);
  rows.push_back({"TensorListFromTensor", {x({3})}, {}, build("", {})});
  rows.push_back({"TensorListStack", {x({2, 3, 2})}, {}, build("", {})});
  return rows;
}

Rows OptionalRows() {
  const auto round_trip = [](Graph& graph, const std::vector<Output>& in) {
    const Attrs attrs = {{"output_types", std::vector(in.size(), DType::kFloat64)},
                         {"output_shapes", std::vector(in.size(), Shape::Unknown())}};
    const Output optional = graph.Add("OptionalFromValue", in);
    return std::vector{graph.Add("OptionalGetValue", {optional}, attrs).output(0)};
  };
  Args x;
  return {{"OptionalFromValue", {x({2})}, {}, round_trip},
          {"OptionalGetValue", {x({2}), x({3})}, {}, round_trip}};
}

Rows AllRows() {
  Rows rows;
  for (const Rows& part :
       {ElementwiseRows(), ReductionAndProductRows(), ArrayRows(), ImageRows(), BatchNormRows(""),
        BatchNormRows("V2"), BatchNormRows("V3"), ConditionalRows(), ListRows(), OptionalRows()}) {
    rows.insert(rows.end(), part.begin(), part.end());
  }
  return rows;
}

enum class Known { kEverything, kAllButBatch, kOnlyConstants, kRanks, kNothing };

Shape StaticShape(const Tensor& value, Known known) {
  List dims = value.shape().dims();
  if (known == Known::kNothing || known == Known::kOnlyConstants) return Shape::Unknown();
  if (known == Known::kRanks) std::ranges::fill(dims, Shape::kUnknown);
  if (known == Known::kAllButBatch && !dims.empty()) dims[0] = Shape::kUnknown;
  return dims;
}

// A row's graph, and a loss that weights each element of its outputs at random.
class Model {
 public:
  Model(const Row& row, Known known) {
    std::vector<Output> inputs;
    for (const Arg& arg : row.args) {
      if (!arg.varies && known < Known::kRanks) {
        inputs.push_back(graph_.Constant(arg.value));
        continue;
      }
      inputs.push_back(Placeholder(graph_, arg.value.dtype(), StaticShape(arg.value, known)));
      feeds_.push_back({inputs.back(), arg.value});
      if (arg.varies) varied_.push_back(feeds_.size() - 1);
    }
    ys_ = row.build ? row.build(graph_, inputs) : graph_.Add(row.op, inputs, row.attrs).outputs();
    for (const Tensor& y : session_.Run(feeds_, ys_)) {
      EXPECT_TRUE(Fits(y, ys_[weights_.size()].shape()));
      weights_.push_back(Random(y.dtype(), y.shape(), 1000 + weights_.size()));
    }
  }

  std::vector<Tensor> Derived() {
    std::vector<Output> xs;
    xs.reserve(varied_.size());
    for (const size_t feed : varied_) xs.push_back(feeds_[feed].output);
    std::vector<Output> seeds;
    seeds.reserve(weights_.size());
    for (const Tensor& weight : weights_) seeds.push_back(graph_.Constant(weight));
    return session_.Run(feeds_, graph_.AddGradients(ys_, xs, seeds));
  }

  std::vector<Tensor> Measured(double step) {
    std::vector<Tensor> gradients;
    for (const size_t feed : varied_) {
      const Tensor x = feeds_[feed].value;
      std::vector<double> slopes = ToDoubles(x);
      for (size_t i = 0; i < slopes.size(); ++i) {
        slopes[i] = (LossWithShift(feed, i, step) - LossWithShift(feed, i, -step)) / (2 * step);
      }
      gradients.push_back(FromDoubles(x.dtype(), x.shape(), slopes));
    }
    return gradients;
  }

 private:
  static bool Fits(const Tensor& value, const Shape& shape) {
    const auto agree = [](int64_t size, int64_t said) {
      return said == size || said == Shape::kUnknown;
    };
    return !shape.has_rank() || std::ranges::equal(value.dims(), shape.dims(), agree);
  }

  double LossWithShift(size_t feed, size_t element, double shift) {
    std::vector<Feed> feeds = feeds_;
    Tensor& x = feeds[feed].value;
    std::vector<double> values = ToDoubles(x);
    values[element] += shift;
    x = FromDoubles(x.dtype(), x.shape(), values);
    const std::vector<Tensor> ys = session_.Run(feeds, ys_);
    double loss = 0;
    for (size_t i = 0; i < ys.size(); ++i) {
      const std::vector<double> y = ToDoubles(ys[i]);
      loss = std::inner_product(y.begin(), y.end(), ToDoubles(weights_[i]).begin(), loss);
    }
    return loss;
  }

  Graph graph_{Portable()};
  Session session_{graph_};
  std::vector<Feed> feeds_;
  std::vector<size_t> varied_;
  std::vector<Output> ys_;
  std::vector<Tensor> weights_;
};

class GradientTest : public ::testing::TestWithParam<Row> {};

TEST_P(GradientTest, MatchesCentralDifferences) {
  const bool single = GetParam().args[0].value.dtype() == DType::kFloat32;
  const std::vector<Tensor> measured =
      Model(GetParam(), Known::kEverything).Measured(single ? 1e-2 : 1e-6);
  for (const Known known : {Known::kEverything, Known::kAllButBatch, Known::kOnlyConstants,
                            Known::kRanks, Known::kNothing}) {
    const std::vector<Tensor> derived = Model(GetParam(), known).Derived();
    for (size_t i = 0; i < derived.size(); ++i) {
      EXPECT_TRUE(Near(derived[i], measured[i], single ? 2e-3 : 1e-6))
          << "gradient " << i << ", level of knowledge " << static_cast<int>(known);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, GradientTest, ::testing::ValuesIn(AllRows()), RowName<Row>);

TEST(ProdGradient, HasItsOwnGradientAtZeros) {
  Graph graph(Portable());
  const Output x = graph.Constant(Tensor::Of<double>({2, 3}, {2, 0, 3, 0, 5, 0}));
  const Output product = graph.Add("Prod", {x, graph.Constant(Int(1))});
  const std::vector<Output> second = graph.AddGradients(graph.AddGradients({product}, {x}), {x});
  // The slopes of (a, b, c) add up to ab + bc + ca.
  EXPECT_TRUE(
      Near(Session(graph).Run({}, second)[0], Tensor::Of<double>({2, 3}, {3, 5, 2, 5, 0, 5})));
}

TEST(GradientTable, CoversEveryOpWithAGradient) {
  // These pass no gradient on.
  std::set<std::string> covered = {"AccumulatorNumAccumulated",
                                   "All",
                                   "Any",
                                   "ArgMax",
                                   "ArgMin",
                                   "Assert",
                                   "BroadcastArgs",
                                   "BroadcastGradientArgs",
                                   "Bucketize",
                                   "Ceil",
                                   "ConcatOffset",
                                   "ConditionalAccumulator",
                                   "Const",
                                   "Equal",
                                   "Floor",
                                   "FloorDiv",
                                   "GenerateVocabRemapping",
                                   "Greater",
                                   "GreaterEqual",
                                   "InvertPermutation",
                                   "IsFinite",
                                   "IsInf",
                                   "IsNan",
                                   "IsVariableInitialized",
                                   "Less",
                                   "LessEqual",
                                   "LogicalAnd",
                                   "LogicalNot",
                                   "LogicalOr",
                                   "LoopCond",
                                   "NoOp",
                                   "NotEqual",
                                   "OnesLike",
                                   "Placeholder",
                                   "PreventGradient",
                                   "RandomStandardNormal",
                                   "RandomUniform",
                                   "RandomUniformInt",
                                   "Range",
                                   "Rank",
                                   "ReadFile",
                                   "ResourceAccumulatorNumAccumulated",
                                   "ResourceConditionalAccumulator",
                                   "Restore",
                                   "RestoreSlice",
                                   "RestoreV2",
                                   "Rint",
                                   "Round",
                                   "SdcaFprint",
                                   "Shape",
                                   "ShapeN",
                                   "ShardedFilename",
                                   "ShardedFilespec",
                                   "Size",
                                   "SparseCross",
                                   "SparseCrossHashed",
                                   "SparseCrossV2",
                                   "StopGradient",
                                   "StringJoin",
                                   "StringToHashBucketFast",
                                   "TruncatedNormal",
                                   "VarHandleOp",
                                   "VarIsInitializedOp",
                                   "Variable",
                                   "VariableShape",
                                   "VariableV2",
                                   "ZerosLike"};
  // These need a variable, and are in gradient_graph_test.cc.
  covered.insert({"ReadVariableOp", "RefIdentity", "RefMerge", "RefSwitch", "ResourceGather"});
  // The scripts of the portable kernels check the gradients of their own ops.
  for (const auto& file :
       std::filesystem::directory_iterator(OPDOCK_SOURCE_DIR "/tests/cpu-portable/examples")) {
    std::istringstream words(ReadFile(file));
    for (std::string word; words >> word;) covered.insert(word);
  }
  for (const Row& row : AllRows()) covered.insert(row.op);
  for (const OpInfo& op : Portable().Ops()) {
    if (op.plugin == "std-ops" && op.has_gradient) {
      EXPECT_TRUE(covered.contains(op.signature.name)) << op.signature.name;
    }
  }
}

}  // namespace
}  // namespace opdock::testing
