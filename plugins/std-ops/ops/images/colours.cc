// Recolouring images.
#include "definitions.h"

namespace std_ops {
namespace {

// These keep the axis of the channels, so that all broadcasts against an image.
Value Channel(Value colours, int64_t index) {
  return GatherLast(colours, Indices(colours, {index}));
}
Value SumChannels(Value colours) { return Sum(colours, {-1}, /*keep_dims=*/true); }
Value PerChannel(Value like, const Ints& values) {
  return Cast(Indices(like, values), like.dtype());
}

Value DivideOrZero(Value x, Value y) { return Apply("DivNoNan", {x, y}); }
Value IsAbove(Value x, double limit) { return Apply("Greater", {x, Scalar(x, limit)}); }

// The largest and the smallest channel of RGB colours. Each `is_` is 1 there, and 0 elsewhere.
struct Extremes {
  explicit Extremes(Value colours)
      : rgb(colours),
        is_high(Mark("ArgMax")),
        is_low(Mark("ArgMin")),
        high(SumChannels(is_high * rgb)),
        range(high - SumChannels(is_low * rgb)) {}

  Value Mark(const char* op) const {
    const Value place = Apply(op, {rgb, Index(rgb, -1)});
    return Apply("OneHot", {place, Index(rgb, 3), Scalar(rgb, 1), Scalar(rgb, 0)});
  }

  // The hue's derivative by each channel. Up to a constant, the hue is the difference of the two
  // channels after the largest, over six times the range.
  Value HueSlopes() const {
    const Value signs =
        GatherLast(is_high, Indices(rgb, {2, 0, 1})) - GatherLast(is_high, Indices(rgb, {1, 2, 0}));
    const Value sixths = DivideOrZero(SumChannels(signs * rgb), range);
    return DivideOrZero(signs - sixths * (is_high - is_low), range * 6);
  }

  Value rgb;
  Value is_high;
  Value is_low;
  Value high;
  Value range;
};

// The channels of the pure colour of a hue, each in [0, 1], and their derivatives by the hue.
struct PureColour {
  explicit PureColour(Value hue) {
    const Value offsets = hue * 6 - PerChannel(hue, {3, 2, 4});
    const Value signs = PerChannel(hue, {1, -1, -1});
    const Value unclipped = signs * Apply("Abs", {offsets}) + PerChannel(hue, {-1, 2, 2});
    levels = Apply("ClipByValue", {unclipped, Scalar(hue, 0), Scalar(hue, 1)});
    slopes = Mask(Apply("Equal", {levels, unclipped}), signs * Apply("Sign", {offsets}) * 6);
  }

  Value levels;
  Value slopes;
};

void ToHsvGradient(Gradient& g) {
  const Extremes colour(g.x());
  const Value lead = colour.is_high * (1 - Channel(g.y(), 1)) - colour.is_low;
  const Value is_lit = Apply("LogicalAnd", {IsAbove(colour.high, 0), IsAbove(colour.range, 0)});
  const Value saturation_slopes = Mask(is_lit, lead / colour.high);
  g.Set(0, Channel(g.dy(), 0) * colour.HueSlopes() + Channel(g.dy(), 1) * saturation_slopes +
               Channel(g.dy(), 2) * colour.is_high);
}

// The result is value * (1 - saturation * (1 - levels)).
void ToRgbGradient(Gradient& g) {
  const PureColour pure(Channel(g.x(), 0));
  const Value saturation = Channel(g.x(), 1);
  const Value value = Channel(g.x(), 2);
  const Value d_hue = value * saturation * SumChannels(g.dy() * pure.slopes);
  const Value d_saturation = value * SumChannels(g.dy() * (pure.levels - 1));
  const Value d_value = SumChannels(g.dy() * (1 - saturation * (1 - pure.levels)));
  g.Set(0, Concat({d_hue, d_saturation, d_value}, Index(value, -1)));
}

// The result is low + range * levels.
void HueGradient(Gradient& g) {
  const Extremes colour(g.x());
  const Value turned = Channel(Apply("RGBToHSV", {g.x()}), 0) + Cast(g.x(1), g.x().dtype());
  const PureColour pure(turned - Apply("Floor", {turned}));
  const Value d_hue = colour.range * SumChannels(g.dy() * pure.slopes);
  const Value d_high = SumChannels(g.dy() * pure.levels);
  const Value d_low = SumChannels(g.dy()) - d_high;
  g.Set(0, d_hue * colour.HueSlopes() + d_high * colour.is_high + d_low * colour.is_low);
  if (g.wants(1)) g.Set(1, Cast(SumAll(d_hue), OD_FLOAT32));
}

// The result is high - stretch * (high - x). The stretch is the scale, until the saturation reaches
// 1: from there on it is high / range.
void SaturationGradient(Gradient& g) {
  const Extremes colour(g.x());
  const Value scale = Cast(g.x(1), g.x().dtype());
  const Value is_lit = Apply("LogicalAnd", {IsAbove(colour.high, 0), IsAbove(scale, 0)});
  const Value is_full = Apply("Greater", {scale * colour.range, colour.high});
  const Value stretch = Mask(is_lit, Select(is_full, colour.high / colour.range, scale));
  const Value d_stretch = Mask(is_lit, SumChannels(g.dy() * (g.x() - colour.high)));
  const Value lead = colour.is_high - stretch * (colour.is_high - colour.is_low);
  const Value stretch_slopes = Mask(is_full, DivideOrZero(lead, colour.range));
  g.Set(0, g.dy() * stretch + SumChannels(g.dy()) * (1 - stretch) * colour.is_high +
               d_stretch * stretch_slopes);
  if (!g.wants(1)) return;
  g.Set(1, Cast(SumAll(Select(is_full, Scalar(scale, 0), d_stretch)), OD_FLOAT32));
}

// The op is linear in the images, and its own transpose.
void ContrastGradient(Gradient& g) {
  g.Set(0, Apply("AdjustContrastv2", {g.dy(), g.x(1)}));
  if (!g.wants(1)) return;
  const Value mean = Apply("Mean", {g.x(), Indices(g.x(), {-3, -2})}, {{"keep_dims", true}});
  g.Set(1, Cast(SumAll(g.dy() * (g.x() - mean)), OD_FLOAT32));
}

}  // namespace

void RegisterImagesColours(od::Plugin& plugin) {
  plugin.Op("RGBToHSV(images: T) -> (output: T) {T: type in [floats] = float}",
            {"Converts colours to hue, saturation and value.", SameShape, ToHsvGradient});
  plugin.Op("HSVToRGB(images: T) -> (output: T) {T: type in [floats] = float}",
            {"Converts hue, saturation and value to colours.", SameShape, ToRgbGradient});
  plugin.Op("AdjustHue(images: T, delta: float) -> (output: T) {T: type in [half,float] = float}",
            {"Turns the hue of each colour.", SameShape, HueGradient});
  plugin.Op(
      "AdjustSaturation(images: T, scale: float) -> (output: T) {T: type in [half,float] = float}",
      {"Scales the saturation of each colour.", SameShape, SaturationGradient});
  plugin.Op(
      "AdjustContrastv2(images: T, contrast_factor: float) -> (output: T) "
      "{T: type in [half,float] = float}",
      {"Scales each element's distance from the mean of its image's channel.", SameShape,
       ContrastGradient});
}

}  // namespace std_ops
