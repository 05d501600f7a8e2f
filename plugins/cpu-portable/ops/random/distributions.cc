// Gamma, Poisson and binomial numbers, all by rejection. That takes an unknown number of words, so
// each sample has a stretch of the stream to itself. Equal seeds give TensorFlow's numbers.
#include <functional>

#include "drivers/cancellable.h"
#include "drivers/random.h"

namespace portable {
namespace {

constexpr int64_t kSampleCost = 64;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// A block gives two numbers of a kind, and TensorFlow takes the second first.
class Draws {
 public:
  Draws(PhiloxPosition start, int64_t sample,
        uint64_t blocks_per_sample = common::kPhiloxBlocksPerElement)
      : words_(start.Skip(blocks_per_sample * sample)) {}

  double NextUniform() {
    if (uniforms_left_ == 0) uniforms_ = {Uniform<double>(words_), Uniform<double>(words_)};
    uniforms_left_ = 1 - uniforms_left_;
    return uniforms_[uniforms_left_];
  }
  double NextNormal() {
    if (normals_left_ == 0) normals_ = NormalPair<double>(words_);
    normals_left_ = 1 - normals_left_;
    return normals_[normals_left_];
  }

 private:
  Philox words_;
  std::array<double, 2> uniforms_{};
  std::array<double, 2> normals_{};
  int uniforms_left_ = 0;
  int normals_left_ = 0;
};

double LogFactorial(double n) {
  int sign = 0;
  return lgamma_r(n + 1, &sign);
}

// Marsaglia and Tsang, "A simple method for generating gamma variables" (2000).
double Gamma(double alpha, Draws draws) {
  if (!(alpha >= 0)) return kNaN;
  if (alpha == 1) return -std::log1p(-draws.NextUniform());
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  const double c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    const double x = draws.NextNormal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.NextUniform();
    const bool is_squeezed = u < 1 - 0.0331 * (x * x) * (x * x);
    if (!is_squeezed && !(std::log(u) < 0.5 * x * x + d * (1 - v + std::log(v)))) continue;
    return alpha < 1 ? d * v * std::pow(draws.NextUniform(), 1 / alpha) : d * v;
  }
}

// Below this mean, counting events one by one beats rejection.
constexpr double kSmallMean = 10;

// Hörmann, "The transformed rejection method for generating Poisson random variables" (1993). The
// names are the paper's. No result passes `largest`.
double Poisson(double rate, double largest, Draws draws) {
  if (std::isnan(rate)) return rate;
  if (rate > largest) return largest;
  if (rate < kSmallMean) {
    const double none = std::exp(-rate);
    double count = 0;
    for (double product = draws.NextUniform(); product > none; ++count) {
      product *= draws.NextUniform();
    }
    return count;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = draws.NextUniform() - 0.5;
    const double v = draws.NextUniform();
    const double us = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / us + b) * u + rate + 0.43);
    if (k > largest) continue;
    if (us >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (us < 0.013 && v > us)) continue;
    const double inverse_alpha = 1.1239 + 1.1328 / (b - 3.4);
    const double log_mass = k * std::log(rate) - rate - LogFactorial(k);
    if (std::log(v * inverse_alpha / (a / (us * us) + b)) <= log_mass) return k;
  }
}

// Counts the successes by adding up the geometric waits between them.
double SmallBinomial(double count, double p, Draws draws) {
  const double log_failure = std::log1p(-p);
  double trials = 0;
  for (int successes = 0;; ++successes) {
    trials += std::ceil(std::log(draws.NextUniform()) / log_failure);
    if (trials > count) return successes;
  }
}

// Hörmann, "The generation of binomial random variates" (1993), for p up to 1/2.
double LargeBinomial(double count, double p, Draws draws) {
  const double deviation = std::sqrt(count * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double mode = std::floor((count + 1) * p);
  while (true) {
    const double u = draws.NextUniform() - 0.5;
    const double v = draws.NextUniform();
    const double us = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / us + b) * u + count * p + 0.5);
    if (us >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    if (k < 0 || k > count) continue;
    const double alpha = (2.83 + 5.1 / b) * deviation;
    const double log_ratio = LogFactorial(mode) - LogFactorial(k) + LogFactorial(count - mode) -
                             LogFactorial(count - k) + (k - mode) * std::log(p / (1 - p));
    if (std::log(v * alpha / (a / (us * us) + b)) <= log_ratio) return k;
  }
}

double Binomial(double count, double p, PhiloxPosition start, int64_t sample) {
  constexpr uint64_t kBlocksOfSmall = 42;
  if (count <= 0 || p <= 0) return 0;
  if (p >= 1 || !std::isfinite(count)) return count;
  if (std::isnan(p)) return p;
  if (p > 0.5) return count - Binomial(count, 1 - p, start, sample);
  if (count * p < kSmallMean) return SmallBinomial(count, p, {start, sample, kBlocksOfSmall});
  return LargeBinomial(count, p, {start, sample});
}

