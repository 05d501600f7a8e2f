// Batch normalization, whose statistics are summed in double, and local response normalization.
#include <cmath>

#include "drivers/cancellable.h"
#include "drivers/rows.h"
#include "drivers/wide.h"

namespace portable {
namespace {

// A tensor as [outer, channels, inner].
class Channels {
 public:
  Channels(od::Call& call, od::Tensor x, bool channels_first)
      : call_(call),
        shape_(x.dims(), channels_first ? 1 : x.rank() - 1),
        slabs_(x.size() > 0 ? shape_.outer : 0) {}

  int64_t count() const { return shape_.size; }
  double population() const { return static_cast<double>(shape_.outer * shape_.inner); }

  // Calls `body(element, channel)` for every element.
  template <class Body>
  void ForEach(const Body& body) const {
    call_.ParallelFor(slabs_, Grain(shape_.size * shape_.inner),
                      [&](int64_t begin, int64_t end) { Visit(begin, end, body); });
  }

  // For each channel, the sum of `term(element, channel)`.
  template <class Term>
  const double* Sum(const Term& term) const {
    constexpr int64_t kMaxParts = 64;
    const int64_t grain = std::max(Grain(shape_.size * shape_.inner), CeilDiv(slabs_, kMaxParts));
    const std::span<double> sums =
        call_.Scratch<double>(std::max<int64_t>(1, CeilDiv(slabs_, grain)) * count());
    std::fill(sums.begin(), sums.end(), 0);
    call_.ParallelFor(slabs_, grain, [&](int64_t begin, int64_t end) {
      double* part = sums.data() + begin / grain * count();
      Visit(begin, end, [&](int64_t i, int64_t c) { part[c] += term(i, c); });
    });
    for (size_t i = count(); i < sums.size(); ++i) sums[i % count()] += sums[i];
    return sums.data();
  }

  // For each channel, `value(channel)` as a float.
  template <class Value>
  const float* Tabulate(const Value& value) const {
    float* table = call_.Scratch<float>(count()).data();
    for (int64_t c = 0; c < count(); ++c) table[c] = static_cast<float>(value(c));
    return table;
  }

  const float* Read(od::Tensor vector, std::string_view what) const {
    RequireDims(vector, {&shape_.size, 1}, what);
    return Elements<float>(vector);
  }
  void Output(int index, const float* values) const {
    std::copy_n(values, count(), call_.Output<float>(index, {&shape_.size, 1}).data());
  }

 private:
  template <class Body>
  void Visit(int64_t begin, int64_t end, const Body& body) const {
    const int64_t channels = shape_.size;
    const int64_t inner = shape_.inner;
    for (int64_t slab = begin; slab < end; ++slab) {
      if (inner == 1) {
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) body(slab * channels + c, c);
        continue;
      }
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < inner; ++i) body((slab * channels + c) * inner + i, c);
      }
    }
  }

  od::Call& call_;
  AroundAxis shape_;
  int64_t slabs_;
};

class BatchNormKernel {
 public:
  explicit BatchNormKernel(const od::Node& node)
      : epsilon_(node.Float("epsilon")),
        training_(node.Bool("is_training")),
        channels_first_(node.Str("data_format").starts_with("NC")) {
    if (node.Has("U") && node.Type("U") != OD_FLOAT32) od::Decline("U must be float");
  }

 protected:
  Channels ChannelsOf(od::Call& call, od::Tensor x) const {
    od::Require(x.rank() == 4 || x.rank() == 5, "x must have rank 4 or 5, but has shape ",
                x.dims());
    return {call, x, channels_first_};
  }
  double InverseDeviation(double variance) const { return 1 / std::sqrt(variance + epsilon_); }
  bool training() const { return training_; }

 private:
  float epsilon_;
  bool training_;
  bool channels_first_;
};

class BatchNorm : public BatchNormKernel {
 public:
  explicit BatchNorm(const od::Node& node)
      : BatchNormKernel(node), factor_(node.Float("exponential_avg_factor")) {}

