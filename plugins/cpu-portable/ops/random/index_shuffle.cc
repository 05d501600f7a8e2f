// The place of an index in a random permutation, found without making the permutation.
//
// A block cipher permutes all numbers of so many bits. Applying it until the result is in range
// permutes that range (Black and Rogaway, 2002). The cipher is Simon, with TensorFlow's changes to
// its sizes. It is good for shuffling, and not for secrets.
#include "drivers/cancellable.h"
#include "drivers/rows.h"

namespace portable {
namespace {

constexpr int64_t kKeyWords = 3;
constexpr int64_t kMostRounds = 1000;
constexpr unsigned kNarrowestWord = 8;

class Simon {
 public:
  // `round_keys` is room for a word for each round.
  Simon(const uint32_t* key, uint64_t largest, std::span<uint64_t> round_keys)
      : bits_(std::max<unsigned>(kNarrowestWord, (std::bit_width(largest) + 1) / 2)),
        mask_((uint64_t{1} << bits_) - 1),
        keys_(round_keys) {
    for (int64_t i = 0; i < kKeyWords; ++i) round_keys[i] = key[i] & mask_;
    uint64_t constants = 0x192c0ef5 & mask_;
    for (size_t i = kKeyWords; i < keys_.size(); ++i, constants >>= 1U) {
      const uint64_t mixed = Rotate(keys_[i - 1], bits_ - 3) ^ Rotate(keys_[i - 1], bits_ - 4);
      round_keys[i] = (0xfffffffc & mask_) ^ (constants & 1U) ^ keys_[i - kKeyWords] ^ mixed;
    }
  }

  uint64_t Encrypt(uint64_t block) const {
    uint64_t left = block >> bits_;
    uint64_t right = block & mask_;
    for (size_t i = 0; i < keys_.size(); i += 2) {
      left ^= Scramble(right) ^ keys_[i];
      right ^= Scramble(left) ^ keys_[i + 1];
    }
    return left << bits_ | right;
  }

 private:
  uint64_t Rotate(uint64_t word, unsigned by) const {
    return (word << by | word >> (bits_ - by)) & mask_;
  }
  uint64_t Scramble(uint64_t word) const {
    return (Rotate(word, 1) & Rotate(word, 8)) ^ Rotate(word, 2);
  }

  unsigned bits_;  // of each half of a block
  uint64_t mask_;
  std::span<const uint64_t> keys_;
};

class IndexShuffle {
 public:
  explicit IndexShuffle(const od::Node& node) : rounds_(node.Int("rounds")) {
    od::Require(rounds_ >= 4 && rounds_ <= kMostRounds && rounds_ % 2 == 0,
                "rounds must be an even number from 4 to ", kMostRounds, ", but is ", rounds_);
  }

  // Each input is given once, or for each result.
  void operator()(od::Call& call, od::Tensor index, od::Tensor seed, od::Tensor max_index) const {
    od::Require(seed.rank() > 0 && seed.dims().back() == kKeyWords,
                "a seed must have 3 elements, but the seeds have shape ", seed.dims());
    const od::Dims seeds = seed.dims().first(seed.rank() - 1);
    od::Dims dims;
    for (const od::Dims given : {index.dims(), seeds, max_index.dims()}) {
      if (dims.empty()) dims = given;
      od::Require(given.empty() || (given.size() == 1 && od::SameDims(given, dims)),
                  "index, seed and max_index must each be one, or a vector of the same length");
    }
    const auto* indices = ElementsAs<uint64_t>(call, index);
    const auto* keys = ElementsAs<uint32_t>(call, seed);
    const auto* limits = ElementsAs<uint64_t>(call, max_index);
    const bool is_signed = IsAmong(index.dtype(), od::kSigned);
    const ResultAs<uint64_t> places(call, call.Output(0, dims));

    const PerWorker<uint64_t> round_keys(call, rounds_);
    constexpr int64_t kGrain = 64;  // a small range takes thousands of tries for each index
    CancellableFor(call, places.size(), kGrain, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t i = begin; i < end; ++i) {
        uint64_t place = indices[index.rank() == 0 ? 0 : i];
        const uint64_t largest = limits[max_index.rank() == 0 ? 0 : i];
        od::Require(place <= largest && (!is_signed || std::in_range<int64_t>(largest)),
                    "each index must be from 0 to its max_index, but number ", i, " is not");
        const Simon cipher(keys + (seeds.empty() ? 0 : i * kKeyWords), largest,
                           {round_keys.Of(worker), static_cast<size_t>(rounds_)});
        place = cipher.Encrypt(place);
        while (place > largest) place = cipher.Encrypt(place);
        places[i] = place;
      }
    });
    places.Finish();
  }

 private:
  int64_t rounds_;
};

}  // namespace

void RegisterRandomIndexShuffle(od::Plugin& plugin) {
  plugin.Kernel<IndexShuffle>("RandomIndexShuffle");
}

}  // namespace portable
