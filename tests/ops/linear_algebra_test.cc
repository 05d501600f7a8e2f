// Matrices that are too large to write as examples, and results that are unique only in products.
#include "ops/bench.h"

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

// Few distinct elements, in a pattern, give repeated singular values and a low rank.
Tensor PatternedMatrix(int64_t n, int64_t pattern) {
  std::vector<double> elements(n * n);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      elements[i * n + j] = (i * j + i) % pattern == 0 || (i == j && pattern % 2 == 0) ? 1 : 0;
    }
  }
  return FromDoubles(DType::kFloat64, {n, n}, elements);
}

TEST(LinearAlgebra, SingularVectorsRebuildMatricesOfLowRank) {
  for (int64_t n = 16; n < 80; n += 9) {
    for (int64_t pattern = 1; pattern < 12; ++pattern) {
      const Tensor a = PatternedMatrix(n, pattern);
      const std::vector<Tensor> svd = RunOp("Svd", {a});
      const Tensor scaled = RunOp("Mul", {svd[1], svd[0]})[0];
      EXPECT_TRUE(Near(RunOp("MatMul", {scaled, svd[2]}, {{"transpose_b", true}})[0], a, 1e-9))
          << "side " << n << ", pattern " << pattern;
    }
  }
}

// The phase of a complex vector is arbitrary, but cancels where the matrix is rebuilt. So the
// gradient through the factors must be that of doing nothing.
TEST(LinearAlgebra, GradientsThroughComplexVectorsRebuildTheSeed) {
  for (const std::string op : {"Svd", "Eig"}) {
    Bench bench;
    Graph& graph = bench.graph;
    const Output a = graph.Constant(Random(DType::kComplex128, {4, 4}, 1));
    const Operation factors =
        graph.Add(op, {a}, op == "Eig" ? Attrs{{"Tout", DType::kComplex128}} : Attrs{});
    const Output left = graph.Add("Mul", {factors.output(1), factors.output(0)});
    const Output right =
        op == "Svd"
            ? factors.output(2)
            : graph.Add("MatrixInverse", {factors.output(1)}, {{"adjoint", true}}).output(0);
    const Output rebuilt = graph.Add("BatchMatMulV2", {left, right}, {{"adj_y", true}});
    const Tensor seed = Random(DType::kComplex128, {4, 4}, 2);
    const Output gradient = graph.AddGradients({rebuilt}, {a}, {graph.Constant(seed)})[0];
    EXPECT_TRUE(Near(bench.Fetch(gradient)[0], seed, 1e-10)) << op;
  }
}

TEST(LinearAlgebra, ARunWithoutThePluginNamesIt) {
  const Runtime bare({.defaults = false, .plugins = {{"std-ops"}, {"cpu-portable"}}});
  EXPECT_TRUE(Fails(Code::kNotFound, {"needs the plugin cpu-linalg: list it"},
                    [&] { RunOp("Cholesky", {Literal("{{1}}")}, {}, bare); }));
}

}  // namespace
}  // namespace opdock::testing
