#include "shards.h"

#include <fmt/core.h>

#include <charconv>

#include "sizes.h"

namespace opdock::train {
namespace {

constexpr std::string_view kOwnStem = "rank:";

uint64_t Mix(uint64_t hash, std::string_view bytes) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return hash * kGoldenRatio + std::hash<std::string_view>()(bytes);
}

int64_t FingerprintOf(const std::string& name, const Tensor& value) {
  uint64_t hash = Mix(Mix(0, name), value.shape().ToString());
  if (value.dtype() == DType::kString) {
    for (const std::string_view text : value.values<String>()) hash = Mix(hash, text);
  } else {
    hash = Mix(hash, {reinterpret_cast<const char*>(value.bytes().data()), value.bytes().size()});
  }
  return static_cast<int64_t>(hash);
}

int64_t WeightOf(const Variable& variable) { return KnownBytes(variable.value) + 1; }

}  // namespace

std::string OwnKey(int rank, const Variable& variable) {
  return fmt::format("{}{}/{}", kOwnStem, rank, variable.name());
}

std::optional<int> RankOfKey(std::string_view key) {
  if (!key.starts_with(kOwnStem)) return std::nullopt;
  int rank = 0;
  if (std::from_chars(key.begin() + kOwnStem.size(), key.end(), rank).ec != std::errc()) {
    return std::nullopt;
  }
  return rank;
}

std::vector<int64_t> FingerprintsOf(Session& session, const std::vector<Variable>& variables) {
  const std::vector<Tensor> values = session.Run({}, {variables.begin(), variables.end()});
  std::vector<int64_t> fingerprints(variables.size());
  for (size_t i = 0; i < variables.size(); ++i) {
    fingerprints[i] = FingerprintOf(variables[i].name(), values[i]);
  }
  return fingerprints;
}

std::vector<std::vector<Keyed>> ShareOut(const std::vector<Variable>& variables,
                                         const std::vector<std::vector<int64_t>>& fingerprints) {
  const int ranks = static_cast<int>(fingerprints.size());
  std::vector<std::vector<Keyed>> shards(ranks);
  std::vector<int64_t> loads(ranks);
  const auto give = [&](int64_t rank, const std::string& key, const Variable& variable) {
    shards[rank].push_back({key, variable});
    loads[rank] += WeightOf(variable);
  };

  std::vector<Variable> shared;
  for (size_t i = 0; i < variables.size(); ++i) {
    bool is_shared = true;
    for (int rank = 1; rank < ranks; ++rank) {
      if (fingerprints[rank][i] == fingerprints[0][i]) continue;
      give(rank, OwnKey(rank, variables[i]), variables[i]);
      is_shared = false;
    }
    if (is_shared) {
      shared.push_back(variables[i]);
    } else {
      give(0, variables[i].name(), variables[i]);
    }
  }
  // The largest first, each to the shard that has least so far.
  std::ranges::stable_sort(shared, std::greater<>(), WeightOf);
  for (const Variable& variable : shared) {
    give(std::ranges::min_element(loads) - loads.begin(), variable.name(), variable);
  }
  return shards;
}

}  // namespace opdock::train
