// Samples of classes, for losses that cannot afford all of them. Equal seeds give TensorFlow's.
//
// A distribution over the classes [0, range) has Draw and Probability, which serve between Begin
// and End.
#include <charconv>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "drivers/files.h"
#include "drivers/random.h"
#include "drivers/scratch_memory.h"

namespace portable {
namespace {

struct Classes {
  explicit Classes(const od::Node& node) : range(node.Int("range_max")) {}

  // Gives the number of classes that can be drawn.
  int64_t Begin(od::Call& /*call*/) const { return range; }
  void End(od::In<int64_t> /*true_classes*/) const {}

  int64_t range;
};

struct UniformClasses : Classes {
  using Classes::Classes;
  int64_t Draw(Philox& words) const { return static_cast<int64_t>(Below<uint64_t>(words, range)); }
  double Probability(int64_t /*id*/) const { return 1 / static_cast<double>(range); }
};

// Zipf's law, for classes in the order of their frequency.
struct LogUniformClasses : Classes {
  using Classes::Classes;
  int64_t Draw(Philox& words) const {
    const auto from_one = static_cast<uint64_t>(std::exp(Uniform<double>(words) * log_range));
    return static_cast<int64_t>((from_one - 1) % range);
  }
  double Probability(int64_t id) const {
    return std::log1p(1 / (static_cast<double>(id) + 1)) / log_range;
  }

  double log_range = std::log1p(static_cast<double>(range));
};

// A class weighs 1 more than the number of times that it was true in earlier runs. The record of
// the node's stream, which the sampler has locked, keeps the weights as a Fenwick tree: element i
// is the sum of the `i & -i` weights below class i.
class LearnedClasses {
 public:
  explicit LearnedClasses(const od::Node& node) : range(node.Int("range_max")), name_(node.name()) {
    od::Require(std::in_range<int32_t>(range), "range_max must be below 2^31, but is ", range);
  }

  int64_t Begin(od::Call& call) {
    const od::Record record = call.Open(common::kRandomRecordType, "", name_);
    const std::optional<od::Tensor> kept = record.Find(0);
    if (kept && kept->size() == range + 1) {
      tree_ = od::Out<int64_t>(record.Write()).data();
    } else {
      record.Resize(1);
      tree_ = MutableElements<int64_t>(record.Allocate(0, OD_INT64, Sizes(range + 1)));
      for (int64_t i = 0; i <= range; ++i) tree_[i] = Span(i);
    }
    total_ = WeightBelow(range);
    return range;
  }
  void End(od::In<int64_t> true_classes) {
    for (const int64_t id : true_classes) {
      if (total_++ >= std::numeric_limits<int32_t>::max()) return;  // Draw takes only one word
      for (int64_t i = id + 1; i <= range; i += Span(i)) ++tree_[i];
    }
  }

  int64_t Draw(Philox& words) const {
    int64_t rest = Below(words, static_cast<uint32_t>(total_));
    int64_t id = 0;
    for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(range)); step > 0; step /= 2) {
      if (id + step > range || tree_[id + step] > rest) continue;
      id += step;
      rest -= tree_[id];
    }
    return id;
  }
  double Probability(int64_t id) const {
    return static_cast<double>(WeightBelow(id + 1) - WeightBelow(id)) / static_cast<double>(total_);
  }

  int64_t range;

 private:
  static int64_t Span(int64_t i) { return static_cast<int64_t>(uint64_t(i) & -uint64_t(i)); }
  int64_t WeightBelow(int64_t id) const {
    int64_t sum = 0;
    for (; id > 0; id -= Span(id)) sum += tree_[id];
    return sum;
  }

  std::string name_;
  int64_t* tree_ = nullptr;
  int64_t total_ = 0;
};

// Weights from an attribute, or from the last field of each line of a file. Walker's alias method
// draws in constant time: a slot, and then its own class or the one that fills it up.
class FixedClasses {
 public:
  explicit FixedClasses(const od::Node& node)
      : range(node.Int("range_max")),
        file_(node.Str("vocab_file")),
        unigrams_(node.Floats("unigrams").begin(), node.Floats("unigrams").end()),
        distortion_(node.Float("distortion")),
        reserved_(node.Int("num_reserved_ids")),
        shards_(node.Int("num_shards")),
        shard_(node.Int("shard")) {
    od::Require(file_.empty() != unigrams_.empty(), "give either vocab_file or unigrams");
    od::Require(
        std::in_range<int32_t>(range) && std::in_range<int32_t>(reserved_) && reserved_ >= 0 &&
            shard_ < shards_,
        "range_max and num_reserved_ids must be from 0 to 2^31, and shard below num_shards");
  }

