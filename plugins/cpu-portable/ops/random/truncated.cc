// Normal numbers between any two bounds, after Robert, "Simulation of truncated normal variables"
// (1995). TensorFlow's numbers depend on how it shares the work. These are those of two threads.
#include "drivers/random.h"

namespace portable {
namespace {

constexpr int kMostFailures = 1000;
constexpr int64_t kNumbersPerSample = int64_t{2} * kMostFailures;  // that the stream sets aside

// Of one distribution, in the order of the ops' inputs.
struct Parameters {
  double mean;
  double deviation;
  double low;
  double high;
};

// Proposes standard numbers in whichever of three ways wastes the fewest. Each way takes whole
// blocks, and what one distribution leaves of a block is dropped.
template <class T>
class TruncatedNormal {
  using Real = od::Wide<T>;
  static constexpr int kBlock = kPerBlock<T>;

 public:
  explicit TruncatedNormal(Parameters given) {
    od::Require(given.deviation > 0 && given.low < given.high &&
                    (std::isfinite(given.low) || std::isfinite(given.high)),
                "each deviation must be positive, each minval below its maxval, and one of the two "
                "finite");
    // Mirrored if need be, so that only the upper bound is far away.
    if (std::isinf(given.low) || given.high < given.mean) {
      std::swap(given.low, given.high);
      given.deviation = -given.deviation;
    }
    mean_ = static_cast<Real>(given.mean);
    deviation_ = static_cast<Real>(given.deviation);
    low_ = (static_cast<Real>(given.low) - mean_) / deviation_;
    high_ = (static_cast<Real>(given.high) - mean_) / deviation_;
  }

  // Writes `count` numbers, `stride` elements apart.
  void Fill(Philox& words, int64_t count, int64_t stride, T* target) const {
    int64_t filled = 0;
    int failures = 0;
    const auto is_full = [&] { return filled == count; };
    const auto offer = [&](Real z, bool is_accepted) {
      if (is_full()) return;
      failures = is_accepted ? 0 : failures + 1;
      od::Require(failures < kMostFailures,
                  "no number between the bounds was found; they lie too far from the mean");
      if (is_accepted) target[stride * filled++] = static_cast<T>(z * deviation_ + mean_);
    };
    const Real wide_enough = 1.3F;
    const Real root = std::sqrt(low_ * low_ + 4);
    if ((low_ < -wide_enough && high_ >= 0) || (high_ > wide_enough && low_ <= 0)) {
      while (!is_full()) ProposeNormal(words, offer);
    } else if (high_ - low_ < 2 * std::exp((2 + low_ * (low_ - root)) / 4) / (low_ + root)) {
      while (!is_full()) ProposeUniform(words, offer);
    } else {
      while (!is_full()) ProposeExponential(words, (low_ + root) / 2, offer);
    }
  }

 private:
  template <class Offer>
  void ProposeNormal(Philox& words, const Offer& offer) const {
    for (int i = 0; i < kBlock; i += 2) {
      for (const Real z : NormalPair<Real>(words)) offer(z, z >= low_ && z <= high_);
    }
  }

  template <class Offer>
  void ProposeUniform(Philox& words, const Offer& offer) const {
    const Real nearest = std::max<Real>(low_, 0);
    std::array<Real, kBlock> proposals{};
    for (Real& z : proposals) z = Uniform<T>(words) * (high_ - low_) + low_;
    for (const Real z : proposals) {
      offer(z, Uniform<T>(words) <= std::exp((nearest * nearest - z * z) / 2));
    }
  }

  template <class Offer>
  void ProposeExponential(Philox& words, Real rate, const Offer& offer) const {
    for (int i = 0; i < kBlock; i += 2) {
      const Real z = low_ - std::log(Real{Uniform<T>(words)}) / rate;
      offer(z, Uniform<T>(words) <= std::exp(-(z - rate) * (z - rate) / 2) && z < high_);
    }
  }

  Real mean_;
  Real deviation_;
  Real low_;
  Real high_;
};

// The last four inputs, each with an element for every distribution.
class ParameterTable {
 public:
  ParameterTable(od::Call& call, od::Dims dims) {
    for (int i = 0; i < 4; ++i) {
      columns_[i] = BroadcastParameter(call, call.input(call.input_count() - 4 + i), dims);
    }
  }
  Parameters operator[](int64_t i) const {
    return {columns_[0][i], columns_[1][i], columns_[2][i], columns_[3][i]};
  }

