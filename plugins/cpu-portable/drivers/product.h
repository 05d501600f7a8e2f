// Batches of matrix products, shared out among threads.
#pragma once

#include "drivers/basics.h"
#include "drivers/gemm.h"

namespace portable {

// Dense matrices, one after another, which may be stored transposed.
struct Factors {
  const void* elements;
  bool transposed = false;
  // The matrix that each product takes. Without this, they are taken in order.
  const int64_t* picks = nullptr;
};

// Sets `c` to the `count` products. The dtype is one that Gemm takes.
void MultiplyBatch(od::Call& call, od_dtype dtype, int64_t count, GemmSize size, Factors a,
                   Factors b, void* c);

}  // namespace portable
