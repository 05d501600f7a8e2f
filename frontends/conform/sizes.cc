#include "conform/sizes.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

namespace opdock::conform {
namespace {

bool Take(std::string_view& rest, char c) {
  if (!rest.starts_with(c)) return false;
  rest.remove_prefix(1);
  return true;
}

}  // namespace

double Sizes::Evaluate(std::string_view expression) {
  if (expression == "true" || expression == "false") return expression == "true" ? 1 : 0;
  std::string_view rest = expression;
  const double value = Sum(rest);
  if (!rest.empty() || !std::isfinite(value)) {
    throw Error(Code::kInvalidArgument, fmt::format("'{}' is no number", expression));
  }
  return value;
}

int64_t Sizes::Integer(std::string_view expression) { return std::llround(Evaluate(expression)); }

double Sizes::Sum(std::string_view& rest) {
  for (double value = Product(rest);;) {
    if (Take(rest, '+')) {
      value += Product(rest);
    } else if (Take(rest, '-')) {
      value -= Product(rest);
    } else {
      return value;
    }
  }
}

double Sizes::Product(std::string_view& rest) {
  for (double value = Factor(rest);;) {
    if (Take(rest, '*')) {
      value *= Factor(rest);
    } else if (Take(rest, '/')) {
      value = std::floor(value / Factor(rest));
    } else {
      return value;
    }
  }
}

double Sizes::Factor(std::string_view& rest) {
  const double sign = Take(rest, '-') ? -1 : 1;
  double value = NAN;
  if (Take(rest, '(')) {
    value = Sum(rest);
    if (!Take(rest, ')')) return NAN;
  } else if (!rest.empty() && rest[0] >= 'a' && rest[0] <= 'z') {
    value = static_cast<double>(SizeOf(rest[0]));
    rest.remove_prefix(1);
  } else {
    const char* end = std::from_chars(rest.data(), rest.data() + rest.size(), value).ptr;
    rest.remove_prefix(end - rest.data());
  }
  return sign * value;
}

int64_t Sizes::SizeOf(char letter) {
  // The entry comes first, so that a size that is set in terms of itself ends.
  const auto [entry, is_new] = drawn_.emplace(letter, 1);
  if (is_new) entry->second = Draw(letter);
  return entry->second;
}

int64_t Sizes::Draw(char letter) {
  if (const auto setting = settings_.find(std::string(1, letter)); setting != settings_.end()) {
    const std::string choice = random_.Pick(Split(setting->second, '|'));
    const size_t dots = choice.find("..");
    if (dots == std::string::npos) return Integer(choice);
    const int64_t low = Integer(choice.substr(0, dots));
    const int64_t high = Integer(choice.substr(dots + 2));
    return scale_ == Scale::kLeast ? low : low + random_.Below(high - low + 1);
  }
  if (letter == 'n' && n_) return *n_;
  if (scale_ == Scale::kLeast) return 1;
  return scale_ == Scale::kWide ? 9 + random_.Below(32) : random_.Pick<int>({1, 2, 3, 3, 4, 5, 7});
}

Shape Sizes::ShapeOf(std::string_view text) {
  std::vector<int64_t> dims;
  for (const std::string& size : Split(text.substr(1, text.size() - 2), ',')) {
    if (size != "*") {
      dims.push_back(size == "?" ? Shape::kUnknown : Integer(size));
      continue;
    }
    if (!star_) {
      const bool is_free = !n_ && scale_ == Scale::kSmall;
      star_.emplace(is_free ? random_.Below(5) : 1 + random_.Below(2));
      for (size_t i = 0; i < star_->size(); ++i) (*star_)[i] = SizeOf("nABC"[i]);
    }
    dims.insert(dims.end(), star_->begin(), star_->end());
  }
  return dims;
}

}  // namespace opdock::conform
