#include "vocabulary.h"

#include <fstream>

namespace examples {
namespace {

constexpr int64_t kFewestOccurrences = 5;
constexpr int64_t kWindow = 5;          // on each side of a word
constexpr double kCommonShare = 0.001;  // words more frequent than this are thinned out

}  // namespace

Vocabulary::Vocabulary(std::span<const Gloss> glosses) {
  std::unordered_map<std::string, int64_t> counts;
  for (const Gloss& gloss : glosses) {
    for (const std::string& word : gloss.words) ++counts[word];
  }
  std::vector<std::pair<int64_t, std::string>> ranking;
  for (const auto& [word, count] : counts) {
    if (count >= kFewestOccurrences) ranking.emplace_back(count, word);
  }
  std::ranges::sort(ranking, std::greater());
  for (const auto& [count, word] : ranking) {
    ids_.emplace(word, words_.size());
    words_.push_back(word);
    counts_.push_back(count);
    total_count_ += count;
  }
}

int32_t Vocabulary::IdOf(const std::string& word) const {
  const auto found = ids_.find(word);
  return found == ids_.end() ? -1 : found->second;
}

void Vocabulary::Write(const std::filesystem::path& path) const {
  std::ofstream file(path);
  for (const std::string& word : words_) file << word << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write '" + path.string() + "'");
}

WordPairs Vocabulary::PairsIn(std::span<const Gloss> glosses, std::mt19937& random) const {
  WordPairs pairs;
  std::uniform_real_distribution<double> chance;
  for (const Gloss& gloss : glosses) {
    std::vector<int32_t> ids;
    for (const std::string& word : gloss.words) {
      const int32_t id = IdOf(word);
      if (id >= 0 && chance(random) < std::sqrt(kCommonShare * total_count_ / counts_[id])) {
        ids.push_back(id);
      }
    }
    for (int64_t i = 0; i < std::ssize(ids); ++i) {
      for (int64_t j = std::max<int64_t>(i - kWindow, 0); j < i; ++j) {
        pairs.words.insert(pairs.words.end(), {ids[i], ids[j]});
        pairs.neighbours.insert(pairs.neighbours.end(), {ids[j], ids[i]});
      }
    }
  }
  return pairs;
}

}  // namespace examples
