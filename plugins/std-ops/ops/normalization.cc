// Batch normalization, and local response normalization.
#include "definitions.h"

namespace std_ops {
namespace {

// The axes of an image batch, as data_format spells them.
struct Layout {
  explicit Layout(const od::Node& node)
      : rank(static_cast<int>(node.Str("data_format").size())),
        channel_axis(static_cast<int>(node.Str("data_format").find('C'))) {}

  // All but the channels' axis.
  Ints OtherAxes() const {
    Ints axes;
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != channel_axis) axes.push_back(axis);
    }
    return axes;
  }
  // Makes a vector with a value for each channel broadcast against the batch.
  Value PerChannel(Value vector) const {
    return Reshape(vector, Indices(vector, Replace(Ints(rank, 1), channel_axis, -1).dims()));
  }

  int rank;
  int channel_axis;
};

// Sets output 0 to `images` and the next `outputs` to one number for each channel, which is also
// what inputs [begin, end) hold.
void SetPerChannel(const Inference& node, const Shape& images, int begin, int end, int outputs) {
  const Layout layout(node);
  const Shape shape = WithRank(images, layout.rank, "x");
  int64_t channels = shape.dim(layout.channel_axis);
  for (int i = begin; i < end; ++i) {
    channels = MergeSizes(channels, Length(node.shape(i), "a value for each channel"),
                          "the numbers of channels");
  }
  node.Set(0, Replace(shape, layout.channel_axis, channels));
  for (int i = 1; i <= outputs; ++i) node.Set(i, {channels});
}

void BatchNormShape(Inference& node) {
  const bool reads_statistics =
      !node.Bool("is_training") || node.Float("exponential_avg_factor") != 1;
  SetPerChannel(node, node.shape(0), 1, reads_statistics ? 5 : 3, 4);
}

void BatchNormGradShape(Inference& node) {
  SetPerChannel(node, Merge(node.shape(0), node.shape(1), "y_backprop and x"), 2, 5, 2);
  node.Set(3, {0});
  node.Set(4, {0});
}

// The gradient by each input, which each output may add to.
class InputGradients {
 public:
  void Add(int input, Value term) {
    std::optional<Value>& sum = sums_[input];
    sum = sum ? *sum + term : term;
  }
  void SetIn(const Gradient& g) const {
    for (int i = 0; i < std::ssize(sums_); ++i) {
      if (const std::optional<Value>& sum = sums_[i]) g.Set(i, *sum);
    }
  }

 private:
  std::array<std::optional<Value>, 5> sums_;
};

void AddFromNormalized(const Gradient& g, InputGradients& sums) {
  const bool training = g.Bool("is_training");
  const Value scale = g.x(1);
  const Value mean = training ? g.y(3) : g.x(3);
  const Value variance = training ? g.y(4) : g.x(4);
  std::vector<Value> inputs = {g.dy(), g.x(0), scale, mean, variance};
  if (g.output_count() > 5) inputs.push_back(g.y(5));
  const std::string_view version = g.op().substr(std::string_view("FusedBatchNorm").size());
  const Value grads = Apply(od::Text("FusedBatchNormGrad", version).c_str(), inputs,
                            g.Copy({"epsilon", "data_format", "is_training"}));
  for (const int i : {0, 1, 2}) sums.Add(i, grads.output(i));
  if (training || !(g.wants(3) || g.wants(4))) return;
  const Value padded = variance + g.Float("epsilon");
  if (g.wants(3)) sums.Add(3, -grads.output(2) * scale * Apply("Rsqrt", {padded}));
  if (g.wants(4)) sums.Add(4, grads.output(1) * scale * -0.5 / padded);
}

// Outputs 1 and 2 blend inputs 3 and 4 with the batch's mean and unbiased variance.
void AddFromStatistics(const Gradient& g, InputGradients& sums) {
  const double batch_share = g.Bool("is_training") ? g.Float("exponential_avg_factor") : 0;
  for (const int output : {1, 2}) {
    if (g.has_dy(output) && batch_share != 1)
      sums.Add(output + 2, g.dy(output) * (1 - batch_share));
  }
  if (batch_share == 0 || !g.wants(0)) return;
  const Layout layout(g);
  const od_dtype wide = g.y(1).dtype();
  const Value count = Cast(SizeOf(g.x(), OD_INT64), wide) / Cast(SizeOf(g.y(1)), wide);
  const Value centered = Cast(g.x(), wide) - layout.PerChannel(g.y(3));
  const Value by_mean = g.dy(1) / count;
  const Value by_variance = g.dy(2) * 2 / Apply("Maximum", {count - 1, Scalar(count, 1)});
  const Value by_x = layout.PerChannel(by_mean) + layout.PerChannel(by_variance) * centered;
  sums.Add(0, Cast(by_x * batch_share, g.Type("T")));
}

