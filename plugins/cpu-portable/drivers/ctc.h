// What the loss and the beam search of connectionist temporal classification (CTC) share.
#pragma once

#include <cmath>

#include "drivers/rows.h"

namespace portable {

inline constexpr double kLogZero = -std::numeric_limits<double>::infinity();

// The logarithm of a sum, from those of its terms.
inline double LogAdd(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kLogZero ? a : a + std::log(1 + std::exp(b - a));
}

// Logits of shape [steps, batch, classes], and how many steps of each sequence count.
class Logits {
 public:
  Logits(od::Call& call, od::Tensor logits, od::Tensor sequence_length) : logits_(logits) {
    logits.RequireRank(3, "inputs");
    od::Require(batch() > 0 && classes() > 0, "inputs of shape ", logits.dims(),
                " have no sequences or no classes");
    RequireDims(sequence_length, Sizes(batch()), "sequence_length");
    lengths_ = IndicesBelow(call, sequence_length, logits.dim(0) + 1, "sequence_length");
  }

  int64_t batch() const { return logits_.dim(1); }
  int64_t classes() const { return logits_.dim(2); }
  int64_t length(int64_t sequence) const { return lengths_[sequence]; }
  int64_t Offset(int64_t step, int64_t sequence) const {
    return (step * batch() + sequence) * classes();
  }

  // Writes a step's softmax, and returns what its logits exceed their log-probabilities by.
  template <class T>
  T Softmax(int64_t step, int64_t sequence, T* probabilities) const {
    const T* row = Elements<T>(logits_) + Offset(step, sequence);
    const T largest = *std::max_element(row, row + classes());
    double sum = 0;
    for (int64_t c = 0; c < classes(); ++c) sum += probabilities[c] = std::exp(row[c] - largest);
    const auto scale = static_cast<T>(1 / sum);
#pragma omp simd
    for (int64_t c = 0; c < classes(); ++c) probabilities[c] *= scale;
    return largest + static_cast<T>(std::log(sum));
  }

 private:
  od::Tensor logits_;
  std::span<const int64_t> lengths_;
};

}  // namespace portable
