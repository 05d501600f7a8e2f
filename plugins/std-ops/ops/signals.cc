// Fourier transforms, and the front end of speech models.
#include "definitions.h"

namespace std_ops {
namespace {

void RealTransformShape(Inference& node) {
  const Shape input = WithRankAtLeast(node.shape(0), 1, "input");
  int64_t size = std::max(KnownValue(node.input(1)).value_or(kUnknown), kUnknown);
  if (size > 0 && node.op() == "RFFT") size = size / 2 + 1;
  node.Set(0, Join(Part(input, 0, input.rank() - 1), {size}));
}

// Each transform's adjoint is the other one, scaled.
void TransformGradient(Gradient& g) {
  const Value size = Cast(Apply("Gather", {ShapeOf(g.x()), RankOf(g.x()) - 1}), g.x().dtype());
  g.Set(0, g.op() == "FFT" ? Apply("IFFT", {g.dy()}) * size : Apply("FFT", {g.dy()}) / size);
}

// How many bins of the whole spectrum each bin of its first half stands for: 1 for the constant
// and the highest frequency, which are their own mirror images, and else 2.
Value BinCounts(Value length, od_dtype dtype) {
  const Value bins = Iota(Apply("FloorDiv", {length, Scalar(length, 2)}) + 1);
  const Value has_mirror =
      Apply("NotEqual", {Apply("FloorMod", {bins * 2, length}), Scalar(bins, 0)});
  return Cast(Cast(has_mirror, OD_INT32) + 1, dtype);
}

// Cuts the last axis of `x` to that of `like`, or pads it with zeros.
Value FitLastAxis(Value x, Value like) {
  const Value shape = ShapeOf(like);
  const Value lacking = Apply("Maximum", {shape - ShapeOf(x), Scalar(shape, 0)});
  const Value none = ZerosLike(shape);
  return Apply("Slice", {Apply("Pad", {x, Pack({none, lacking}, 1)}), none, shape});
}

// The adjoint of each real transform is the other one too, but IRFFT counts mirrored bins twice.
void RealTransformGradient(Gradient& g) {
  const Value length = Reshape(g.x(1), Indices(g.x(), {}));
  const od_dtype complex = g.Type("Tcomplex");
  const Value scale = Cast(length, complex) / BinCounts(length, complex);
  const std::vector<od::Attr> types = g.Copy({"Treal", "Tcomplex"});
  if (g.op() == "RFFT") {
    g.Set(0, FitLastAxis(Apply("IRFFT", {g.dy() * scale, g.x(1)}, types), g.x()));
  } else {
    g.Set(0, FitLastAxis(Apply("RFFT", {g.dy(), g.x(1)}, types) / scale, g.x()));
  }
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
  plugin.Op("FFT(input: Tcomplex) -> (output: Tcomplex) {Tcomplex: type in [complex] = complex64}",
            {"The discrete Fourier transform along the last axis.", SameShape, TransformGradient});
  plugin.Op("IFFT(input: Tcomplex) -> (output: Tcomplex) {Tcomplex: type in [complex] = complex64}",
            {"The inverse of FFT.", SameShape, TransformGradient});
  plugin.Op(
      "RFFT(input: Treal, fft_length: int32) -> (output: Tcomplex) "
      "{Treal: type in [float,double] = float; Tcomplex: type in [complex] = complex64}",
      {"The first half of the FFT of real numbers, cut or padded to a length.", RealTransformShape,
       RealTransformGradient});
  plugin.Op(
      "IRFFT(input: Tcomplex, fft_length: int32) -> (output: Treal) "
      "{Treal: type in [float,double] = float; Tcomplex: type in [complex] = complex64}",
      {"The inverse of RFFT.", RealTransformShape, RealTransformGradient});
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