// The reserve spaces serve only FusedBatchNormGrad, whose own gradient accounts for them.
void BatchNormGradient(Gradient& g) {
  InputGradients sums;
  if (g.has_dy(0)) AddFromNormalized(g, sums);
  if (g.has_dy(1) || g.has_dy(2)) AddFromStatistics(g, sums);
  sums.SetIn(g);
}

// With r = 1 / sqrt(variance + epsilon), n = (x - mean) r and d = y_backprop, the op computes
//
//   x_backprop = scale r P(d),   scale_backprop = sum(d n),   offset_backprop = sum(d),
//
// where P(v) = v - mean(v) - n mean(v n) in training, and v otherwise. In training the saved mean
// and variance are functions of x, so their share of the gradient goes straight to x.
void BatchNormGradGradient(Gradient& g) {
  const Layout layout(g);
  const bool training = g.Bool("is_training");
  const Ints axes = layout.OtherAxes();
  const auto mean_of = [&](Value v) {
    return Apply("Mean", {v, Indices(v, axes)}, {{"keep_dims", true}});
  };

  const Value d = Cast(g.x(0), OD_FLOAT32);
  const Value x = Cast(g.x(1), OD_FLOAT32);
  const Value scale = layout.PerChannel(g.x(2));
  const Value centered = x - (training ? mean_of(x) : layout.PerChannel(g.x(3)));
  const Value variance = training ? mean_of(Square(centered)) : layout.PerChannel(g.x(4));
  const Value r = Apply("Rsqrt", {variance + g.Float("epsilon")});
  const Value n = centered * r;
  const auto project = [&](Value v) { return training ? v - mean_of(v) - n * mean_of(v * n) : v; };

  const Value a = Cast(g.dy(0), OD_FLOAT32);
  const Value b = layout.PerChannel(g.dy(1));
  const Value gain = scale * r;
  const Value by_scale = a * project(d) * r;
  const od_dtype dtype = g.Type("T");
  if (g.wants(0)) g.Set(0, Cast(gain * project(a) + b * n + layout.PerChannel(g.dy(2)), dtype));
  if (g.wants(2)) g.Set(2, Sum(by_scale, axes));
  if (training) {
    if (!g.wants(1)) return;
    const Value by_n = b * d - gain * (a * mean_of(d * n) + d * mean_of(a * n));
    g.Set(1, Cast(r * project(by_n) - gain * n * mean_of(by_scale), dtype));
    return;
  }
  const Value by_x = b * d * r;
  if (g.wants(1)) g.Set(1, Cast(by_x, dtype));
  if (g.wants(3)) g.Set(3, -Sum(by_x, axes));
  if (g.wants(4)) g.Set(4, Sum((gain * by_scale + by_x * n) * r, axes) * -0.5);
}

void ResponseGradient(Gradient& g) {
  g.Set(0, Apply("LRNGrad", {g.dy(), g.x(), g.y()},
                 g.Copy({"depth_radius", "bias", "alpha", "beta"})));
}

void GlobalNormalizationGradient(Gradient& g) {
  const Value parts =
      Apply("BatchNormWithGlobalNormalizationGrad", {g.x(0), g.x(1), g.x(2), g.x(4), g.dy()},
            g.Copy({"variance_epsilon", "scale_after_normalization"}));
  for (int i = 0; i < g.input_count(); ++i) g.Set(i, parts.output(i));
}

void GlobalNormalizationGradShapes(Inference& node) {
  const Shape t = WithRank(node.shape(0), 4, "t");
  node.Set(0, t);
  for (int i = 1; i < node.output_count(); ++i) node.Set(i, {t.dim(3)});
}

}  // namespace