  void operator()(od::Call& call, od::Tensor input, od::Tensor scale_input, od::Tensor offset_input,
                  od::Tensor mean_input, od::Tensor variance_input) const {
    const Channels channels = ChannelsOf(call, input);
    const float* scale = channels.Read(scale_input, "scale");
    const float* offset = channels.Read(offset_input, "offset");
    const bool has_estimates = !training() || factor_ != 1;
    const float* old_mean = has_estimates ? channels.Read(mean_input, "mean") : nullptr;
    const float* old_variance = has_estimates ? channels.Read(variance_input, "variance") : nullptr;
    const auto* x = Widen<float>(call, input);

    const float* mean = old_mean;
    const float* variance = old_variance;
    if (training()) {
      const double n = channels.population();
      const double* sums = channels.Sum([=](int64_t i, int64_t /*c*/) { return x[i]; });
      mean = channels.Tabulate([=](int64_t c) { return sums[c] / n; });
      const double* squares =
          channels.Sum([=](int64_t i, int64_t c) { return (x[i] - mean[c]) * (x[i] - mean[c]); });
      variance = channels.Tabulate([=](int64_t c) { return squares[c] / n; });
      channels.Output(1, Blend(channels, old_mean, mean, 1));
      // The running estimate is unbiased, unlike the variance that normalizes.
      channels.Output(2, Blend(channels, old_variance, variance, n / std::max(n - 1, 1.0)));
    } else {
      channels.Output(1, mean);
      channels.Output(2, variance);
    }
    channels.Output(3, mean);
    channels.Output(4, variance);
    if (call.output_count() > 5) ZeroOutput(call, 5, {});

    const float* gain =
        channels.Tabulate([&](int64_t c) { return scale[c] * InverseDeviation(variance[c]); });
    const WideResult output(call, call.Output(0, input.dims(), od::Reuse(0)));
    auto* y = output.data<float>();
    channels.ForEach([=](int64_t i, int64_t c) { y[i] = (x[i] - mean[c]) * gain[c] + offset[c]; });
    output.Finish();
  }

 private:
  const float* Blend(const Channels& channels, const float* old, const float* fresh,
                     double correction) const {
    return channels.Tabulate([&](int64_t c) {
      return factor_ * fresh[c] * correction + (old != nullptr ? (1 - factor_) * old[c] : 0);
    });
  }

  float factor_;
};

struct BatchNormGrad : BatchNormKernel {
  using BatchNormKernel::BatchNormKernel;

  void operator()(od::Call& call, od::Tensor gradient, od::Tensor input, od::Tensor scale_input,
                  od::Tensor mean_input, od::Tensor variance_input) const {
    const Channels channels = ChannelsOf(call, input);
    RequireDims(gradient, input.dims(), "y_backprop");
    const float* scale = channels.Read(scale_input, "scale");
    const float* mean = channels.Read(mean_input, "reserve_space_1");
    const float* variance = channels.Read(variance_input, "reserve_space_2");
    const auto* x = Widen<float>(call, input);
    const auto* dy = Widen<float>(call, gradient);

    const float* inverse =
        channels.Tabulate([&](int64_t c) { return InverseDeviation(variance[c]); });
    const double* sums = channels.Sum([=](int64_t i, int64_t /*c*/) { return dy[i]; });
    const double* moments =
        channels.Sum([=](int64_t i, int64_t c) { return dy[i] * (x[i] - mean[c]); });
    channels.Output(1, channels.Tabulate([=](int64_t c) {
      return input.size() > 0 ? moments[c] * inverse[c] : 0;
    }));
    channels.Output(2, channels.Tabulate([=](int64_t c) { return sums[c]; }));
    for (const int unused : {3, 4}) call.Output(unused, std::array<int64_t, 1>{0});

    const float* gain = channels.Tabulate([=](int64_t c) { return scale[c] * inverse[c]; });
    const WideResult output(call, call.Output(0, input.dims(), od::Reuse(0, 1)));
    auto* dx = output.data<float>();
    if (training()) {
      // The batch's own mean and variance depend on x too.
      const double n = channels.population();
      const float* shift = channels.Tabulate([=](int64_t c) { return sums[c] / n; });
      const float* slope =
          channels.Tabulate([=](int64_t c) { return moments[c] / n * inverse[c] * inverse[c]; });
      channels.ForEach([=](int64_t i, int64_t c) {
        dx[i] = gain[c] * (dy[i] - shift[c] - (x[i] - mean[c]) * slope[c]);
      });
    } else {
      channels.ForEach([=](int64_t i, int64_t c) { dx[i] = gain[c] * dy[i]; });
    }
    output.Finish();
  }
};

