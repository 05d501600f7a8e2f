// Products in an Arithmetic other than kFloat, shared out to the threads.
//
// Their operands are matrices of 32-bit words, each of which holds one, two or four terms of a sum.
// B is packed beforehand, and each task turns its own rows of A into words.
#pragma once

#include "formula/block_formula.h"
#include "onednn.h"
#include "tiling.h"

namespace tuned {

// The words of B as panels of columns, in which each row of words is contiguous. With a width of
// 64, this is also the layout that oneDNN takes.
struct Panels {
  static constexpr int64_t kDepthUnit = 16;

  int64_t depth() const { return CeilDiv(words, kDepthUnit) * kDepthUnit; }
  int64_t floats() const { return depth() * CeilDiv(n, width) * width; }
  int64_t At(int64_t row, int64_t col) const {
    return (col - col % width) * depth() + row * width + col % width;
  }

  int64_t words;  // in a column; zeros follow up to `depth`
  int64_t n;
  int64_t width;
};

// The packed words of one tensor: a kept copy if it stays the same, and else one for this call.
class WordCache {
 public:
  explicit WordCache(const Context& context) : weights_(*context.packed) {}

  // Tells apart the forms of one tensor.
  struct Form {
    PackedWeights::Layout layout;
    int64_t depth;  // negative for a transposed matrix
    int64_t n;
  };
  // `pack` finds that many zeros.
  const float* Get(const od::Call& call, od::Tensor tensor, Form form, int64_t floats,
                   const std::function<void(float*)>& pack);

 private:
  PackedWeights weights_;
};

// Whether a WordGemm asks oneDNN first. It is the way to AMX.
bool PrefersOneDnn(const Context& context, Arithmetic arithmetic);

class WordGemm {
 public:
  struct Job {
    Arithmetic arithmetic;
    int64_t m;  // no size is zero
    Panels panels;
    const float* b;
    Rows<float> c;
    const BlockFormula& epilogue;

    // Writes these rows of A as words, without gaps. After all of those, it has `workspace` more
    // floats for each row.
    std::function<void(od::Interval rows, float* words)> stage;
    int64_t workspace = 0;

    // For sums of integers: an int32 to add to each column, and whether they then become floats.
    const float* offsets = nullptr;
    bool gives_floats = true;
    bool keeps_rows_apart = false;  // as in Gemm
  };

  explicit WordGemm(const Context& context) : context_(context) {}

  void Run(const od::Call& call, const Job& job);

 private:
  // oneDNN's bits may depend on the size of a tile, so this cut depends on the shapes alone.
  struct FixedTiles {
    int64_t rows, cols;
    // For whole tiles, and for those at the edges: [is in the last row][is in the last column].
    std::array<std::array<std::optional<dnn::Primitive>, 2>, 2> primitives;
    int64_t scratch_floats = 0;
  };
  using Shape = std::tuple<Arithmetic, int64_t, int64_t, int64_t>;

  std::optional<FixedTiles> MakeTiles(const Job& job) const;
  void RunOnOneDnn(const od::Call& call, const Job& job, const FixedTiles& tiles) const;
  void RunOnOwnLoops(const od::Call& call, const Job& job);
  void FinishIntegers(const Job& job, const Block& block) const;

  const Context& context_;
  PlanCache<Tiling, Tiling::Problem> tilings_;
  PlanCache<std::optional<FixedTiles>, Shape> fixed_tiles_;
};

}  // namespace tuned
