// Systems that are too large to write as examples: several panels wide, or shared among threads.
#include "support/support.h"

namespace opdock::testing {
namespace {

TEST(LinearAlgebra, SolvesLargeSystemsAlikeOnAnyNumberOfThreads) {
  const Runtime one({.threads = 1, .plugins = {{"cpu-portable"}}});
  const Runtime three({.threads = 3, .plugins = {{"cpu-portable"}}});
  for (const DType dtype : {DType::kFloat64, DType::kComplex128}) {
    for (const int64_t n : {33, 150}) {
      const Tensor a = Random(dtype, {3, n, n}, 1);
      const Tensor b = Random(dtype, {3, n, n + 1}, 2);
      const Tensor x = RunOp("MatrixSolve", {a, b}, {{"adjoint", true}}, one)[0];
      EXPECT_TRUE(Near(RunOp("BatchMatMul", {a, x}, {{"adj_x", true}})[0], b, 1e-9));
      EXPECT_TRUE(Same(RunOp("MatrixSolve", {a, b}, {{"adjoint", true}}, three)[0], x));
    }
  }
}

}  // namespace
}  // namespace opdock::testing