  int64_t Begin(od::Call& call) {
    if (slots_.empty()) FillSlots(ReadWeights(call));
    return drawable_;
  }
  void End(od::In<int64_t> /*true_classes*/) const {}

  int64_t Draw(Philox& words) const {
    const auto height = Uniform<float>(words);
    const int64_t id = Below(words, static_cast<uint32_t>(range));
    return height < static_cast<float>(slots_[id].share) ? id : slots_[id].other;
  }
  double Probability(int64_t id) const { return slots_[id].probability; }

  int64_t range;

 private:
  struct Slot {
    double probability;
    double share;  // of the slot that its own class takes
    int64_t other;
  };

  std::span<const float> ReadUnigrams(od::Call& call) const {
    if (file_.empty()) return unigrams_;
    const std::span<const std::string_view> lines = ReadLines(call, file_, -1);
    const std::span<float> unigrams = call.Scratch<float>(lines.size());
    for (size_t i = 0; i < lines.size(); ++i) {
      std::string_view field = lines[i].substr(lines[i].rfind(',') + 1);
      while (field.starts_with(' ')) field.remove_prefix(1);
      while (field.ends_with(' ')) field.remove_suffix(1);
      const auto [end, error] = std::from_chars(field.begin(), field.end(), unigrams[i]);
      od::Require(error == std::errc() && end == field.end(), "line ", i + 1, " of '", file_,
                  "' does not end with a weight");
    }
    return unigrams;
  }

  // Those of this shard, where the reserved classes come first and weigh nothing.
  std::span<const float> ReadWeights(od::Call& call) const {
    const std::span<const float> unigrams = ReadUnigrams(call);
    const int64_t count =
        CeilDiv(std::max<int64_t>(0, reserved_ + std::ssize(unigrams) - shard_), shards_);
    od::Require(count == range, "range_max is ", range, ", but there are ", count, " weights");
    call.Scratch<Slot>(2 * range);  // the limit must grant what FillSlots takes from the heap
    const std::span<float> weights = call.Scratch<float>(range);
    for (int64_t i = 0; i < range; ++i) {
      const int64_t place = shard_ + i * shards_ - reserved_;
      weights[i] = place < 0 ? 0 : std::pow(unigrams[place], distortion_);
      od::Require(weights[i] >= 0 && std::isfinite(weights[i]), "a weight is ", weights[i]);
    }
    return weights;
  }

  void FillSlots(std::span<const float> weights) {
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    od::Require(total > 0, "all weights are 0");
    drawable_ = range - std::ranges::count(weights, 0.0F);
    std::vector<Slot> slots;
    std::vector<int64_t> lacking;
    std::vector<int64_t> overflowing;
    const auto sort_in = [&](int64_t id) {
      (slots[id].share < 1 ? lacking : overflowing).push_back(id);
    };
    for (int64_t id = 0; id < range; ++id) {
      slots.push_back({weights[id] / total, weights[id] * static_cast<double>(range) / total, id});
      sort_in(id);
    }
    while (!lacking.empty() && !overflowing.empty()) {
      Slot& slot = slots[lacking.back()];
      slot.other = overflowing.back();
      lacking.pop_back();
      overflowing.pop_back();
      slots[slot.other].share -= 1 - slot.share;
      sort_in(slot.other);
    }
    slots_ = std::move(slots);
  }

  std::string file_;
  std::vector<float> unigrams_;
  float distortion_;
  int64_t reserved_;
  int64_t shards_;
  int64_t shard_;
  std::vector<Slot> slots_;
  int64_t drawable_ = 0;
};

void RequireTrueClasses(od::Tensor true_classes, int64_t per_row) {
  od::Require(true_classes.rank() == 2 && true_classes.dim(1) == per_row,
              "true_classes must be a matrix of num_true = ", per_row, " columns, but has shape ",
              true_classes.dims());
}

template <class Distribution>
class Sampler {
 public:
  explicit Sampler(const od::Node& node)
      : stream_(node),
        classes_(node),
        true_count_(node.Int("num_true")),
        count_(node.Int("num_sampled")),
        unique_(node.Bool("unique")) {}

