// The frequent words of some glosses, and the pairs of them that stand close together.
#pragma once

#include <random>
#include <unordered_map>

#include "glosses.h"

namespace examples {

struct WordPairs {
  std::vector<int32_t> words;
  std::vector<int32_t> neighbours;
};

// A word's id is its rank by frequency.
class Vocabulary {
 public:
  explicit Vocabulary(std::span<const Gloss> glosses);

  int64_t size() const { return std::ssize(words_); }
  const std::vector<std::string>& words() const { return words_; }
  const std::vector<int64_t>& counts() const { return counts_; }
  int32_t IdOf(const std::string& word) const;  // -1 for a word that it lacks

  // One word to a line, as GenerateVocabRemapping reads them.
  void Write(const std::filesystem::path& path) const;

  // Very frequent words say little, so most of their occurrences are left out at random.
  WordPairs PairsIn(std::span<const Gloss> glosses, std::mt19937& random) const;

 private:
  std::vector<std::string> words_;
  std::vector<int64_t> counts_;
  int64_t total_count_ = 0;
  std::unordered_map<std::string, int32_t> ids_;
};

}  // namespace examples