 private:
  std::array<const double*, 4> columns_{};
};

// Calls `body(begin, end)` for parts of `count` items that fill `output`. Each part has a stretch
// of the stream to itself, so the parts may not depend on the number of threads.
template <class Body>
void ForEachPart(od::Call& call, od::Tensor output, int64_t count, const Body& body) {
  constexpr int64_t kParts = 8;
  constexpr int64_t kSmallestShared = 8192;
  const int64_t part = output.size() < kSmallestShared ? count : CeilDiv(count, kParts);
  call.ParallelFor(count, part, body);
}

// Each slice along the first axis has a distribution.
struct Parameterized : Stream {
  using Stream::Stream;

  void operator()(od::Call& call, od::Tensor /*shape*/, od::Tensor means, od::Tensor deviations,
                  od::Tensor lows, od::Tensor highs) const {
    const od::MutableTensor output = call.Output(0, RequestedShape<Stream>(call));
    od::Require(output.rank() > 0, "shape may not be empty");
    for (const od::Tensor parameter : {means, deviations, lows, highs}) {
      od::Require(BroadcastsTo(parameter.dims(), output.dims().first(1)),
                  "a parameter must have 1 or ", output.dim(0), " elements, but has shape ",
                  parameter.dims());
    }
    if (output.size() == 0) return;

    // With a single distribution, TensorFlow cuts the output into slices of a size of its own.
    constexpr int64_t kUsualSlice = 100;
    const bool is_single =
        means.size() == 1 && deviations.size() == 1 && lows.rank() == 0 && highs.rank() == 0;
    const int64_t slice = is_single ? kUsualSlice : output.size() / output.dim(0);
    const int64_t slices = CeilDiv(output.size(), slice);
    const ParameterTable table(call, Sizes(is_single ? 1 : slices));
    const int64_t blocks_per_slice = kNumbersPerSample * (slice + 3) / Philox::kWordsPerBlock;
    const PhiloxPosition start = ReserveBlocks(call, slices * blocks_per_slice);
    ForEachPart(call, output, slices, [&](int64_t begin, int64_t end) {
      Philox words(start.Skip(begin * blocks_per_slice));
      Dispatch(output.dtype(), od::kFloats, [&]<class T>() {
        for (int64_t i = begin; i < end; ++i) {
          const int64_t count = std::min(slice, output.size() - i * slice);
          TruncatedNormal<T>(table[is_single ? 0 : i])
              .Fill(words, count, 1, MutableElements<T>(output) + i * slice);
        }
      });
    });
  }
};

// The distributions lie along the last axes.
void StatelessParameterized(od::Call& call, od::Tensor /*shape*/, od::Tensor seed) {
  const od::MutableTensor output = call.Output(0, RequestedShape<Seeded<1>>(call));
  const od::DimVector dims = ParametersShape(call, 2, output.dims());
  const PhiloxPosition start = StreamOfSeed(call, seed);
  if (output.size() == 0) return;
  const ParameterTable table(call, dims);
  const int64_t count = od::Product(dims);
  const int64_t each = output.size() / count;
  // The stream has each distribution's samples together.
  ForEachPart(call, output, output.size(), [&](int64_t begin, int64_t end) {
    Dispatch(output.dtype(), od::kFloats, [&]<class T>() {
      Philox words(start.Skip(begin * kNumbersPerSample / kPerBlock<T>));
      while (begin < end) {
        const int64_t run = std::min(end - begin, each - begin % each);
        T* first = MutableElements<T>(output) + begin % each * count + begin / each;
        TruncatedNormal<T>(table[begin / each]).Fill(words, run, count, first);
        begin += run;
      }
    });
  });
}

}  // namespace

void RegisterRandomTruncated(od::Plugin& plugin) {
  plugin.Kernel<Parameterized>("ParameterizedTruncatedNormal");
  plugin.Kernel<StatelessParameterized>("StatelessParameterizedTruncatedNormal");
}

}  // namespace portable
