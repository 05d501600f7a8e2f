// Random tensors. Equal seeds give TensorFlow's numbers.
#include <cmath>
#include <numbers>
#include <random>

#include "drivers/basics.h"
#include "drivers/philox.h"
#include "families.h"

namespace portable {
namespace {

// How far a run moves the stream for each element, whatever it uses.
constexpr uint64_t kBlocksPerElement = 256;
// A multiple of every type's elements in a block, so that chunks start on one.
constexpr int64_t kChunkElements = 4096;

template <class T>
constexpr int64_t kPerBlock = sizeof(T) == 8 ? 2 : 4;

// In [0, 1), from as many bits as T's significand has.
template <class T>
T Uniform(Philox& words) {
  if constexpr (std::is_same_v<T, double>) {
    const uint64_t high = words.Next() & 0xfffffU;
    return static_cast<double>(high << 32U | words.Next()) * 0x1p-52;
  } else {
    constexpr uint32_t kSteps = 1U << (std::is_same_v<T, float>      ? 23
                                       : std::is_same_v<T, od::Half> ? 10
                                                                     : 7);
    return static_cast<T>(static_cast<float>(words.Next() % kSteps) / kSteps);
  }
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
      Philox words(start.Skip(i * kBlocksPerElement / Philox::kWordsPerBlock));
      for (const int64_t last = std::min(end, i + kPerBlock<T>); i < last;) {
        for (const auto value : NormalPair<od::Wide<T>>(words)) {
          if (i < last && std::abs(value) < 2) values[i++] = static_cast<T>(value);
        }
      }
    }
  }
};

// A node's stream. Its position is kept in the session, and so outlives this kernel.
class Stream {
 public:
  explicit Stream(const od::Node& node)
      : name_(node.name()), seed_(node.Int("seed")), seed2_(node.Int("seed2")) {}

  PhiloxPosition Reserve(od::Call& call, int64_t elements) const {
    const od::Record record = call.Open(kRandomRecordType, "", name_);
    call.Lock(record, od::Access::kWrite);
    const bool is_new = record.FindState<PhiloxPosition>() == nullptr;
    auto& position = record.WriteState<PhiloxPosition>();
    if (is_new) position = Start();
    return std::exchange(position, position.Skip(kBlocksPerElement * elements));
  }

 private:
  PhiloxPosition Start() const {
    if (seed_ != 0 || seed2_ != 0) return {seed_, seed2_, 0};
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    return {any(entropy), any(entropy), 0};
  }

  std::string name_;
  uint64_t seed_;
  uint64_t seed2_;
};

template <class Distribution>
struct RandomFloats : Stream {
  using Stream::Stream;

  void operator()(od::Call& call, od::Tensor shape) const {
    shape.RequireRank(1, "shape");
    const od::MutableTensor output = call.Output(0, ShapeArgument(shape, "shape"));
    const PhiloxPosition start = Reserve(call, output.size());
    call.ParallelFor(output.size(), kChunkElements, [&](int64_t begin, int64_t end) {
      Dispatch(output.dtype(), od::kFloats, [&]<class T>() {
        Distribution::Fill(start, begin, end, MutableElements<T>(output));
      });
    });
  }
};

struct RandomIntegers : Stream {
  using Stream::Stream;

  void operator()(od::Call& call, od::Tensor shape, od::Tensor minval, od::Tensor maxval) const {
    shape.RequireRank(1, "shape");
    minval.RequireRank(0, "minval");
    maxval.RequireRank(0, "maxval");
    const od::MutableTensor output = call.Output(0, ShapeArgument(shape, "shape"));
    if (output.size() == 0) return;
    const int64_t low = minval.Index(0);
    od::Require(low < maxval.Index(0), "minval ", low, " must be below maxval ", maxval.Index(0));
    const uint64_t range = static_cast<uint64_t>(maxval.Index(0)) - static_cast<uint64_t>(low);
    const PhiloxPosition start = Reserve(call, output.size());
    call.ParallelFor(output.size(), kChunkElements, [&](int64_t begin, int64_t end) {
      Dispatch(output.dtype(), od::Types<int32_t, int64_t>{}, [&]<class T>() {
        Philox words(start.Skip(begin / kPerBlock<T>));
        for (int64_t i = begin; i < end; ++i) {
          uint64_t bits = words.Next();
          if (sizeof(T) == 8) bits |= uint64_t{words.Next()} << 32U;
          MutableElements<T>(output)[i] = static_cast<T>(low + bits % range);
        }
      });
    });
  }
};

}  // namespace

void RegisterRandom(od::Plugin& plugin) {
  plugin.Kernel<RandomFloats<UniformDistribution>>("RandomUniform");
  plugin.Kernel<RandomFloats<NormalDistribution>>("RandomStandardNormal");
  plugin.Kernel<RandomFloats<TruncatedDistribution>>("TruncatedNormal");
  plugin.Kernel<RandomIntegers>("RandomUniformInt");
}

}  // namespace portable
