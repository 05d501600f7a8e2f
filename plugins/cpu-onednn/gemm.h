// General matrix multiplication: shares a batch of products out to the threads.
#pragma once

#include "formula/block_formula.h"
#include "narrow/pair_gemm.h"
#include "tiling.h"

namespace tuned {

// What a kernel has absorbed. Both are prepared, and either may be empty.
struct Absorbed {
  const BlockFormula& prologue;  // for the elements of A, or of the images
  const BlockFormula& epilogue;  // for those of the result
};
inline const BlockFormula kNoFormula;

class Gemm {
 public:
  // Products of one shape, on a grid. The strides are in floats.
  struct Batch {
    void Add(int64_t size, int64_t a_stride, int64_t b_stride, int64_t c_stride);

    od::DimVector sizes, a_strides, b_strides, c_strides;
  };

  struct Job {
    Product product;  // no size is zero, and it has no tables and no epilogue
    Batch batch;      // with a prologue there is none, and the rows of A are contiguous
    Absorbed absorbed;
    // The distance between the rows of C as the epilogue counts them, if C is a part of more.
    int64_t dense_c_stride = 0;
    // The tensor that is B, if a packed copy may be kept. It may be narrower than float32, and
    // stands for the product's `b`.
    std::optional<od::Tensor> weights;
    od_dtype a_dtype = OD_FLOAT32;  // before A was widened
    // Whether a row's bits must be the same with any other rows beside it.
    bool keeps_rows_apart = false;
  };

  explicit Gemm(const Context& context)
      : context_(context), weights_(*context.packed), pairs_(context) {}

  void Run(const od::Call& call, Job job);

 private:
  bool RunInPairs(const od::Call& call, const Job& job);
  void UsePackedB(Product& whole, od::Tensor b);
  void MultiplyBand(const Job& job, Product band, Block block, float* staging,
                    bool uses_onednn) const;
  void MultiplySplitK(const od::Call& call, const Job& job, int64_t splits, bool uses_onednn) const;

  const Context& context_;
  PackedWeights weights_;
  PairGemm pairs_;
  PlanCache<Tiling, Tiling::Problem> tilings_;
};

// Whether the C of a Gemm of these sizes may be the memory of the epilogue's addend.
bool MayOverwriteAddend(const Context& context, int64_t m, int64_t n, int64_t k,
                        const Epilogue& epilogue);

}  // namespace tuned
