// The sizes that a recipe's letters stand for, and the arithmetic on them.
#pragma once

#include "conform/recipe.h"
#include "conform/values.h"

namespace opdock::conform {

// How sizes are drawn when the recipe does not say.
enum class Scale : uint8_t {
  kSmall,  // up to 7
  kWide,   // from 9 to 40, past the width of vector registers
  kLeast,  // as small as may be
};

class Sizes {
 public:
  // `n`, if given, is the value of that letter.
  Sizes(const Settings& settings, Random& random, Scale scale, std::optional<int64_t> n)
      : settings_(settings), random_(random), scale_(scale), n_(n) {}

  // Division rounds down.
  double Evaluate(std::string_view expression);
  int64_t Integer(std::string_view expression);
  // Of text such as [n,a+1]. A size of ? is unknown.
  Shape ShapeOf(std::string_view text);

  bool uses_n() const { return drawn_.contains('n') && !settings_.contains("n"); }

 private:
  double Sum(std::string_view& rest);
  double Product(std::string_view& rest);
  double Factor(std::string_view& rest);
  int64_t SizeOf(char letter);
  int64_t Draw(char letter);

  const Settings& settings_;
  Random& random_;
  Scale scale_;
  std::optional<int64_t> n_;
  std::map<char, int64_t> drawn_;
  std::optional<std::vector<int64_t>> star_;
};

}  // namespace opdock::conform
