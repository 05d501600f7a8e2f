// Fourier transforms, and the front end of speech models.
#include "definitions.h"

namespace std_ops {
namespace {

// What the name of a transform says, as in IRFFT2D.
struct TransformName {
  explicit TransformName(std::string_view op)
      : is_inverse(op.starts_with('I')), suffix(op.substr(op.find('T') + 1)) {}

  int axes() const { return suffix.empty() ? 1 : suffix[0] - '0'; }
  // Another transform along as many axes.
  std::string Like(const char* stem) const { return stem + suffix; }

  bool is_inverse;
  std::string suffix;
};

void TransformShape(Inference& node) {
  node.Set(0, WithRankAtLeast(node.shape(0), TransformName(node.op()).axes(), "input"));
}

void RealTransformShape(Inference& node) {
  const TransformName name(node.op());
  const Shape input = WithRankAtLeast(node.shape(0), name.axes(), "input");
  MergeSizes(Length(node.shape(1), "fft_length"), name.axes(), "fft_length's length and the axes");
  Ints sizes = PartialValues(node.input(1)).value_or(Ints(name.axes(), kUnknown));
  for (int64_t& size : sizes) size = std::max(size, kUnknown);
  if (sizes.back() > 0 && !name.is_inverse) sizes.back() = sizes.back() / 2 + 1;
  node.Set(0, Join(Part(input, 0, input.rank() - name.axes()), sizes));
}

// The product of the sizes, in the dtype of `like`.
Value PointCount(Value sizes, Value like) {
  return Cast(Apply("Prod", {Cast(sizes, OD_INT64), Index(sizes, 0)}), like.dtype());
}

// Cuts each axis, or pads it with zeros, to these sizes.
Value CutOrPad(Value x, Value shape) {
  const Value zeros = ZerosLike(shape);
  const Value missing = Apply("Maximum", {shape - ShapeOf(x), zeros});
  return Apply("Slice", {Apply("Pad", {x, Pack({zeros, missing}, 1)}), zeros, shape});
}

// Each transform's adjoint is the other one, scaled.
void TransformGradient(Gradient& g) {
  const TransformName name(g.op());
  const Value rank = RankOf(g.x());
  const Value count = PointCount(Subvector(ShapeOf(g.x()), rank - name.axes(), rank), g.x());
  const Value back = Apply(name.Like(name.is_inverse ? "FFT" : "IFFT").c_str(), {g.dy()});
  g.Set(0, name.is_inverse ? back / count : back * count);
}

// The bins that the transform leaves out get no gradient.
void RealTransformGradient(Gradient& g) {
  const TransformName name(g.op());
  const Value zero = Index(g.x(), 0);
  const Value batch = Subvector(ShapeOf(g.x()), zero, Index(zero, -name.axes()));
  const Value spectrum = CutOrPad(g.dy(), Concat({batch, g.x(1)}, zero));
  const Value signal = Cast(Apply(name.Like("IFFT").c_str(), {spectrum}), g.x().dtype());
  g.Set(0, CutOrPad(signal * PointCount(g.x(1), signal), ShapeOf(g.x())));
}

// A bin counts twice, unless it is its own mirror image.
void InverseRealTransformGradient(Gradient& g) {
  const TransformName name(g.op());
  const Value spectrum = Apply(name.Like("RFFT").c_str(), {g.dy(), g.x(1)}, g.Copy({"Tcomplex"}));
  const Value length = Apply("Gather", {g.x(1), Index(g.x(), name.axes() - 1)});
  const Value bins = Iota(Apply("FloorDiv", {length, Index(length, 2)}) + 1);
  const Value is_mirrored =
      Apply("NotEqual", {Apply("FloorMod", {bins * 2, length}), Index(length, 0)});
  const Value weights = (Cast(is_mirrored, spectrum.dtype()) + 1) / PointCount(g.x(1), spectrum);
  g.Set(0, CutOrPad(spectrum * weights, ShapeOf(g.x())));
}

void DefineTransforms(od::Plugin& plugin, const char* suffix, const char* axes) {
  const auto define = [&](const char* stem, const char* signature, const std::string& summary,
                          void (*shape)(Inference&), void (*gradient)(Gradient&)) {
    plugin.Op(od::Text(stem, suffix, signature, "Tcomplex: type in [complex] = complex64}"),
              {summary.c_str(), shape, gradient});
  };
  define("FFT", "(input: Tcomplex) -> (output: Tcomplex) {",
         od::Text("The discrete Fourier transform along the last ", axes, "."), TransformShape,
         TransformGradient);
  define("IFFT", "(input: Tcomplex) -> (output: Tcomplex) {",
         od::Text("The inverse of FFT", suffix, "."), TransformShape, TransformGradient);
  define(
      "RFFT",
      "(input: Treal, fft_length: int32) -> (output: Tcomplex) "
      "{Treal: type in [float,double] = float; ",
      od::Text("The first half of the FFT", suffix, " of real numbers, cut or padded to a length."),
      RealTransformShape, RealTransformGradient);
  define("IRFFT",
         "(input: Tcomplex, fft_length: int32) -> (output: Treal) "
         "{Treal: type in [float,double] = float; ",
         od::Text("The inverse of RFFT", suffix, "."), RealTransformShape,
         InverseRealTransformGradient);
}

void SpectrogramShape(Inference& node) {
  const Shape audio = WithRank(node.shape(0), 2, "input");
  const int64_t window = node.Int("window_size");
  od::Require(window > 1 && std::in_range<int32_t>(window) && node.Int("stride") > 0,
              "window_size must be a 32-bit number above 1, and stride positive");
  const int64_t samples = audio.dim(0);
  int64_t frames = samples == kUnknown ? kUnknown : 0;
  if (samples >= window) frames = (samples - window) / node.Int("stride") + 1;
  const auto bins = static_cast<int64_t>(std::bit_ceil<uint64_t>(window) / 2 + 1);
  node.Set(0, {audio.dim(1), frames, bins});
}

void MfccShape(Inference& node) {
  node.Set(0, Replace(WithRank(node.shape(0), 3, "spectrogram"), 2,
                      std::max(node.Int("dct_coefficient_count"), kUnknown)));
}

void WavShapes(Inference& node) {
  node.Set(0, {std::max(node.Int("desired_samples"), kUnknown),
               std::max(node.Int("desired_channels"), kUnknown)});
  node.Set(1, Shape::Scalar());
}

}  // namespace

void RegisterSignals(od::Plugin& plugin) {
  DefineTransforms(plugin, "", "axis");
  DefineTransforms(plugin, "2D", "two axes");
  DefineTransforms(plugin, "3D", "three axes");
  plugin.Op(
      "AudioSpectrogram(input: float) -> (spectrogram: float) {window_size: int; stride: int; "
      "magnitude_squared: bool = false}",
      {"The magnitudes of the spectrum under a sliding Hann window.", SpectrogramShape});
  plugin.Op(
      "Mfcc(spectrogram: float, sample_rate: int32) -> (output: float) "
      "{upper_frequency_limit: float = 4000; lower_frequency_limit: float = 20; "
      "filterbank_channel_count: int = 40; dct_coefficient_count: int = 13}",
      {"Mel-frequency cepstral coefficients, from squared magnitudes.", MfccShape});
  plugin.Op(
      "DecodeWav(contents: string) -> (audio: float, sample_rate: int32) "
      "{desired_channels: int = -1; desired_samples: int = -1}",
      {"The samples of a 16-bit WAV file, in [-1, 1), and their rate.", WavShapes, NoGradient});
}

}  // namespace std_ops
