// Uniform and normal numbers, draws of classes, and shuffles. Equal seeds give TensorFlow's
// numbers.
#include <cmath>
#include <random>

#include "drivers/random.h"

namespace portable {
namespace {

// A multiple of every type's elements in a block, so that chunks start on one.
constexpr int64_t kChunkElements = 4096;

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

  void operator()(od::Call& call) const {
    const od::MutableTensor output = call.Output(0, RequestedShape<Source>(call));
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

  void operator()(od::Call& call) const {
    const od::MutableTensor output = call.Output(0, RequestedShape<Source>(call));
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

template <class Source>
struct Shuffle : Source {
  using Source::Source;

  void operator()(od::Call& call, od::Tensor value) const {
    if (value.size() <= 1 || value.dim(0) == 1) return call.Share(0, value);
    const std::span<int64_t> order = Iota(call, value.dim(0));
    Philox words(Source::ReserveBlocks(call, CeilDiv(value.dim(0) - 1, Philox::kWordsPerBlock)));
    for (size_t i = 0; i + 1 < order.size(); ++i)
      std::swap(order[i], order[i + words.Next() % (order.size() - i)]);
    OutputRows(call, 0, value, order);
  }
};

// Outputs the state from before.
void ReadAndSkip(od::Call& call) {
  const od::Tensor delta = call.input(2);
  delta.RequireRank(0, "delta");
  const PhiloxPosition before = Generator::Reserve(call, *ElementsAs<int64_t>(call, delta));
  if (call.output_count() == 0) return;
  std::ranges::copy(Generator::StateOf(before), call.Output<int64_t>(0, Sizes(3)).begin());
}

// A stream that the system's entropy picks, for seeding generators.
struct Entropy {
  static PhiloxPosition Reserve(od::Call& /*call*/, int64_t /*elements*/) {
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    return {any(entropy), any(entropy), any(entropy)};
  }
};

void RegisterGenerators(od::Plugin& plugin) {
  plugin.Kernel<RandomFloats<UniformDistribution, Generator>>("StatefulUniform");
  plugin.Kernel<RandomFloats<NormalDistribution, Generator>>("StatefulStandardNormalV2");
  plugin.Kernel<RandomFloats<TruncatedDistribution, Generator>>("StatefulTruncatedNormal");
  plugin.Kernel<RandomIntegers<Generator, true>>("StatefulUniformInt");
  plugin.Kernel<RandomIntegers<Generator, false>>("StatefulUniformFullInt");
  plugin.Kernel<RandomIntegers<Entropy, false>>("NonDeterministicInts");
  plugin.Kernel<ReadAndSkip>("RngReadAndSkip");
  plugin.Kernel<ReadAndSkip>("RngSkip");
}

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

void RegisterRandomBasic(od::Plugin& plugin) {
  plugin.Kernel<RandomFloats<UniformDistribution, Stream>>("RandomUniform");
  plugin.Kernel<RandomFloats<NormalDistribution, Stream>>("RandomStandardNormal");
  plugin.Kernel<RandomFloats<TruncatedDistribution, Stream>>("TruncatedNormal");
  plugin.Kernel<RandomIntegers<Stream, true>>("RandomUniformInt");
  plugin.Kernel<Multinomial<Stream>>("Multinomial");
  plugin.Kernel<Shuffle<Stream>>("RandomShuffle");
  plugin.Kernel<Shuffle<Keyed>>("StatelessShuffle");
  RegisterGenerators(plugin);
  RegisterStateless<Seeded<1>>(plugin, "");
  RegisterStateless<Keyed>(plugin, "V2");
  plugin.Kernel<Multinomial<Seeded<2>>>("StatelessMultinomial");
  plugin.Kernel<KeyAndCounter>("StatelessRandomGetKeyCounter");
  plugin.Kernel<KeyAndCounter>("StatelessRandomGetKeyCounterAlg");
  plugin.Kernel<Algorithm>("StatelessRandomGetAlg");
}

}  // namespace portable
