// A graph grows a node at a time. Each op has a function that draws its attributes and its other
// operands to suit a given tensor, and the reference's shape function has the last word.
//
// Weights are scaled so that values stay near 1. Ops that would magnify rounding, such as a root of
// what may be near 0, follow only tensors that are safe for them.

#include "conform/random_graph.h"

#include <cmath>
#include <numeric>

namespace opdock::conform {
namespace {

using Ints = std::vector<int64_t>;
using Role = Case::Role;

class GraphMaker {
 public:
  struct Value {
    Case::Source source;
    Output output;  // in the graph that infers the shapes
    bool is_positive = false;

    const Ints& dims() const { return output.shape().dims(); }
    int64_t rank() const { return std::ssize(dims()); }
  };
  struct Layer {
    std::string op;
    void (GraphMaker::*add)(const std::string& op, const Value& x);
    int64_t rank = 0;  // of `x`, or 0 for any
  };
  static const std::vector<Layer>& Layers();

  GraphMaker(Random& random, const Runtime& reference) : random_(random), graph_(reference) {}

  Case Make(const GraphSpec& spec) {
    test_.fed_shapes = static_cast<Case::FedShapes>(random_.Below(3));
    int64_t left = spec.size - 1;
    if (spec.start) {
      Adopt(*spec.start);
    } else {
      dtype_ = spec.dtype;
      const Layer& wanted = LayerNamed(spec.op.empty() ? DrawOp(spec.favored) : spec.op);
      AddFeed(wanted);
      for (int64_t before = From(0, std::min<int64_t>(left, 3)); before > 0; --before, --left)
        Grow(spec);
      if (!TryLayer(wanted, values_.back())) TryLayer(wanted, AddFeed(wanted));
    }
    for (; left > 0 && !values_.empty(); --left) Grow(spec);
    MarkResults();
    return test_.Pruned();
  }

 private:
  static const Layer& LayerNamed(const std::string& op) {
    return *std::ranges::find(Layers(), op, &Layer::op);
  }

  bool OneIn(int64_t count) { return random_.Below(count) == 0; }
  int64_t From(int64_t low, int64_t high) { return low + random_.Below(high - low + 1); }
  // Now and then past a vector's width, and past two.
  int64_t Channels() { return OneIn(4) ? From(8, 37) : From(1, 6); }
  int64_t AxisOf(const Value& x) { return From(-x.rank(), x.rank() - 1); }

  // As in real models, a product is often followed by a bias or a scale, and then an activation.
  std::string DrawOp(const std::vector<std::string>& favored) {
    const std::string last = test_.nodes.empty() ? "" : test_.nodes.back().op;
    if ((last.find("Conv2") != std::string::npos || last == "MatMul") && OneIn(2)) {
      return random_.Pick<std::string>({"BiasAdd", "BiasAdd", "AddV2", "Mul", "FusedBatchNormV3"});
    }
    if (last == "BiasAdd" && OneIn(2)) return random_.Pick<std::string>({"Relu", "Relu6", "Tanh"});
    return favored.empty() || OneIn(6) ? random_.Pick(Layers()).op : random_.Pick(favored);
  }

  // A node mostly follows the last tensor, and else branches off before it.
  void Grow(const GraphSpec& spec) {
    constexpr int kMostTries = 8;
    for (int i = 0; i < kMostTries; ++i) {
      const int64_t last = std::ssize(values_) - 1;
      int64_t from = last;
      if (last > 0 && OneIn(3)) from = OneIn(3) ? From(0, last) : last - 1;
      if (TryLayer(LayerNamed(DrawOp(spec.favored)), values_[from])) return;
    }
  }

  // `x` is a copy, since `values_` grows.
  bool TryLayer(const Layer& layer, Value x) {  // NOLINT(performance-unnecessary-value-param)
    if (x.rank() == 0 || (layer.rank != 0 && x.rank() != layer.rank)) return false;
    const size_t count = values_.size();
    (this->*layer.add)(layer.op, x);
    return values_.size() > count;
  }

  void MarkResults() {
    std::vector<bool> is_read(test_.nodes.size());
    for (const Case::Node& node : test_.nodes) {
      for (const Case::Source& source : node.sources) {
        if (source.node != Case::kInput) is_read[source.node] = true;
      }
    }
    for (size_t i = 0; i < is_read.size(); ++i) test_.nodes[i].is_result = !is_read[i] || OneIn(3);
  }

  // ---- Tensors

