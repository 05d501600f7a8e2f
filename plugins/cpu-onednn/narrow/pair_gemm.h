// Products of floats in bfloat16 arithmetic: the factors are rounded, and summed as floats.
#pragma once

#include "narrow/word_gemm.h"

namespace tuned {

// A tensor of floats or bfloat16s as a matrix B. Its rows are runs of `depth`, such as the channels
// of each tap of a filter, and no word spans two runs.
struct PairedMatrix {
  int64_t words() const { return runs * CeilDiv(depth, 2); }

  od::Tensor tensor;
  int64_t runs, depth, n;
  bool is_transposed = false;  // there is then one run
};

class PairGemm {
 public:
  explicit PairGemm(const Context& context) : context_(context), cache_(context), gemm_(context) {}

  // Whether to use pairs for operands of these dtypes, and sizes of B.
  static bool Suits(const Context& context, od_dtype a, od_dtype b, int64_t k, int64_t n);

  struct Job {
    int64_t m;
    Rows<const float> a;
    PairedMatrix b;
    Rows<float> c;
    const BlockFormula& prologue;
    const BlockFormula& epilogue;
    bool keeps_rows_apart = false;
  };
  void Run(const od::Call& call, const Job& job);

  // For those who make the words of A themselves. A `width` of `b.n` gives a plain matrix.
  const float* Pack(const od::Call& call, const PairedMatrix& b, int64_t width);
  WordGemm& words() { return gemm_; }

 private:
  const Context& context_;
  WordCache cache_;
  WordGemm gemm_;
};

}  // namespace tuned
