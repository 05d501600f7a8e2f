// How much faster one config is than another, and how sure that is.
#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <limits>
#include <vector>

namespace opdock::cli {

// Each sample is a ratio of two times that were taken one right after the other, so a drift of the
// machine's speed cancels. The estimate is their geometric mean, and the bounds are Student's 95%
// interval on their logarithms.
class Speedup {
 public:
  // A smaller gain is not worth a line in a config.
  static constexpr double kLeastGain = 1.02;

  void Add(double ratio) { logs_.push_back(std::log(ratio)); }

  int samples() const { return static_cast<int>(logs_.size()); }
  double estimate() const { return std::exp(Mean()); }
  double low() const { return std::exp(Mean() - Margin()); }
  double high() const { return std::exp(Mean() + Margin()); }
  bool is_gain() const { return low() > 1 && estimate() >= kLeastGain; }

 private:
  double Mean() const {
    assert(!logs_.empty());
    double sum = 0;
    for (const double value : logs_) sum += value;
    return sum / samples();
  }

  double Margin() const {
    // By the degrees of freedom, from one. The last serves all further ones, on the safe side.
    static constexpr std::array kQuantiles = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45,
                                              2.36,  2.31, 2.26, 2.23, 2.20};
    const size_t freedom = logs_.size() - 1;
    if (freedom == 0) return std::numeric_limits<double>::infinity();
    const double mean = Mean();
    double squares = 0;
    for (const double value : logs_) squares += (value - mean) * (value - mean);
    const double standard_error = std::sqrt(squares / static_cast<double>(freedom) / samples());
    return kQuantiles[std::min(freedom, kQuantiles.size()) - 1] * standard_error;
  }

  std::vector<double> logs_;
};

}  // namespace opdock::cli
