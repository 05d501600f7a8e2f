// WordNet's definitions, each with the class of what it defines, such as "noun.animal".
#pragma once

#include <opdock/tensor.h>

#include <filesystem>

namespace examples {

inline constexpr const char* kGlossesFolder = "/usr/share/wordnet";
inline constexpr int64_t kGlossClasses = 45;

struct Gloss {
  std::vector<std::string> words;  // in lower case; never empty
  int64_t label = 0;
  bool defines_noun = false;
};

struct Glosses {
  std::vector<Gloss> train;
  std::vector<Gloss> test;  // a tenth of all
};

// Shuffles the glosses in a fixed way, and keeps the first `limit` of them, or all for 0.
Glosses ReadGlosses(const std::filesystem::path& folder, int64_t limit);

// The batch for a step. The steps go round and round the glosses.
std::span<const Gloss> BatchOf(std::span<const Gloss> glosses, int64_t step, int64_t size);

opdock::Tensor LabelsOf(std::span<const Gloss> glosses);

}  // namespace examples
