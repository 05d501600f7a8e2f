// Batch normalization in training, and its gradient, with channels last. Inference is a formula.

#include <cmath>

#include "context.h"

namespace tuned {
namespace {

// A tensor as a matrix with a column for each channel.
class Batch {
 public:
  Batch(const od::Call& call, const Context& context, od::Tensor x)
      : call_(call), routines_(context.batch_norm) {
    od::Require(x.rank() == 4 || x.rank() == 5, "x must have rank 4 or 5, but has shape ",
                x.dims());
    channels_ = x.dims().back();
    rows_ = od::Product(x.dims().first(x.rank() - 1));
    grain_ = std::max<int64_t>(32, kGrainElements / std::max<int64_t>(channels_, 1));
  }

  int64_t channels() const { return channels_; }
  double population() const { return static_cast<double>(rows_); }

  const float* Read(od::In<float> vector, std::string_view what) const {
    od::Require(od::SameDims(vector.dims(), {&channels_, 1}), what, " must have shape [", channels_,
                "], but has shape ", vector.dims());
    return vector.data();
  }
  // For each channel, `value(channel)`, in scratch memory or as an output.
  template <class Value>
  const float* Tabulate(const Value& value) const {
    return Fill(call_.Scratch<float>(channels_).data(), value);
  }
  template <class Value>
  const float* Output(od::Call& call, int index, const Value& value) const {
    return Fill(call.Output<float>(index, {&channels_, 1}).data(), value);
  }

  // Calls `body(first element, rows)` on bands of the rows.
  template <class Body>
  void ForEachBand(const Body& body) const {
    call_.ParallelFor(channels_ > 0 ? rows_ : 0, grain_,
                      [&](int64_t begin, int64_t end) { body(begin * channels_, end - begin); });
  }

  // See BatchNormRoutines::moments. The bands' sums are added in double.
  std::span<const double> Moments(const float* x, const float* center, const float* dy) const {
    const int64_t width = 2 * channels_;
    const std::span<float> parts = call_.Scratch<float>(CeilDiv(rows_, grain_) * width);
    ForEachBand([&](int64_t first, int64_t rows) {
      routines_.moments({x + first, center, dy != nullptr ? dy + first : nullptr, rows, channels_},
                        parts.data() + first / channels_ / grain_ * width);
    });
    const std::span<double> sums = call_.Scratch<double>(width);
    std::ranges::fill(sums, 0);
    for (size_t first = 0; first < parts.size(); first += width) {
      for (int64_t i = 0; i < width; ++i) sums[i] += parts[first + i];
    }
    return sums;
  }

 private:
  template <class Value>
  const float* Fill(float* table, const Value& value) const {
    for (int64_t c = 0; c < channels_; ++c) table[c] = static_cast<float>(value(c));
    return table;
  }

  const od::Call& call_;
  const BatchNormRoutines& routines_;
  int64_t channels_, rows_, grain_;
};

float EpsilonOf(const od::Node& node) {
  if (!node.Bool("is_training") || node.Str("data_format").starts_with("NC"))
    od::Decline("it has loops only for training with channels last");
  return node.Float("epsilon");
}

class BatchNorm {
 public:
  BatchNorm(const od::Node& node, const Context& context)
      : context_(context),
        epsilon_(EpsilonOf(node)),
        factor_(node.Float("exponential_avg_factor")) {}

