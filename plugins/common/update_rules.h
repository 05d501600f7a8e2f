// The optimizers' update rules, and what they are written with.
#pragma once

#include <cmath>
#include <cstdint>

#ifdef __CUDACC__
#define OD_RULE __host__ __device__ __forceinline__
#else
#define OD_RULE [[gnu::always_inline]] inline
#endif

namespace update {

enum Trait : uint32_t {
  kResourceOnly = 1U << 0U,
  kHalf = 1U << 1U,  // every rule has float and double
  kBFloat16 = 1U << 2U,
  kComplex = 1U << 3U,
  kAllTypes = kHalf | kBFloat16 | kComplex,
  kNoEmptyRows = 1U << 4U,  // the sparse forms refuse rows without elements
  kDenseChecksRanges = 1U << 5U,
  kSparseChecksRanges = 1U << 6U,
};

// The ops of a rule. Lists are separated by spaces.
struct Family {
  const char* name;    // "Adam" stands for ApplyAdam and ResourceApplyAdam
  const char* state;   // the leading inputs
  const char* inputs;  // the others; with `indices` if there are sparse forms
  uint32_t traits = 0;
  const char* option = nullptr;  // the boolean attribute
};

// What the rules need beyond operators. A backend specializes this for its vector type.
template <class V>
struct Math {
  OD_RULE static V Sqrt(V x) {
    using std::sqrt;
    return sqrt(x);
  }
  OD_RULE static V OverSqrt(V x, V y) { return x / Sqrt(y); }
  OD_RULE static V Abs(V x) { return std::abs(x); }
  OD_RULE static V Pow(V x, V power) { return std::pow(x, power); }
};

template <template <class> class... Rules>
struct RuleList {};

#include "common/update_rules-inl.h"

}  // namespace update