  void operator()(od::Call& call, od::In<int64_t> true_classes) {
    RequireTrueClasses(true_classes, true_count_);
    IndicesBelow(call, true_classes, classes_.range, "true_classes");
    const od::Out<int64_t> sampled = call.Output<int64_t>(0, Sizes(count_));
    Philox words(stream_.ReserveBlocks(call, kWordsPerSample / Philox::kWordsPerBlock * count_));
    const int64_t drawable = classes_.Begin(call);
    od::Require(!unique_ || count_ <= drawable, count_, " different classes cannot be drawn from ",
                drawable);
    const auto tries = static_cast<double>(Fill(call, words, sampled));

    // Where repeats were dropped, it is as if that many tries had been certain.
    const auto expected_count = [&](int64_t id) {
      const double p = classes_.Probability(id);
      const bool had_repeats = tries > static_cast<double>(count_);
      return static_cast<float>(had_repeats ? -std::expm1(tries * std::log1p(-p)) : p * tries);
    };
    std::ranges::transform(true_classes, call.Output<float>(1, true_classes.dims()).begin(),
                           expected_count);
    std::ranges::transform(sampled, call.Output<float>(2, sampled.dims()).begin(), expected_count);
    classes_.End(true_classes);
  }

 private:
  static constexpr int64_t kWordsPerSample = 2048;

  // Gives the number of tries.
  int64_t Fill(od::Call& call, Philox& words, od::Out<int64_t> sampled) const {
    const int64_t most_tries = kWordsPerSample * count_ + (1 << 24);
    ScratchMemory memory(call);
    std::pmr::monotonic_buffer_resource pool(&memory);
    std::pmr::unordered_set<int64_t> seen(unique_ ? count_ : 0, &pool);
    int64_t tries = 0;
    for (int64_t filled = 0; filled < count_; ++tries) {
      if (tries % kChunkCost == 0) call.CheckCancelled();
      od::Require(tries < most_tries, "some classes are too rare to draw ", count_,
                  " different ones; lower num_sampled");
      const int64_t id = classes_.Draw(words);
      if (!unique_ || seen.insert(id).second) sampled[filled++] = id;
    }
    return tries;
  }

  Stream stream_;
  Distribution classes_;
  int64_t true_count_;
  int64_t count_;
  bool unique_;
};

class AllCandidates {
 public:
  explicit AllCandidates(const od::Node& node)
      : true_count_(node.Int("num_true")), count_(node.Int("num_sampled")) {}

  void operator()(od::Call& call, od::Tensor true_classes) const {
    RequireTrueClasses(true_classes, true_count_);
    IndicesBelow(call, true_classes, count_, "true_classes");
    OutputVector(call, 0, Iota(call, count_));
    std::ranges::fill(call.Output<float>(1, true_classes.dims()), 1.0F);
    std::ranges::fill(call.Output<float>(2, Sizes(count_)), 1.0F);
  }

 private:
  int64_t true_count_;
  int64_t count_;
};

// Of a class that was sampled twice, the last place counts.
class AccidentalHits {
 public:
  explicit AccidentalHits(const od::Node& node) : true_count_(node.Int("num_true")) {}

  void operator()(od::Call& call, od::In<int64_t> true_classes, od::In<int64_t> sampled) const {
    RequireTrueClasses(true_classes, true_count_);
    sampled.RequireRank(1, "sampled_candidates");
    ScratchMemory memory(call);
    std::pmr::monotonic_buffer_resource pool(&memory);
    std::pmr::unordered_map<int64_t, int64_t> place_of(sampled.size(), &pool);
    for (int64_t i = 0; i < sampled.size(); ++i) place_of[sampled[i]] = i;

    std::pmr::vector<int64_t> rows(&pool);
    std::pmr::vector<int64_t> places(&pool);
    for (int64_t i = 0; i < true_classes.size(); ++i) {
      const auto hit = place_of.find(true_classes[i]);
      if (hit == place_of.end()) continue;
      rows.push_back(i / true_count_);
      places.push_back(hit->second);
    }
    OutputVector(call, 0, rows);
    OutputVector(call, 1, places);
    std::ranges::fill(call.Output<float>(2, Sizes(rows.size())),
                      std::numeric_limits<float>::lowest());
  }

 private:
  int64_t true_count_;
};

}  // namespace

void RegisterRandomCandidates(od::Plugin& plugin) {
  plugin.Kernel<Sampler<UniformClasses>>("UniformCandidateSampler");
  plugin.Kernel<Sampler<LogUniformClasses>>("LogUniformCandidateSampler");
  plugin.Kernel<Sampler<LearnedClasses>>("LearnedUnigramCandidateSampler");
  plugin.Kernel<Sampler<LearnedClasses>>("ThreadUnsafeUnigramCandidateSampler");
  plugin.Kernel<Sampler<FixedClasses>>("FixedUnigramCandidateSampler");
  plugin.Kernel<AllCandidates>("AllCandidateSampler");
  plugin.Kernel<AccidentalHits>("ComputeAccidentalHits");
}

}  // namespace portable
