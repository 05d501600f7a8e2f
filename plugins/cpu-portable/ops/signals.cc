// Fourier transforms, and the front end of speech models.
#include <cmath>
#include <numbers>
#include <numeric>

#include "drivers/fourier.h"
#include "drivers/rows.h"

namespace portable {
namespace {

using std::numbers::pi;

template <class From, class To>
void CopyNumbers(const From* source, int64_t count, To* target) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] = static_cast<To>(source[i]);
}

// How many floats or doubles make up each element of a tensor.
int64_t PartsOf(od::Tensor tensor) { return IsAmong(tensor.dtype(), od::kComplex) ? 2 : 1; }

// Calls `body` with a pointer to those floats or doubles.
template <class Body>
void WithParts(od::Tensor tensor, const Body& body) {
  void* data = tensor.raw()->data;
  if (ElementSize(tensor) / PartsOf(tensor) == sizeof(float))
    return body(static_cast<float*>(data));
  body(static_cast<double*>(data));
}

// Transforms a dense tensor of complex doubles along one axis, in place.
void TransformAxis(od::Call& call, od::Out<std::complex<double>> tensor, int axis, bool inverse) {
  using Complex = std::complex<double>;
  const AroundAxis shape(tensor.dims(), axis);
  const auto line_of = [&](int64_t row) {
    return tensor.data() + row / shape.inner * shape.size * shape.inner + row % shape.inner;
  };
  const auto fill = [&](int64_t row, double* x) {
    const Complex* line = line_of(row);
    for (int64_t i = 0; i < shape.size; ++i)
      reinterpret_cast<Complex*>(x)[i] = line[i * shape.inner];
  };
  const auto take = [&](int64_t row, const double* y) {
    Complex* line = line_of(row);
    for (int64_t i = 0; i < shape.size; ++i) line[i * shape.inner] = {y[2 * i], y[2 * i + 1]};
  };
  TransformRows(call, {shape.size, inverse, false}, shape.outer * shape.inner, fill, take);
}

// Copies row `row` of `source`, as if that were cut or padded to `dims`, over zeros. Of the last
// axis it takes at most `width` elements.
void CopyFittedRow(od::Tensor source, od::Dims dims, int64_t row, int64_t width, double* target) {
  int64_t first = 0;
  int64_t stride = source.dims().back() * PartsOf(source);
  for (int axis = source.rank() - 2; axis >= 0; --axis) {
    const int64_t place = row % dims[axis];
    if (place >= source.dim(axis)) return;
    first += place * stride;
    stride *= source.dim(axis);
    row /= dims[axis];
  }
  const int64_t count = std::min(width, source.dims().back()) * PartsOf(source);
  WithParts(source, [&](const auto* parts) { CopyNumbers(parts + first, count, target); });
}

void TransformLastAxis(od::Call& call, const Fourier& fourier, od::Tensor source,
                       od::MutableTensor target) {
  const int64_t taken = fourier.is_real && fourier.is_inverse ? fourier.size / 2 + 1 : fourier.size;
  const int64_t width = target.dims().back() * PartsOf(target);
  const auto fill = [&](int64_t row, double* x) {
    CopyFittedRow(source, target.dims(), row, taken, x);
  };
  const auto take = [&](int64_t row, const double* y) {
    WithParts(target, [&](auto* parts) { CopyNumbers(y, width, parts + row * width); });
  };
  TransformRows(call, fourier, target.size() / target.dims().back(), fill, take);
}

// Along the last `kAxes` axes, one after another. A real transform has its lengths as input 1, and
// only half of the last axis on its complex side. So that axis goes first on the way there, and
// last on the way back. An input is cut or padded to the lengths that the transform takes.
template <int kAxes, bool kInverse>
void Transform(od::Call& call, od::Tensor input) {
  RequireMinRank(input, kAxes, "input");
  const bool is_real = call.input_count() > 1;
  const int first_axis = input.rank() - kAxes;
  od::DimVector signal(input.dims());
  if (is_real) {
    signal =
        JoinDims(input.dims().first(first_axis), IndexVector(call.input(1), "fft_length", kAxes));
    od::Require(std::ranges::min(signal) >= 0, "fft_length may not be negative");
  }
  const Fourier last{signal.back(), kInverse, is_real};
  od::DimVector halved = signal;
  if (is_real && last.size > 0) halved.back() = last.size / 2 + 1;
  const od::MutableTensor output = call.Output(0, kInverse ? signal : halved);
  if (output.size() == 0) return;
  if (kAxes == 1) return TransformLastAxis(call, last, input, output);

  const od::MutableTensor spectrum = call.Temporary(OD_COMPLEX128, halved);
  auto* parts = MutableElements<double>(spectrum);
  const bool ends_real = is_real && kInverse;
  if (ends_real) {
    ZeroBytes(call, parts, static_cast<int64_t>(spectrum.byte_size()));
    const int64_t bins = halved.back();
    for (int64_t row = 0; row < spectrum.size() / bins; ++row) {
      CopyFittedRow(input, halved, row, bins, parts + 2 * row * bins);
    }
  } else {
    TransformLastAxis(call, last, input, spectrum);
  }
  for (int axis = first_axis; axis < input.rank() - 1; ++axis) {
    TransformAxis(call, spectrum, axis, kInverse);
  }
  if (ends_real) return TransformLastAxis(call, last, spectrum, output);
  WithParts(output, [&](auto* target) { CopyNumbers(parts, 2 * output.size(), target); });
}