  Value AddInput(const Case::Input& input) {
    test_.inputs.push_back(input);
    const Attrs attrs = {{"dtype", input.value.dtype()}, {"shape", input.value.shape()}};
    const Output output = input.role == Role::kConstant
                              ? graph_.Constant(input.value)
                              : Output(graph_.Add("Placeholder", {}, attrs));
    return {{Case::kInput, static_cast<int>(test_.inputs.size()) - 1}, output};
  }

  Value AddFeed(const Layer& layer) {
    Ints dims(layer.rank != 0 ? layer.rank : random_.Pick<int64_t>({1, 2, 2, 3, 4, 4}));
    for (int64_t& size : dims) size = dims.size() == 4 ? From(3, 9) : Channels();
    if (dims.size() > 2) dims.front() = From(1, 3);
    dims.back() = Channels();
    const bool is_positive = layer.add == &GraphMaker::OfPositive;
    const double most = OneIn(3) ? 8 : 2;  // past the ceiling of Relu6
    Value fed = AddInput({RandomTensor(random_, dtype_, dims, is_positive ? 0.5 : -most, most)});
    fed.is_positive = is_positive;
    return values_.emplace_back(fed);
  }

  Value Weight(const Ints& dims, double low, double high) {
    const auto role = random_.Pick<Role>({Role::kConstant, Role::kConstant, Role::kWeight,
                                          Role::kWeight, Role::kWeight, Role::kFed});
    return AddInput({RandomTensor(random_, dtype_, dims, low, high), role});
  }
  // For a sum of this many products.
  Value Weight(const Ints& dims, int64_t terms) {
    const double most = 2 / std::sqrt(static_cast<double>(terms));
    return Weight(dims, -most, most);
  }
  Value Indices(const Shape& shape, const Ints& values) {
    const std::vector<double> numbers(values.begin(), values.end());
    return AddInput(
        {FromNumbers(OneIn(4) ? DType::kInt64 : DType::kInt32, shape, numbers), Role::kConstant});
  }

  // Adds nothing if the op refuses these, or its result would be empty or large.
  void Add(const std::string& op, const std::vector<Value>& inputs, const Attrs& attrs = {}) {
    constexpr int64_t kMostElements = 4096;
    Case::Node node{op, attrs};
    std::vector<Output> outputs;
    for (const Value& input : inputs) {
      node.sources.push_back(input.source);
      outputs.push_back(input.output);
    }
    Output result;
    try {
      result = graph_.Add(op, outputs, attrs);
    } catch (const Error&) {
      return;
    }
    const Ints& dims = result.shape().dims();
    const int64_t count = std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
    if (!result.shape().is_known() || count == 0 || count > kMostElements) return;
    test_.nodes.push_back(std::move(node));
    values_.push_back(
        {{static_cast<int>(test_.nodes.size()) - 1, 0}, result, op == "Exp" || op == "Sigmoid"});
  }

  // Takes on the case of a recipe. Its later inputs may become weights, and the attributes that the
  // recipe has left to their defaults are drawn.
  void Adopt(const Case& start) {
    Case::Node node = start.nodes.at(0);
    std::vector<Output> inputs;
    for (Case::Input input : start.inputs) {
      if (input.role == Role::kFed && !inputs.empty() && !OneIn(4))
        input.role = OneIn(2) ? Role::kWeight : Role::kConstant;
      inputs.push_back(AddInput(input).output);
    }
    std::vector<Output> sources;
    sources.reserve(node.sources.size());
    for (const Case::Source& source : node.sources) sources.push_back(inputs.at(source.index));
    const Operation plain = graph_.Add(node.op, sources, node.attrs);
    for (const AttrSpec& attr : plain.signature().attrs) {
      if (attr.is_list || node.attrs.contains(attr.name) || OneIn(2)) continue;
      if (attr.kind == AttrKind::kFloat)
        node.attrs.emplace(attr.name,
                           plain.attrs().at(attr.name).floats()[0] * random_.Between(0.5, 1));
      if (!attr.allowed_strings.empty())
        node.attrs.emplace(attr.name, random_.Pick(attr.allowed_strings));
    }
    const Output result = graph_.Add(node.op, sources, node.attrs);
    test_.nodes.push_back(std::move(node));
    if (result.dtype() == dtype_ && result.shape().is_known()) values_.push_back({{0, 0}, result});
  }

  // ---- Layers

  // For the four axes, from the values for the rows and the columns.
  static Ints Spatial(bool channels_first, int64_t rows, int64_t cols) {
    return channels_first ? Ints{1, 1, rows, cols} : Ints{1, rows, cols, 1};
  }