  void operator()(od::Call& call, od::In<float> x, od::In<float> scale_input,
                  od::In<float> offset_input, od::In<float> old_mean,
                  od::In<float> old_variance) const {
    const Batch batch(call, context_, x);
    const int64_t channels = batch.channels();
    const double n = batch.population();
    const float* scale = batch.Read(scale_input, "scale");
    const float* offset = batch.Read(offset_input, "offset");
    const auto blend = [&](int output, od::In<float> input, std::string_view what,
                           const float* fresh, double correction) {
      const float* old = factor_ != 1 ? batch.Read(input, what) : nullptr;
      batch.Output(call, output, [&](int64_t c) {
        return factor_ * fresh[c] * correction + (old != nullptr ? (1 - factor_) * old[c] : 0);
      });
    };

    const float* zeros = batch.Tabulate([](int64_t /*c*/) { return 0; });
    const std::span<const double> raw = batch.Moments(x.data(), zeros, nullptr);
    const float* mean = batch.Output(call, 3, [&](int64_t c) { return raw[c] / n; });
    const std::span<const double> central = batch.Moments(x.data(), mean, nullptr);
    const float* variance =
        batch.Output(call, 4, [&](int64_t c) { return central[channels + c] / n; });
    blend(1, old_mean, "mean", mean, 1);
    // The running estimate is unbiased, unlike the variance that normalizes.
    blend(2, old_variance, "variance", variance, n / std::max(n - 1, 1.0));
    if (call.output_count() > 5) call.Output<float>(5, {})[0] = 0;

    const Epilogue normalize{.bias = batch.Tabulate([&](int64_t c) { return -mean[c]; }),
                             .scale = batch.Tabulate([&](int64_t c) {
                               return scale[c] / std::sqrt(variance[c] + epsilon_);
                             }),
                             .shift = offset};
    float* y = call.Output<float>(0, x.dims(), od::Reuse(0)).data();
    batch.ForEachBand([&](int64_t first, int64_t rows) {
      context_.elementwise.apply_epilogue({x.data() + first, channels}, normalize,
                                          {y + first, channels}, rows, channels);
    });
  }

 private:
  const Context& context_;
  double epsilon_;
  float factor_;
};

class BatchNormGrad {
 public:
  BatchNormGrad(const od::Node& node, const Context& context)
      : context_(context), epsilon_(EpsilonOf(node)) {}

  void operator()(od::Call& call, od::In<float> dy, od::In<float> x, od::In<float> scale_input,
                  od::In<float> mean_input, od::In<float> variance_input) const {
    const Batch batch(call, context_, x);
    const int64_t channels = batch.channels();
    const double n = batch.population();
    od::Require(od::SameDims(dy.dims(), x.dims()), "y_backprop must have shape ", x.dims(),
                ", but has shape ", dy.dims());
    const float* scale = batch.Read(scale_input, "scale");
    const float* mean = batch.Read(mean_input, "reserve_space_1");
    const float* variance = batch.Read(variance_input, "reserve_space_2");
    const auto inverse = [&](int64_t c) { return 1 / std::sqrt(variance[c] + epsilon_); };

    const std::span<const double> sums = batch.Moments(x.data(), mean, dy.data());
    const std::span<const double> moments = sums.subspan(channels);
    batch.Output(call, 1, [&](int64_t c) { return n > 0 ? moments[c] * inverse(c) : 0; });
    batch.Output(call, 2, [&](int64_t c) { return sums[c]; });
    for (const int unused : {3, 4}) call.Output(unused, std::array<int64_t, 1>{0});

    // The batch's own mean and variance depend on x too.
    const BatchNormSlopes slopes{
        .gain = batch.Tabulate([&](int64_t c) { return scale[c] * inverse(c); }),
        .shift = batch.Tabulate([&](int64_t c) { return sums[c] / n; }),
        .slope =
            batch.Tabulate([&](int64_t c) { return moments[c] / n * inverse(c) * inverse(c); })};
    float* dx = call.Output<float>(0, x.dims(), od::Reuse(0, 1)).data();
    batch.ForEachBand([&](int64_t first, int64_t rows) {
      context_.batch_norm.input_gradient(
          {x.data() + first, mean, dy.data() + first, rows, channels}, slopes, dx + first);
    });
  }

 private:
  const Context& context_;
  double epsilon_;
};

}  // namespace

void RegisterNormalization(od::Plugin& plugin, const Context& context) {
  for (const char* version : {"", "V2", "V3"}) {
    plugin.KernelWith<BatchNorm>(od::Text("FusedBatchNorm", version).c_str(), {kFloat32}, &context);
    plugin.KernelWith<BatchNormGrad>(od::Text("FusedBatchNormGrad", version).c_str(), {kFloat32},
                                     &context);
  }
}

}  // namespace tuned