void RegisterNormalization(od::Plugin& plugin) {
  plugin.Op(
      "FusedBatchNormV3(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, "
      "batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U, "
      "reserve_space_3: U) "
      "{T: type in [half,bfloat16,float]; U: type in [bfloat16,float]; "
      "epsilon: float = 0.0001; exponential_avg_factor: float = 1; "
      "data_format: string in ['NHWC','NCHW','NDHWC','NCDHW'] = 'NHWC'; "
      "is_training: bool = true}",
      {"Normalizes each channel by the batch's statistics or by given ones, then scales and shifts "
       "it.",
       BatchNormShape, BatchNormGradient});
  plugin.Op(
      "FusedBatchNormGradV3(y_backprop: T, x: T, scale: float, reserve_space_1: U, "
      "reserve_space_2: U, reserve_space_3: U) -> (x_backprop: T, scale_backprop: U, "
      "offset_backprop: U, reserve_space_4: U, reserve_space_5: U) "
      "{T: type in [half,bfloat16,float]; U: type in [float]; epsilon: float = 0.0001; "
      "data_format: string in ['NHWC','NCHW','NDHWC','NCDHW'] = 'NHWC'; "
      "is_training: bool = true}",
      {"The gradients of FusedBatchNormV3 by x, scale and offset.", BatchNormGradShape,
       BatchNormGradGradient});
  plugin.Op(
      "FusedBatchNormV2(x: T, scale: U, offset: U, mean: U, variance: U) -> (y: T, "
      "batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U) "
      "{T: type in [half,bfloat16,float]; U: type in [float]; epsilon: float = 0.0001; "
      "exponential_avg_factor: float = 1; data_format: string in ['NHWC','NCHW'] = 'NHWC'; "
      "is_training: bool = true}",
      {"FusedBatchNormV3 without its last output.", BatchNormShape, BatchNormGradient});
  plugin.Op(
      "FusedBatchNormGradV2(y_backprop: T, x: T, scale: float, reserve_space_1: U, "
      "reserve_space_2: U) -> (x_backprop: T, scale_backprop: U, offset_backprop: U, "
      "reserve_space_3: U, reserve_space_4: U) "
      "{T: type in [half,bfloat16,float]; U: type in [float]; epsilon: float = 0.0001; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; is_training: bool = true}",
      {"The gradients of FusedBatchNormV2.", BatchNormGradShape, BatchNormGradGradient});
  plugin.Op(
      "FusedBatchNorm(x: T, scale: T, offset: T, mean: T, variance: T) -> (y: T, "
      "batch_mean: T, batch_variance: T, reserve_space_1: T, reserve_space_2: T) "
      "{T: type in [float]; epsilon: float = 0.0001; exponential_avg_factor: float = 1; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; is_training: bool = true}",
      {"FusedBatchNormV2 for float alone.", BatchNormShape, BatchNormGradient});
  plugin.Op(
      "FusedBatchNormGrad(y_backprop: T, x: T, scale: T, reserve_space_1: T, "
      "reserve_space_2: T) -> (x_backprop: T, scale_backprop: T, offset_backprop: T, "
      "reserve_space_3: T, reserve_space_4: T) "
      "{T: type in [float]; epsilon: float = 0.0001; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; is_training: bool = true}",
      {"The gradients of FusedBatchNorm.", BatchNormGradShape, BatchNormGradGradient});
  plugin.Op(
      "BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T) -> (result: T) "
      "{T: type in [numeric]; variance_epsilon: float; scale_after_normalization: bool}",
      {"Batch normalization by given statistics, as the oldest graphs have it.", SameShape,
       GlobalNormalizationGradient});
  plugin.Op(
      "BatchNormWithGlobalNormalizationGrad(t: T, m: T, v: T, gamma: T, backprop: T) -> (dx: T, "
      "dm: T, dv: T, db: T, dg: T) {T: type in [numeric]; variance_epsilon: float; "
      "scale_after_normalization: bool}",
      {"The gradient of BatchNormWithGlobalNormalization.", GlobalNormalizationGradShapes});

  plugin.Op(
      "LRN(input: T) -> (output: T) {depth_radius: int = 5; bias: float = 1; alpha: float = 1; "
      "beta: float = 0.5; T: type in [half,bfloat16,float] = float}",
      {"Divides each element by a power of the squares in neighbouring channels.", SameShape,
       ResponseGradient});
  plugin.Op(
      "LRNGrad(input_grads: T, input_image: T, output_image: T) -> (output: T) "
      "{depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5; "
      "T: type in [half,bfloat16,float] = float}",
      {"The gradient of LRN.", MergedShape});
}

}  // namespace std_ops