  Attrs WindowAttrs(bool channels_first, bool allows_explicit) {
    Attrs attrs = {{"data_format", channels_first ? "NCHW" : "NHWC"}};
    const int64_t row_stride = OneIn(2) ? 1 : From(1, 3);
    attrs.emplace("strides",
                  Spatial(channels_first, row_stride, OneIn(2) ? row_stride : From(1, 3)));
    if (!allows_explicit || !OneIn(4)) {
      attrs.emplace("padding", OneIn(3) ? "VALID" : "SAME");
      return attrs;
    }
    Ints pads(8);
    for (int i = 0; i < 4; ++i) pads[i + (channels_first ? 4 : 2)] = From(0, 2);
    attrs.insert({{"padding", "EXPLICIT"}, {"explicit_paddings", pads}});
    return attrs;
  }

  void Conv(const std::string& op, const Value& x) {
    const bool channels_first = OneIn(8);
    Attrs attrs = WindowAttrs(channels_first, true);
    if (OneIn(3)) attrs.emplace("dilations", Spatial(channels_first, From(1, 3), From(1, 3)));
    const int64_t channels = x.dims()[channels_first ? 1 : 3];
    const int64_t rows = From(1, 4);
    Ints filter = {rows, OneIn(2) ? rows : From(1, 4), channels, Channels()};
    if (op != "Conv2D") {
      filter[3] = OneIn(2) ? 1 : From(2, 3);
    } else if (channels % 2 == 0 && OneIn(3)) {  // two groups
      filter[2] /= 2;
      filter[3] += filter[3] % 2;
    }
    Add(op, {x, Weight(filter, filter[0] * filter[1] * (op == "Conv2D" ? filter[2] : 1))}, attrs);
  }

  void Pool(const std::string& op, const Value& x) {
    const bool channels_first = OneIn(8);
    Attrs attrs = WindowAttrs(channels_first, op == "MaxPool");
    attrs.emplace("ksize", Spatial(channels_first, From(1, 4), From(1, 4)));
    Add(op, {x}, attrs);
  }

  void MatMul(const std::string& op, const Value& x) {
    if (x.rank() < 2) return;
    const bool is_left = !OneIn(5);
    const bool flips_x = OneIn(3);
    const bool flips_weight = OneIn(3);
    const int64_t depth = x.dims()[x.rank() - (is_left != flips_x ? 1 : 2)];
    Ints dims = OneIn(2) ? Ints() : Ints(x.dims().begin(), x.dims().end() - 2);
    dims.insert(dims.end(), {Channels(), depth});
    if (is_left != flips_weight) std::swap(dims.back(), dims[dims.size() - 2]);
    std::vector operands = {x, Weight(dims, depth)};
    std::vector<std::string> flags = {"transpose_a", "transpose_b"};
    if (op != "MatMul") flags = {"adj_x", "adj_y"};
    if (!is_left) {
      std::ranges::reverse(operands);
      std::ranges::reverse(flags);
    }
    Add(op, operands, {{flags[0], flips_x}, {flags[1], flips_weight}});
  }

  void PerChannel(const std::string& op, const Value& x) {
    if (x.rank() < 2) return;
    const bool channels_first = x.rank() > 2 && OneIn(4);
    const Ints channels = {channels_first ? x.dims()[1] : x.dims().back()};
    Attrs attrs = {{"data_format", channels_first ? "NCHW" : "NHWC"}};
    if (op == "BiasAdd") return Add(op, {x, Weight(channels, 1)}, attrs);
    attrs.insert({{"epsilon", random_.Between(0.001, 0.5)}, {"is_training", OneIn(4)}});
    Add(op,
        {x, Weight(channels, 1), Weight(channels, 1), Weight(channels, 1),
         Weight(channels, 0.5, 2)},
        attrs);
  }

  void Binary(const std::string& op, const Value& x) {
    const bool divides = op == "RealDiv";
    Value other = OneIn(4) ? x : random_.Pick(values_);
    if (!OneIn(3) || other.dims() != x.dims() || (divides && !other.is_positive)) {
      Ints dims(x.dims().begin() + (OneIn(2) ? 0 : From(0, x.rank())), x.dims().end());
      for (int64_t& size : dims) size = size == 1 && OneIn(3) ? 2 : size;
      for (int64_t& size : dims) size = OneIn(3) ? 1 : size;
      other = Weight(dims, divides ? 0.5 : -2, 2);
    }
    Add(op, !divides && OneIn(3) ? std::vector{other, x} : std::vector{x, other});
  }

  void Unary(const std::string& op, const Value& x) {
    Add(op, {x}, op == "LeakyRelu" ? Attrs{{"alpha", random_.Between(-0.5, 1.5)}} : Attrs());
  }

  void OfPositive(const std::string& op, const Value& x) {
    if (x.is_positive) Add(op, {x});
  }

