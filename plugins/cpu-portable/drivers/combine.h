// The binary ops with which other kernels fold rows into rows: in scatters, sums and updates.
#pragma once

#include "drivers/elementwise.h"

namespace portable {

enum class Combiner : uint8_t { kReplace, kAdd, kSubtract, kMultiply, kDivide, kMax, kMin };

// The loops of Add and Sub. They are null for a dtype that is not among kNumbers.
Loop AddLoop(od_dtype dtype);
Loop SubtractLoop(od_dtype dtype);
const LoopTable& CombinerLoops(Combiner combiner);
// The loop of the binary op that `combiner` stands for. Fails if that op lacks the dtype.
Loop CombinerLoop(Combiner combiner, od_dtype dtype);
// Fails if `divisors` is a tensor of integers that holds a zero.
void RequireDivisors(od::Tensor divisors);

template <class T>
inline constexpr bool kIsSignedInteger = std::is_integral_v<T> && std::is_signed_v<T>;

// The processor traps on the lowest integer over -1, so -1 is a case apart.
template <class T>
T Divide(T x, T y) {
  if constexpr (kIsSignedInteger<T>) {
    if (y == -1) return -x;
  }
  return x / y;
}

// Whether `y` is an integer tensor with an element that passes `test`.
template <class Test>
bool AnyInteger(od::Tensor y, const Test& test) {
  bool found = false;
  if (IsAmong(y.dtype(), kIntegers)) {
    Dispatch(y.dtype(), kIntegers, [&]<class T>() {
      for (int64_t i = 0; i < y.size(); ++i) found |= test(Elements<T>(y)[i]);
    });
  }
  return found;
}

// How to fold `count` elements of one dtype into as many others.
class RowCombiner {
 public:
  RowCombiner(Combiner combiner, od_dtype dtype, int64_t count)
      : loop_(combiner == Combiner::kReplace ? nullptr : CombinerLoop(combiner, dtype)),
        count_(count),
        bytes_(count * static_cast<int64_t>(od::SizeOf(dtype))) {}

  int64_t bytes() const { return bytes_; }
  void operator()(std::byte* target, const std::byte* source) const {
    if (loop_ != nullptr) return loop_({{target, source}, target, count_});
    std::copy_n(source, bytes_, target);
  }
  // Folds row i of `source` into row `rows[i]` of `target`, in order. A negative row is dropped.
  void Scatter(const std::byte* source, std::span<const int64_t> rows, std::byte* target) const {
    for (const int64_t row : rows) {
      if (row >= 0) (*this)(target + row * bytes_, source);
      source += bytes_;
    }
  }

 private:
  Loop loop_;
  int64_t count_;
  int64_t bytes_;
};

}  // namespace portable
