// Training steps that are not optimizers: word2vec's, and those of SDCA.
#include <farmhash.h>

#include <cmath>

#include "common/random_stream.h"
#include "drivers/text.h"

namespace portable {
namespace {

// Draws a word with a chance proportional to count^0.75, in constant time, by Walker's alias
// method.
class WordSampler {
 public:
  explicit WordSampler(od::Dims counts) : buckets_(counts.size()) {
    double total = 0;
    for (size_t word = 0; word < counts.size(); ++word) {
      od::Require(counts[word] >= 0, "vocab_count[", word, "] is negative");
      buckets_[word] = {std::pow(static_cast<double>(counts[word]), 0.75), word};
      total += buckets_[word].own_share;
    }
    can_draw_ = total > 0;
    if (!can_draw_) return;
    std::vector<size_t> light;
    std::vector<size_t> heavy;
    for (size_t word = 0; word < counts.size(); ++word) {
      buckets_[word].own_share *= static_cast<double>(counts.size()) / total;
      (buckets_[word].own_share < 1 ? light : heavy).push_back(word);
    }
    while (!light.empty() && !heavy.empty()) {
      Bucket& filled = buckets_[light.back()];
      light.pop_back();
      filled.alias = heavy.back();
      buckets_[filled.alias].own_share -= 1 - filled.own_share;
      if (buckets_[filled.alias].own_share < 1) {
        light.push_back(filled.alias);
        heavy.pop_back();
      }
    }
  }

  int64_t size() const { return std::ssize(buckets_); }
  bool can_draw() const { return can_draw_; }

  // Takes two words from the stream.
  int64_t Draw(common::Philox& random) const {
    const size_t word = uint64_t{random.Next()} * buckets_.size() >> 32U;
    return random.Next() * 0x1p-32 < buckets_[word].own_share ? word : buckets_[word].alias;
  }

 private:
  struct Bucket {
    double own_share;
    size_t alias;  // takes the rest
  };

  std::vector<Bucket> buckets_;
  bool can_draw_ = false;
};

float Dot(const float* a, const float* b, int64_t size) {
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < size; ++i) sum += a[i] * b[i];
  return sum;
}

// One logistic step, which pulls `context` towards `word` for a sign of 1 and pushes it away for
// -1. The word's own change is added to `change`.
void Contrast(const float* word, float* context, float* change, int64_t size, float sign,
              float rate) {
  const float step = sign * rate / (1 + std::exp(sign * Dot(word, context, size)));
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) {
    change[i] += step * context[i];
    context[i] += step * word[i];
  }
}

// The op has no seed. Each node draws from a fixed stream of its own, so training repeats.
class NegTrain {
 public:
  explicit NegTrain(const od::Node& node)
      : name_(node.name()),
        sampler_(node.Ints("vocab_count")),
        negatives_(node.Int("num_negative_samples")) {
    // A step cannot be cancelled, since it would leave the weights half changed.
    constexpr int64_t kMostNegatives = 1 << 16;
    od::Require(negatives_ >= 0 && negatives_ <= kMostNegatives,
                "num_negative_samples must be in [0, ", kMostNegatives, "]");
    od::Require(negatives_ == 0 || sampler_.can_draw(), "vocab_count must have a positive entry");
  }

  void operator()(od::Call& call, od::Tensor /*w_in*/, od::Tensor /*w_out*/, od::Tensor examples,
                  od::Tensor labels, od::In<float> lr) const {
    const std::array records = {call.Handle(0), call.Handle(1),
                                call.Open(common::kRandomRecordType, "", name_)};
    call.Lock(records, od::Access::kWrite);
    const od::Tensor w_in = ReadVariable(records[0], OD_FLOAT32);
    w_in.RequireRank(2, "w_in");
    RequireDims(ReadVariable(records[1], OD_FLOAT32), w_in.dims(), "w_out");
    od::Require(w_in.dim(0) == sampler_.size(), "w_in has ", w_in.dim(0),
                " rows, but vocab_count has ", sampler_.size(), " entries");
    examples.RequireRank(1, "examples");
    RequireDims(labels, examples.dims(), "labels");
    const float rate = lr.Scalar("lr");
    const std::span<const int64_t> words =
        IndicesBelow(call, examples, sampler_.size(), "examples");
    const std::span<const int64_t> contexts = IndicesBelow(call, labels, sampler_.size(), "labels");

    const int64_t size = w_in.dim(1);
    float* change = call.Scratch<float>(size).data();
    auto* inputs = MutableElements<float>(records[0].Write());
    auto* outputs = MutableElements<float>(records[1].Write());
    auto& position = records[2].WriteState<common::PhiloxPosition>();
    position.key = std::hash<std::string>()(name_);
    common::Philox random(std::exchange(position, position.Skip(words.size() * negatives_)));
    for (size_t pair = 0; pair < words.size(); ++pair) {
      float* word = inputs + words[pair] * size;
      std::fill_n(change, size, 0);
      Contrast(word, outputs + contexts[pair] * size, change, size, 1, rate);
      for (int64_t i = 0; i < negatives_; ++i) {
        const int64_t noise = sampler_.Draw(random);
        if (noise != contexts[pair]) Contrast(word, outputs + noise * size, change, size, -1, rate);
      }
#pragma omp simd
      for (int64_t i = 0; i < size; ++i) word[i] += change[i];
    }
  }

 private:
  std::string name_;
  WordSampler sampler_;
  int64_t negatives_;
};

class ShrinkL1 {
 public:
  explicit ShrinkL1(const od::Node& node)
      : threshold_(static_cast<double>(node.Float("l1")) / node.Float("l2")) {}

  void operator()(od::Call& call) const {
    const std::span<od::Record> variables = call.Scratch<od::Record>(call.input_count());
    for (int i = 0; i < call.input_count(); ++i) variables[i] = call.Handle(i);
    call.Lock(variables, od::Access::kWrite);
    for (const od::Record variable : variables) ReadVariable(variable, OD_FLOAT32);
    for (const od::Record variable : variables) {
      const od::Out<float> weights = variable.Write();
      call.ParallelFor(weights.size(), kChunkCost, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const double size = std::max(std::abs(weights[i]) - threshold_, 0.0);
          weights[i] = size <= 0 ? 0 : static_cast<float>(std::copysign(size, weights[i]));
        }
      });
    }
  }

 private:
  double threshold_;
};

void SdcaFprint(od::Call& call, Strings input) {
  input.RequireRank(1, "input");
  const od::Out<int64_t> output = call.Output<int64_t>(0, std::array<int64_t, 2>{input.size(), 2});
  call.ParallelFor(input.size(), Grain(2 * kFunctionCost), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto fingerprint = util::Fingerprint128(input[i].view());
      const uint64_t low = util::Uint128Low64(fingerprint);
      // The tables that hold these keep 0 and 1 for their empty and deleted keys.
      output[2 * i] = low < 2 ? low - 2 : low;
      output[2 * i + 1] = util::Uint128High64(fingerprint);
    }
  });
}

}  // namespace

void RegisterTraining(od::Plugin& plugin) {
  plugin.Kernel<NegTrain>("NegTrain");
  plugin.Kernel<ShrinkL1>("SdcaShrinkL1");
  plugin.Kernel<SdcaFprint>("SdcaFprint");
}

}  // namespace portable
