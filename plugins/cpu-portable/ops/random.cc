// Random tensors. Equal seeds give TensorFlow's numbers.
#include <cmath>
#include <numbers>

#include "common/random_stream.h"
#include "drivers/rows.h"

namespace portable {
namespace {

using common::Philox;
using common::PhiloxPosition;
using Stream = common::RandomStream;

// A multiple of every type's elements in a block, so that chunks start on one.
constexpr int64_t kChunkElements = 4096;

template <class T>
constexpr int64_t kPerBlock = sizeof(T) == 8 ? 2 : 4;

template <class T>
constexpr int kSignificandBits = 23;
template <>
constexpr int kSignificandBits<od::Half> = 10;
template <>
constexpr int kSignificandBits<od::BFloat16> = 7;

// In [0, 1), from as many bits as T's significand has.
template <class T>
T Uniform(Philox& words) {
  if constexpr (std::is_same_v<T, double>) {
    const uint64_t high = words.Next() & 0xfffffU;
    return static_cast<double>(high << 32U | words.Next()) * 0x1p-52;
  } else {
    constexpr uint32_t kSteps = 1U << kSignificandBits<T>;
    return static_cast<T>(static_cast<float>(words.Next() % kSteps) / kSteps);
  }
}

template <class T>
T Bits(Philox& words) {
  const uint64_t low = words.Next();
  return static_cast<T>(sizeof(T) == 8 ? low | uint64_t{words.Next()} << 32U : low);
}

// The Box-Muller transform.
template <class T>
std::array<T, 2> NormalPair(Philox& words) {
  const T radius = std::sqrt(-2 * std::log(std::max(Uniform<T>(words), static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * Uniform<T>(words));
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

// A distribution fills elements [begin, end) of a run that starts at `start`.
struct UniformDistribution {
  template <class T>
  static void Fill(PhiloxPosition start, int64_t begin, int64_t end, T* values) {
    Philox words(start.Skip(begin / kPerBlock<T>));
    for (int64_t i = begin; i < end; ++i) values[i] = Uniform<T>(words);
  }
};

struct NormalDistribution {
  template <class T>
  static void Fill(PhiloxPosition start, int64_t begin, int64_t end, T* values) {
    Philox words(start.Skip(begin / kPerBlock<T>));
    for (int64_t i = begin; i < end;) {
      for (const auto value : NormalPair<od::Wide<T>>(words)) {
        if (i < end) values[i++] = static_cast<T>(value);
      }
    }
  }
};

// Rejection takes an unknown number of words, so each small group has its own stretch of stream.
struct TruncatedDistribution {
  template <class T>
  static void Fill(PhiloxPosition start, int64_t begin, int64_t end, T* values) {
    for (int64_t i = begin; i < end;) {
      Philox words(start.Skip(i * common::kPhiloxBlocksPerElement / Philox::kWordsPerBlock));
      for (const int64_t last = std::min(end, i + kPerBlock<T>); i < last;) {
        for (const auto value : NormalPair<od::Wide<T>>(words)) {
          if (i < last && std::abs(value) < 2) values[i++] = static_cast<T>(value);
        }
      }
    }
  }
};

// The stream that the two numbers in input `kInput` stand for.
template <int kInput>
struct Seeded {
  static PhiloxPosition Reserve(od::Call& call, int64_t /*elements*/) {
    RequireDims(call.input(kInput), Sizes(2), "seed");
    const auto* seed = ElementsAs<uint64_t>(call, call.input(kInput));
    Philox words({0x02461e293ec8f720, seed[1], seed[0]});
    return {Bits<uint64_t>(words), Bits<uint64_t>(words), 0};
  }
};

constexpr int32_t kPhiloxAlgorithm = 1;
constexpr int32_t kAnyAlgorithm = 3;

// The stream whose key, counter and algorithm are inputs 1 to 3.
struct Keyed {
  static PhiloxPosition Reserve(od::Call& call, int64_t /*elements*/) {
    const od::In<uint64_t> key = call.input(1);
    const od::In<uint64_t> counter = call.input(2);
    const int64_t algorithm = OneIndex(call.input(3), "alg");
    od::Require(algorithm == kPhiloxAlgorithm || algorithm == kAnyAlgorithm,
                "alg must be Philox, which is 1, but is ", algorithm);
    od::Require(key.size() == 1 && counter.size() >= 2,
                "key must have one element, and counter two");
    return {key[0], counter[1], counter[0]};
  }
};

void Algorithm(od::Call& call) {
  call.Output<int32_t>(call.output_count() - 1, {})[0] = kPhiloxAlgorithm;
}

void KeyAndCounter(od::Call& call) {
  const PhiloxPosition start = Seeded<0>::Reserve(call, 0);
  call.Output<uint64_t>(0, Sizes(1))[0] = start.key;
  std::ranges::copy(std::array{start.block, start.stream},
                    call.Output<uint64_t>(1, Sizes(2)).begin());
  if (call.output_count() > 2) Algorithm(call);
}

template <class Distribution, class Source>
struct RandomFloats : Source {
  using Source::Source;

  void operator()(od::Call& call, od::Tensor shape) const {
    shape.RequireRank(1, "shape");
    const od::MutableTensor output = call.Output(0, ShapeArgument(shape, "shape"));
    const PhiloxPosition start = Source::Reserve(call, output.size());
    call.ParallelFor(output.size(), kChunkElements, [&](int64_t begin, int64_t end) {
      Dispatch(output.dtype(), od::kFloats, [&]<class T>() {
        Distribution::Fill(start, begin, end, MutableElements<T>(output));
      });
    });
  }
};

// If `kBounded`, the last two inputs are minval and maxval.
template <class Source, bool kBounded>
struct RandomIntegers : Source {
  using Source::Source;

  void operator()(od::Call& call, od::Tensor shape) const {
    shape.RequireRank(1, "shape");
    const od::MutableTensor output = call.Output(0, ShapeArgument(shape, "shape"));
    Dispatch(output.dtype(), od::Types<int32_t, int64_t, uint32_t, uint64_t>{}, [&]<class T>() {
      using Unsigned = std::make_unsigned_t<T>;
      const T low = kBounded ? od::In<T>(call.input(call.input_count() - 2)).Scalar("minval") : 0;
      const T high = kBounded ? od::In<T>(call.input(call.input_count() - 1)).Scalar("maxval") : 1;
      if (output.size() == 0) return;
      od::Require(low < high, "minval ", low, " must be below maxval ", high);
      const Unsigned range = static_cast<Unsigned>(high) - static_cast<Unsigned>(low);
      const PhiloxPosition start = Source::Reserve(call, output.size());
      call.ParallelFor(output.size(), kChunkElements, [&](int64_t begin, int64_t end) {
        Philox words(start.Skip(begin / kPerBlock<T>));
        for (int64_t i = begin; i < end; ++i) {
          const auto bits = Bits<Unsigned>(words);
          MutableElements<T>(output)[i] = static_cast<T>(kBounded ? low + bits % range : bits);
        }
      });
    });
  }
};

// A logit that is not finite is never drawn.
template <class Source>
struct Multinomial : Source {
  using Source::Source;

  void operator()(od::Call& call, od::Tensor logits, od::Tensor num_samples) const {
    logits.RequireRank(2, "logits");
    const int64_t samples = CountArgument(num_samples, "num_samples");
    const std::span<int64_t> draws = call.Scratch<int64_t>(CheckedMultiply(logits.dim(0), samples));
    const std::span<double> totals = call.Scratch<double>(logits.dim(1));
    const double* row = ElementsAs<double>(call, logits);
    Philox words(Source::Reserve(call, 2 * logits.dim(0) * CeilDiv(samples, 4) * 4));
    for (auto draw = draws.begin(); draw != draws.end(); row += totals.size()) {
      double largest = std::numeric_limits<double>::lowest();
      for (size_t k = 0; k < totals.size(); ++k)
        largest = std::isfinite(row[k]) ? std::max(largest, row[k]) : largest;
      double total = 0;
      for (size_t k = 0; k < totals.size(); ++k)
        totals[k] = total += std::isfinite(row[k]) ? std::exp(row[k] - largest) : 0;
      od::Require(total > 0, "a row has no finite logit");
      for (int64_t i = 0; i < samples; ++i)
        *draw++ = std::ranges::upper_bound(totals, Uniform<double>(words) * total) - totals.begin();
    }
    OutputIndices(call, 0, Sizes(logits.dim(0), samples), draws);
  }
};

struct Shuffle : Stream {
  using Stream::Stream;

  void operator()(od::Call& call, od::Tensor value) const {
    if (value.size() <= 1 || value.dim(0) == 1) return call.Share(0, value);
    const std::span<int64_t> order = Iota(call, value.dim(0));
    Philox words(ReserveBlocks(call, CeilDiv(value.dim(0) - 1, Philox::kWordsPerBlock)));
    for (size_t i = 0; i + 1 < order.size(); ++i)
      std::swap(order[i], order[i + words.Next() % (order.size() - i)]);
    OutputRows(call, 0, value, order);
  }
};

template <class Source>
void RegisterStateless(od::Plugin& plugin, const char* version) {
  const auto name = [&](const char* kind) { return od::Text("Stateless", kind, version); };
  plugin.Kernel<RandomFloats<UniformDistribution, Source>>(name("RandomUniform").c_str());
  plugin.Kernel<RandomFloats<NormalDistribution, Source>>(name("RandomNormal").c_str());
  plugin.Kernel<RandomFloats<TruncatedDistribution, Source>>(name("TruncatedNormal").c_str());
  plugin.Kernel<RandomIntegers<Source, true>>(name("RandomUniformInt").c_str());
  plugin.Kernel<RandomIntegers<Source, false>>(name("RandomUniformFullInt").c_str());
}

}  // namespace

void RegisterRandom(od::Plugin& plugin) {
  plugin.Kernel<RandomFloats<UniformDistribution, Stream>>("RandomUniform");
  plugin.Kernel<RandomFloats<NormalDistribution, Stream>>("RandomStandardNormal");
  plugin.Kernel<RandomFloats<TruncatedDistribution, Stream>>("TruncatedNormal");
  plugin.Kernel<RandomIntegers<Stream, true>>("RandomUniformInt");
  plugin.Kernel<Multinomial<Stream>>("Multinomial");
  plugin.Kernel<Shuffle>("RandomShuffle");
  RegisterStateless<Seeded<1>>(plugin, "");
  RegisterStateless<Keyed>(plugin, "V2");
  plugin.Kernel<Multinomial<Seeded<2>>>("StatelessMultinomial");
  plugin.Kernel<KeyAndCounter>("StatelessRandomGetKeyCounter");
  plugin.Kernel<KeyAndCounter>("StatelessRandomGetKeyCounterAlg");
  plugin.Kernel<Algorithm>("StatelessRandomGetAlg");
}

}  // namespace portable