template <int kAxes>
void RegisterTransforms(od::Plugin& plugin, const char* suffix) {
  for (const char* op : {"FFT", "RFFT"}) {
    plugin.Kernel<Transform<kAxes, false>>(od::Text(op, suffix).c_str());
    plugin.Kernel<Transform<kAxes, true>>(od::Text("I", op, suffix).c_str());
  }
}

// Under a periodic Hann window, padded to a power of two.
class Spectrogram {
 public:
  explicit Spectrogram(const od::Node& node)
      : window_(node.Int("window_size")),
        stride_(node.Int("stride")),
        squares_(node.Bool("magnitude_squared")) {}

  void operator()(od::Call& call, od::In<float> audio) const {
    audio.RequireRank(2, "input");
    const int64_t channels = audio.dim(1);
    const int64_t frames = audio.dim(0) < window_ ? 0 : (audio.dim(0) - window_) / stride_ + 1;
    const auto size = static_cast<int64_t>(std::bit_ceil<uint64_t>(window_));
    const int64_t bins = size / 2 + 1;
    const od::Out<float> output = call.Output<float>(0, Sizes(channels, frames, bins));
    if (output.size() == 0) return;
    const std::span<double> hann = call.Scratch<double>(window_);
    for (int64_t i = 0; i < window_; ++i)
      hann[i] =
          0.5 - 0.5 * std::cos(2 * pi * static_cast<double>(i) / static_cast<double>(window_));
    const auto fill = [&](int64_t row, double* signal) {
      for (int64_t i = 0; i < window_; ++i)
        signal[i] = hann[i] * audio[(row % frames * stride_ + i) * channels + row / frames];
    };
    const auto take = [&](int64_t row, const double* y) {
      for (int64_t i = 0; i < bins; ++i) {
        const double square = y[2 * i] * y[2 * i] + y[2 * i + 1] * y[2 * i + 1];
        output[row * bins + i] = static_cast<float>(squares_ ? square : std::sqrt(square));
      }
    };
    TransformRows(call, {.size = size, .is_real = true}, channels * frames, fill, take);
  }

 private:
  int64_t window_;
  int64_t stride_;
  bool squares_;
};

// The cosine transform of the logarithms of triangular bands, spaced evenly in mels.
class Mfcc {
 public:
  explicit Mfcc(const od::Node& node)
      : low_(node.Float("lower_frequency_limit")),
        high_(node.Float("upper_frequency_limit")),
        bands_(node.Int("filterbank_channel_count")),
        count_(node.Int("dct_coefficient_count")) {
    od::Require(low_ >= 0 && low_ < high_, "the frequency limits must rise, and not be negative");
    od::Require(count_ > 0 && count_ <= bands_, "dct_coefficient_count must be in [1, ", bands_,
                "]");
  }

