// The contract between the optimizers' driver and a backend's typed loops.
#pragma once

#include <array>
#include <complex>
#include <span>
#include <string_view>
#include <utility>

#include "common/update_rules.h"

namespace update {

inline constexpr size_t kMaxStates = 4;
inline constexpr size_t kMaxScalars = 6;

// The checked inputs of one update.
struct Task {
  std::array<void*, kMaxStates> state;  // two may be the same
  const void* gradient;
  std::array<std::complex<double>, kMaxScalars> scalars;  // this type holds every dtype exactly
  bool option;
};

// Where a stretch of elements starts, in each state tensor and in the gradient.
struct Row {
  int64_t state;
  int64_t gradient;
};

// Applies a rule to `width` elements of each row, in order. A dense update is one long row.
using Loop = void (*)(const Task& task, std::span<const Row> rows, int64_t width);

// A rule, compiled for one dtype.
struct Binding {
  const Family* family;
  Loop loop;
};

constexpr size_t CountWords(std::string_view list) {
  size_t count = 1;
  for (const char letter : list) count += letter == ' ' ? 1 : 0;
  return count;
}

constexpr bool HasSparseForms(const Family& family) {
  return std::string_view(family.inputs).find("indices") != std::string_view::npos;
}

template <class Rule>
using StateIndices = std::make_index_sequence<CountWords(Rule::kFamily.state)>;

template <template <class> class Rule, class S>
Rule<S> MakeRule(const Task& task) {
  constexpr const Family& kFamily = Rule<S>::kFamily;
  constexpr size_t kScalars = CountWords(kFamily.inputs) - (HasSparseForms(kFamily) ? 2 : 1);
  const auto scalar = [&](size_t i) {
    if constexpr (std::is_floating_point_v<S>) {
      return static_cast<S>(task.scalars[i].real());
    } else {
      return static_cast<S>(task.scalars[i]);
    }
  };
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    if constexpr (Rule<S>::kFamily.option != nullptr) {
      return Rule<S>{scalar(kIndex)..., task.option};
    } else {
      return Rule<S>{scalar(kIndex)...};
    }
  }(std::make_index_sequence<kScalars>());
}

}  // namespace update