  void Reduce(const std::string& op, const Value& x) {
    Ints axes = {AxisOf(x)};
    if (x.rank() > 1 && OneIn(3)) axes.push_back((axes[0] + x.rank() + 1) % x.rank());
    if (x.rank() == 4 && OneIn(2)) axes = {1, 2};
    const Shape shape = axes.size() == 1 && OneIn(2) ? Shape() : Shape{std::ssize(axes)};
    Add(op, {x, Indices(shape, axes)}, {{"keep_dims", OneIn(2)}});
  }

  void Pad(const std::string& op, const Value& x) {
    Ints margins(2 * x.rank());
    const bool is_spatial = x.rank() == 4 && !OneIn(3);
    for (int64_t i = is_spatial ? 2 : 0; i < (is_spatial ? 6 : 2 * x.rank()); ++i)
      margins[i] = From(0, 2);
    Add(op, {x, Indices({x.rank(), 2}, margins)});
  }

  void Rearrange(const std::string& op, const Value& x) {
    Ints values(x.rank());
    std::iota(values.begin(), values.end(), 0);
    for (int64_t i = 1; i < x.rank(); ++i) std::swap(values[i], values[From(0, i)]);
    if (op == "Reshape") {
      for (int64_t& value : values) value = x.dims()[value];
      values.resize(From(1, x.rank()));
      values[0] = -1;
    }
    Add(op, {x, Indices({std::ssize(values)}, values)});
  }

  void Concat(const std::string& op, const Value& x) {
    const int64_t axis = AxisOf(x);
    Ints dims = x.dims();
    dims[(axis + x.rank()) % x.rank()] = From(1, 3);
    Add(op, {x, OneIn(2) ? random_.Pick(values_) : Weight(dims, 1), Indices({}, {axis})});
  }

  Random& random_;
  Graph graph_;
  DType dtype_ = DType::kFloat32;
  Case test_;
  std::vector<Value> values_;  // that a layer may follow
};

const std::vector<GraphMaker::Layer>& GraphMaker::Layers() {
  static const std::vector<Layer> kLayers = [] {
    std::vector<Layer> layers;
    const auto list = [&](decltype(Layer::add) add, int64_t rank,
                          const std::vector<std::string>& ops) {
      for (const std::string& op : ops) layers.push_back({op, add, rank});
    };
    list(&GraphMaker::Conv, 4, {"Conv2D", "DepthwiseConv2dNative"});
    list(&GraphMaker::Pool, 4, {"AvgPool", "MaxPool"});
    list(&GraphMaker::MatMul, 2, {"MatMul"});
    list(&GraphMaker::MatMul, 3, {"BatchMatMulV2"});
    list(&GraphMaker::PerChannel, 0, {"BiasAdd"});
    list(&GraphMaker::PerChannel, 4, {"FusedBatchNormV3"});
    list(&GraphMaker::Binary, 0,
         {"Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference"});
    list(&GraphMaker::Unary, 0,
         {"Relu", "Relu6", "LeakyRelu", "Elu", "Sigmoid", "Tanh", "Erf", "Exp", "Softplus", "Neg",
          "Abs", "Square", "Softmax", "LogSoftmax"});
    list(&GraphMaker::OfPositive, 0, {"Sqrt", "Rsqrt", "Log"});
    list(&GraphMaker::Reduce, 0, {"Mean", "Sum", "Max"});
    list(&GraphMaker::Pad, 0, {"Pad"});
    list(&GraphMaker::Rearrange, 0, {"Reshape", "Transpose"});
    list(&GraphMaker::Concat, 0, {"ConcatV2"});
    return layers;
  }();
  return kLayers;
}

}  // namespace

std::vector<std::string> LayerOps() {
  std::vector<std::string> ops;
  for (const GraphMaker::Layer& layer : GraphMaker::Layers()) ops.push_back(layer.op);
  return ops;
}

Case RandomGraph(const GraphSpec& spec, Random& random, const Runtime& reference) {
  return GraphMaker(random, reference).Make(spec);
}

Case LongChain(const std::string& op, Random& random) {
  constexpr int kInputs = 70;
  Case test;
  for (int i = 0; i < kInputs; ++i) {
    test.inputs.push_back({RandomTensor(random, DType::kFloat32, {2, 3}, 0.9, 1.1)});
    const Case::Source last = i == 1 ? Case::Source{Case::kInput, 0} : Case::Source{i - 2, 0};
    if (i > 0) test.nodes.push_back({op, {}, {last, {Case::kInput, i}}, i == kInputs - 1});
  }
  return test;
}

}  // namespace opdock::conform
