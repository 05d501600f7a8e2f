#include "glosses.h"

#include <fmt/core.h>

#include <charconv>
#include <fstream>
#include <random>

namespace examples {
namespace {

constexpr int64_t kFewestGlosses = 100;

std::vector<std::string> SplitWords(std::string_view text) {
  std::vector<std::string> words(1);
  for (const unsigned char c : text) {
    if (std::isalpha(c) != 0) {
      words.back() += static_cast<char>(std::tolower(c));
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

// A line is "<offset of 8 digits> <class of 2 digits> <part of speech> ... | <gloss>". The licence
// at the top has no bar.
void ReadFile(const std::filesystem::path& path, std::vector<Gloss>& glosses) {
  std::ifstream file(path);
  if (!file) {
    throw std::runtime_error(fmt::format(
        "'{}' cannot be opened; install the Debian package wordnet-base, or pass --data",
        path.string()));
  }
  for (std::string line; std::getline(file, line);) {
    const size_t bar = line.find('|', 13);
    if (bar == std::string::npos) continue;
    Gloss gloss{SplitWords(std::string_view(line).substr(bar)), -1, line[12] == 'n'};
    std::from_chars(&line[9], &line[11], gloss.label);
    if (gloss.label < 0 || gloss.label >= kGlossClasses) {
      throw std::runtime_error(fmt::format("'{}' is no WordNet data file", path.string()));
    }
    if (!gloss.words.empty()) glosses.push_back(std::move(gloss));
  }
}

}  // namespace

Glosses ReadGlosses(const std::filesystem::path& folder, int64_t limit) {
  std::vector<Gloss> all;
  for (const char* name : {"data.noun", "data.verb", "data.adj", "data.adv"}) {
    ReadFile(folder / name, all);
  }
  std::shuffle(all.begin(), all.end(), std::mt19937(1));
  if (limit > 0 && limit < std::ssize(all)) all.resize(limit);
  if (std::ssize(all) < kFewestGlosses) {
    throw std::runtime_error(
        fmt::format("{} glosses are too few; at least {} are needed", all.size(), kFewestGlosses));
  }
  const auto first = std::make_move_iterator(all.begin());
  const auto last = std::make_move_iterator(all.end());
  const auto middle = last - std::ssize(all) / 10;
  return {{first, middle}, {middle, last}};
}

std::span<const Gloss> BatchOf(std::span<const Gloss> glosses, int64_t step, int64_t size) {
  size = std::min<int64_t>(size, std::ssize(glosses));
  return glosses.subspan(step % (std::ssize(glosses) / size) * size, size);
}

opdock::Tensor LabelsOf(std::span<const Gloss> glosses) {
  opdock::Tensor labels(opdock::DType::kInt64, {std::ssize(glosses)});
  std::ranges::transform(glosses, labels.mutable_values<int64_t>().begin(), &Gloss::label);
  return labels;
}

}  // namespace examples