  void operator()(od::Call& call, od::In<float> spectrogram, od::In<int32_t> sample_rate) const {
    spectrogram.RequireRank(3, "spectrogram");
    const int64_t bins = spectrogram.dim(2);
    od::Require(bins > 1 && sample_rate.Scalar("sample_rate") >= 2 * high_,
                "the spectrogram does not reach upper_frequency_limit");
    const auto mel = [](double hertz) { return std::log1p(hertz / 700); };
    const auto bands = static_cast<double>(bands_);
    const double bin_hertz = 0.5 * sample_rate[0] / static_cast<double>(bins - 1);
    const auto first = static_cast<int64_t>(1.5 + low_ / bin_hertz);
    const int64_t last = std::min(static_cast<int64_t>(high_ / bin_hertz), bins - 1);
    // Band k peaks at place k + 1, and the limits are at 0 and bands + 1.
    const std::span<double> places = call.Scratch<double>(bins);
    for (int64_t i = first; i <= last; ++i) {
      places[i] = std::clamp((mel(static_cast<double>(i) * bin_hertz) - mel(low_)) /
                                 (mel(high_) - mel(low_)),
                             0.0, 1.0) *
                  (bands + 1);
    }
    const std::span<double> cosines = call.Scratch<double>(CheckedMultiply(count_, bands_));
    for (int64_t i = 0; i < count_; ++i) {
      for (int64_t k = 0; k < bands_; ++k)
        cosines[i * bands_ + k] = std::sqrt(2 / bands) *
                                  std::cos(pi * static_cast<double>(i * (2 * k + 1)) / (2 * bands));
    }
    float* next =
        call.Output<float>(0, Sizes(spectrogram.dim(0), spectrogram.dim(1), count_)).data();
    const std::span<double> sums = call.Scratch<double>(bands_ + 3);
    for (const float* row = spectrogram.begin(); row != spectrogram.end(); row += bins) {
      std::ranges::fill(sums, 0);
      for (int64_t i = first; i <= last; ++i) {
        const auto below = static_cast<int64_t>(places[i]);
        const double above = places[i] - static_cast<double>(below);
        sums[below] += std::sqrt(row[i]) * (1 - above);
        sums[below + 1] += std::sqrt(row[i]) * above;
      }
      for (double& sum : sums) sum = std::log(std::max(sum, 1e-12));
      for (int64_t i = 0; i < count_; ++i)
        *next++ = static_cast<float>(
            std::inner_product(&sums[1], &sums[bands_ + 1], &cosines[i * bands_], 0.0));
    }
  }

 private:
  double low_;
  double high_;
  int64_t bands_;
  int64_t count_;
};

// Missing channels repeat the last one, and missing samples are zeros.
class DecodeWav {
 public:
  explicit DecodeWav(const od::Node& node)
      : channels_(node.Int("desired_channels")), samples_(node.Int("desired_samples")) {}

  void operator()(od::Call& call, od::In<od::String> contents) const {
    const std::string_view file = contents.Scalar("contents");
    od::Require(file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WAVE",
                "the contents are no WAV file");
    const std::string_view format = Chunk(file, "fmt ");
    const std::string_view data = Chunk(file, "data");
    od::Require(format.size() >= 16 && Read<uint16_t>(format, 0) == 1 &&
                    Read<uint16_t>(format, 2) > 0 && Read<uint16_t>(format, 14) == 16,
                "only 16-bit PCM is supported");
    const int64_t channels = Read<uint16_t>(format, 2);
    const int64_t samples = std::ssize(data) / (2 * channels);
    const od::Out<float> audio = ZeroOutput(
        call, 0, Sizes(samples_ < 0 ? samples : samples_, channels_ < 0 ? channels : channels_));
    for (int64_t i = 0; i < std::min(samples, audio.dim(0)); ++i) {
      for (int64_t c = 0; c < audio.dim(1); ++c)
        audio[i * audio.dim(1) + c] =
            Read<int16_t>(data, 2 * (i * channels + std::min(c, channels - 1))) * 0x1p-15F;
    }
    call.Output<int32_t>(1, {})[0] = Read<int32_t>(format, 4);
  }

 private:
  template <class T>
  static T Read(std::string_view bytes, size_t at) {
    T value{};
    std::memcpy(&value, bytes.data() + at, sizeof value);
    return value;
  }
  static std::string_view Chunk(std::string_view file, std::string_view name) {
    for (size_t at = 12; at + 8 <= file.size();) {
      const size_t size = Read<uint32_t>(file, at + 4);
      if (file.substr(at, 4) == name && size <= file.size() - at - 8)
        return file.substr(at + 8, size);
      at += 8 + size + size % 2;
    }
    od::Fail(OD_INVALID_ARGUMENT, "the WAV file has no whole '", name, "' chunk");
  }

  int64_t channels_;
  int64_t samples_;
};

}  // namespace

void RegisterSignals(od::Plugin& plugin) {
  RegisterTransforms<1>(plugin, "");
  RegisterTransforms<2>(plugin, "2D");
  RegisterTransforms<3>(plugin, "3D");
  plugin.Kernel<Spectrogram>("AudioSpectrogram");
  plugin.Kernel<Mfcc>("Mfcc");
  plugin.Kernel<DecodeWav>("DecodeWav");
}

}  // namespace portable