class GlobalNormalization {
 public:
  explicit GlobalNormalization(const od::Node& node)
      : epsilon_(node.Float("variance_epsilon")), scales_(node.Bool("scale_after_normalization")) {}

  void operator()(od::Call& call, od::Tensor t) const {
    t.RequireRank(4, "t");
    const auto vector = [&](int input) {
      RequireDims(call.input(input), t.dims().last(1), "each of m, v, beta and gamma");
      return ElementsAs<double>(call, call.input(input));
    };
    const auto [mean, variance, beta, gamma] =
        std::array{vector(1), vector(2), vector(3), vector(4)};
    const std::span<double> scale = call.Scratch<double>(t.dim(3));
    for (size_t c = 0; c < scale.size(); ++c)
      scale[c] = (scales_ ? gamma[c] : 1) / std::sqrt(variance[c] + epsilon_);
    const od::MutableTensor y = call.Output(0, t.dims(), od::Reuse(0));
    Dispatch(t.dtype(), od::kFloats, [&]<class T>() {
      for (int64_t at = 0; at < t.size();) {
        for (size_t c = 0; c < scale.size(); ++c, ++at)
          MutableElements<T>(y)[at] =
              static_cast<T>((Elements<T>(t)[at] - mean[c]) * scale[c] + beta[c]);
      }
    });
  }

 private:
  double epsilon_;
  bool scales_;
};

class GlobalNormalizationGrad {
 public:
  explicit GlobalNormalizationGrad(const od::Node& node)
      : epsilon_(node.Float("variance_epsilon")), scales_(node.Bool("scale_after_normalization")) {}

  void operator()(od::Call& call, od::Tensor t) const {
    t.RequireRank(4, "t");
    RequireDims(call.input(4), t.dims(), "backprop");
    const od::Dims channels = t.dims().last(1);
    const auto vector = [&](int input) {
      RequireDims(call.input(input), channels, "each of m, v and gamma");
      return ElementsAs<double>(call, call.input(input));
    };
    const auto [mean, variance, gamma] = std::array{vector(1), vector(2), vector(3)};
    const auto output = [&](int index) {
      return ResultAs<double>(call, call.Output(index, channels));
    };
    const std::array results = {output(1), output(2), output(3), output(4)};
    const auto& [d_mean, d_variance, d_beta, d_gamma] = results;
    const std::span<double> scale = call.Scratch<double>(t.dim(3));
    for (size_t c = 0; c < scale.size(); ++c)
      scale[c] = (scales_ ? gamma[c] : 1) / std::sqrt(variance[c] + epsilon_);
    double* sums = ZeroScratch<double>(call, t.dim(3)).data();
    double* moments = ZeroScratch<double>(call, t.dim(3)).data();
    const double* centres = mean;
    const od::MutableTensor dx = call.Output(0, t.dims());
    Dispatch(t.dtype(), od::kFloats, [&]<class T>() {
      const T* dy = Elements<T>(call.input(4));
      for (int64_t at = 0; at < t.size();) {
        for (size_t c = 0; c < scale.size(); ++c, ++at) {
          sums[c] += dy[at];
          moments[c] += dy[at] * (Elements<T>(t)[at] - centres[c]);
          MutableElements<T>(dx)[at] = static_cast<T>(dy[at] * scale[c]);
        }
      }
    });
    for (int64_t c = 0; c < t.dim(3); ++c) {
      d_mean[c] = -scale[c] * sums[c];
      d_variance[c] = -moments[c] * scale[c] / (2 * (variance[c] + epsilon_));
      d_beta[c] = sums[c];
      d_gamma[c] = scales_ ? moments[c] / std::sqrt(variance[c] + epsilon_) : 0;
    }
    for (const ResultAs<double>& result : results) result.Finish();
  }

 private:
  double epsilon_;
  bool scales_;
};

// LRNGrad's inputs are the gradient, and the forward op's input and output.
class LocalResponse {
 public:
  explicit LocalResponse(const od::Node& node)
      : radius_(node.Int("depth_radius")),
        bias_(node.Float("bias")),
        alpha_(node.Float("alpha")),
        beta_(node.Float("beta")) {
    od::Require(radius_ >= 0, "depth_radius must not be negative");
  }

