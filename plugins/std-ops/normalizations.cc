// Batch normalization. As in TensorFlow, the statistics that it outputs pass no gradient on.
#include "expressions.h"
#include "families.h"

namespace std_ops {
namespace {

// The axes of an image batch, as data_format spells them.
struct Layout {
  explicit Layout(const od::Node& node)
      : rank(static_cast<int>(node.Str("data_format").size())),
        channel_axis(static_cast<int>(node.Str("data_format").find('C'))) {}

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

void BatchNormGradient(Gradient& g) {
  if (!g.has_dy(0)) return;
  const bool training = g.Bool("is_training");
  const Value scale = g.x(1);
  const Value mean = training ? g.y(3) : g.x(3);
  const Value variance = training ? g.y(4) : g.x(4);
  std::vector<Value> inputs = {g.dy(), g.x(0), scale, mean, variance};
  if (g.output_count() > 5) inputs.push_back(g.y(5));
  const std::string_view version = g.op().substr(std::string_view("FusedBatchNorm").size());
  const Value grads = Apply(od::Text("FusedBatchNormGrad", version).c_str(), inputs,
                            g.Copy({"epsilon", "data_format", "is_training"}));
  for (const int i : {0, 1, 2}) g.Set(i, grads.output(i));
  if (training || !(g.wants(3) || g.wants(4))) return;
  const Value padded = variance + g.Float("epsilon");
  if (g.wants(3)) g.Set(3, -grads.output(2) * scale * Apply("Rsqrt", {padded}));
  if (g.wants(4)) g.Set(4, grads.output(1) * scale * -0.5 / padded);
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
  Ints axes;
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (axis != layout.channel_axis) axes.push_back(axis);
  }
  const auto mean_of = [&](Value v) {
    return Apply("Mean", {v, Indices(v, axes)}, {{"keep_dims", true}});
  };
  const auto per_channel = [&](Value v) {
    return Reshape(v, Indices(v, Replace(Ints(layout.rank, 1), layout.channel_axis, -1).dims()));
  };

  const Value d = Cast(g.x(0), OD_FLOAT32);
  const Value x = Cast(g.x(1), OD_FLOAT32);
  const Value scale = per_channel(g.x(2));
  const Value centered = x - (training ? mean_of(x) : per_channel(g.x(3)));
  const Value variance = training ? mean_of(Square(centered)) : per_channel(g.x(4));
  const Value r = Apply("Rsqrt", {variance + g.Float("epsilon")});
  const Value n = centered * r;
  const auto project = [&](Value v) { return training ? v - mean_of(v) - n * mean_of(v * n) : v; };

  const Value a = Cast(g.dy(0), OD_FLOAT32);
  const Value b = per_channel(g.dy(1));
  const Value gain = scale * r;
  const Value by_scale = a * project(d) * r;
  const od_dtype dtype = g.Type("T");
  if (g.wants(0)) g.Set(0, Cast(gain * project(a) + b * n + per_channel(g.dy(2)), dtype));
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

}  // namespace

void DefineNormalizations(od::Plugin& plugin) {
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
}

}  // namespace std_ops