// The output is [samples, parameters], but the stream has each parameter's samples together.
// `draw` gets the place of the parameter, and the number of the sample in the stream.
void FillSamples(od::Call& call, od::MutableTensor output, int64_t parameters,
                 const std::function<double(int64_t, int64_t)>& draw) {
  if (output.size() == 0) return;
  const ResultAs<double> samples(call, output);
  const int64_t each = output.size() / parameters;
  CancellableFor(call, output.size(), Grain(kSampleCost), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      samples[i] = draw(i % parameters, i % parameters * each + i / parameters);
    }
  });
  samples.Finish();
}

// The last input is the parameter. Its shape is appended to that which a stateful op is given, and
// must end that of a stateless op.
template <class Source>
od::MutableTensor SamplesOutput(od::Call& call) {
  const od::DimVector shape = RequestedShape<Source>(call);
  const int last = call.input_count() - 1;
  if (std::is_same_v<Source, Stream>)
    return call.Output(0, JoinDims(shape, call.input(last).dims()));
  ParametersShape(call, last, shape);
  return call.Output(0, shape);
}

template <class Source>
struct RandomGamma : Source {
  using Source::Source;

  void operator()(od::Call& call) const {
    const od::Tensor alpha = call.input(call.input_count() - 1);
    const od::MutableTensor output = SamplesOutput<Source>(call);
    const PhiloxPosition start = Source::Reserve(call, output.size());
    const auto* alphas = ElementsAs<double>(call, alpha);
    FillSamples(call, output, alpha.size(),
                [&](int64_t i, int64_t sample) { return Gamma(alphas[i], {start, sample}); });
  }
};

// The largest double that a tensor of this dtype can hold.
double LargestOf(od_dtype dtype) {
  switch (dtype) {
    case OD_FLOAT16: return 65504;
    case OD_FLOAT32: return std::numeric_limits<float>::max();
    case OD_INT32: return std::numeric_limits<int32_t>::max();
    case OD_INT64: return 0x1p63 - 1024;
    default: return std::numeric_limits<double>::max();
  }
}

template <class Source>
struct RandomPoisson : Source {
  using Source::Source;

  void operator()(od::Call& call) const {
    const od::Tensor rate = call.input(call.input_count() - 1);
    const od::MutableTensor output = SamplesOutput<Source>(call);
    const PhiloxPosition start = Source::Reserve(call, output.size());
    const auto* rates = ElementsAs<double>(call, rate);
    const bool has_infinity = IsAmong(output.dtype(), od::kFloats);
    const double largest = LargestOf(output.dtype());
    FillSamples(call, output, rate.size(), [&](int64_t i, int64_t sample) {
      if (has_infinity && rates[i] > largest) return std::numeric_limits<double>::infinity();
      return Poisson(rates[i], largest, {start, sample});
    });
  }
};

// The last two inputs are the counts and the probabilities.
template <class Source>
void RandomBinomial(od::Call& call) {
  const int first = call.input_count() - 2;
  const od::MutableTensor output = call.Output(0, RequestedShape<Source>(call));
  const od::DimVector dims = ParametersShape(call, first, output.dims());
  if (output.size() == 0) return;
  const int64_t parameters = od::Product(dims);
  // How far TensorFlow moves a generator.
  const PhiloxPosition start = Source::Reserve(call, 50 * (output.size() + 3 * parameters));
  const double* counts = BroadcastParameter(call, call.input(first), dims);
  const double* chances = BroadcastParameter(call, call.input(first + 1), dims);
  FillSamples(call, output, parameters, [&](int64_t i, int64_t sample) {
    return Binomial(counts[i], chances[i], start, sample);
  });
}

}  // namespace

void RegisterRandomDistributions(od::Plugin& plugin) {
  plugin.Kernel<RandomGamma<Stream>>("RandomGamma");
  plugin.Kernel<RandomGamma<Seeded<1>>>("StatelessRandomGammaV2");
  plugin.Kernel<RandomGamma<Keyed>>("StatelessRandomGammaV3");
  plugin.Kernel<RandomPoisson<Stream>>("RandomPoisson");
  plugin.Kernel<RandomPoisson<Stream>>("RandomPoissonV2");
  plugin.Kernel<RandomPoisson<Seeded<1>>>("StatelessRandomPoisson");
  plugin.Kernel<RandomBinomial<Seeded<1>>>("StatelessRandomBinomial");
  plugin.Kernel<RandomBinomial<Generator>>("StatefulRandomBinomial");
}

}  // namespace portable