  void operator()(od::Call& call, od::Tensor first) const {
    first.RequireRank(4, "the input");
    const bool is_backward = call.input_count() > 1;
    for (int i = 1; i < call.input_count(); ++i)
      RequireDims(call.input(i), first.dims(), "each input");
    const float* x = ElementsAs<float>(call, call.input(is_backward ? 1 : 0));
    const float* dy = is_backward ? ElementsAs<float>(call, first) : nullptr;
    const ResultAs<float> result(call, call.Output(0, first.dims()));
    if (result.size() == 0) return;
    const int64_t depth = first.dim(3);
    const PerWorker<float> buffers(call, 2 * depth);
    const auto normalize = [&](int64_t begin, int64_t end, int worker) {
      float* norms = buffers.Of(worker);
      float* factors = norms + depth;
      for (int64_t row = begin * depth; row < end * depth; row += depth) {
        const float* in = x + row;
        float* out = result.data() + row;
        SetNorms(in, depth, norms);
        SetFactors(norms, depth, factors);
        const float* scaled = is_backward ? dy + row : in;
#pragma omp simd
        for (int64_t i = 0; i < depth; ++i) out[i] = scaled[i] * factors[i];
        if (!is_backward) continue;
        // Each element also enters the norms of its neighbours.
        for (int64_t i = 0; i < depth; ++i)
          factors[i] = 2 * alpha_ * beta_ * out[i] * in[i] / norms[i];
        ForEachShift(depth, [&](int64_t shift, int64_t low, int64_t high) {
#pragma omp simd
          for (int64_t i = low; i < high; ++i) out[i] -= factors[i + shift] * in[i];
        });
      }
    };
    CancellableFor(call, od::Product(first.dims().first(3)), Grain(depth * kFunctionCost),
                   normalize);
    result.Finish();
  }

 private:
  // Calls `body(shift, low, high)` for each distance in the window. The channels [low, high) have a
  // neighbour at that distance.
  template <class Body>
  void ForEachShift(int64_t depth, const Body& body) const {
    const int64_t radius = std::min(radius_, depth - 1);
    for (int64_t shift = -radius; shift <= radius; ++shift)
      body(shift, std::max<int64_t>(0, -shift), std::min(depth, depth - shift));
  }

  void SetNorms(const float* x, int64_t depth, float* norms) const {
    std::fill_n(norms, depth, 0);
    ForEachShift(depth, [&](int64_t shift, int64_t low, int64_t high) {
#pragma omp simd
      for (int64_t i = low; i < high; ++i) norms[i] += x[i + shift] * x[i + shift];
    });
#pragma omp simd
    for (int64_t i = 0; i < depth; ++i) norms[i] = bias_ + alpha_ * norms[i];
  }

  // Each norm to the power of -beta. The usual powers are roots, which are many times faster.
  void SetFactors(const float* norms, int64_t depth, float* factors) const {
    const auto map = [&](auto function) {
#pragma omp simd
      for (int64_t i = 0; i < depth; ++i) factors[i] = function(norms[i]);
    };
    if (beta_ == 0.5F) return map([](float norm) { return 1 / std::sqrt(norm); });
    if (beta_ != 0.75F) return map([&](float norm) { return std::pow(norm, -beta_); });
    map([](float norm) { return 1 / (std::sqrt(norm) * std::sqrt(std::sqrt(norm))); });
  }

  int64_t radius_;
  float bias_;
  float alpha_;
  float beta_;
};

}  // namespace

void RegisterNormalization(od::Plugin& plugin) {
  const od_constraint types = od::Where<float, od::Half, od::BFloat16>("T");
  for (const char* version : {"", "V2", "V3"}) {
    plugin.Kernel<BatchNorm>(od::Text("FusedBatchNorm", version).c_str(), {types});
    plugin.Kernel<BatchNormGrad>(od::Text("FusedBatchNormGrad", version).c_str(), {types});
  }
  plugin.Kernel<GlobalNormalization>("BatchNormWithGlobalNormalization",
                                     {od::Where("T", od::kFloats)});
  plugin.Kernel<LocalResponse>("LRN");
  plugin.Kernel<LocalResponse>("LRNGrad");
  plugin.Kernel<GlobalNormalizationGrad>("BatchNormWithGlobalNormalizationGrad",
                                         {od::Where("T", od::kFloats)});
}

}  // namespace portable
