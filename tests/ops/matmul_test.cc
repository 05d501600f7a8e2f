#include "ops/bench.h"

namespace opdock::testing {
namespace {

// The sizes leave a remainder in every tile, panel and block.
TEST(MatMul, MatchesThePlainLoop) {
  constexpr int kRows = 133;
  constexpr int kDepth = 261;
  constexpr int kColumns = 75;
  for (const bool transposed : {false, true}) {
    const Tensor a =
        Random(DType::kFloat32, transposed ? Shape{kDepth, kRows} : Shape{kRows, kDepth}, 1);
    const Tensor b =
        Random(DType::kFloat32, transposed ? Shape{kColumns, kDepth} : Shape{kDepth, kColumns}, 2);
    const float* x = a.values<float>().data();
    const float* y = b.values<float>().data();
    std::vector<double> wanted(kRows * kColumns);
    for (int i = 0; i < kRows * kColumns; ++i) {
      const int row = i / kColumns;
      const int column = i % kColumns;
      for (int k = 0; k < kDepth; ++k) {
        wanted[i] += transposed ? x[k * kRows + row] * y[column * kDepth + k]
                                : x[row * kDepth + k] * y[k * kColumns + column];
      }
    }
    EXPECT_TRUE(
        Near(RunOp("MatMul", {a, b}, {{"transpose_a", transposed}, {"transpose_b", transposed}})[0],
             FromDoubles(DType::kFloat32, {kRows, kColumns}, wanted), 1e-5));
  }
}

}  // namespace
}  // namespace opdock::testing
