#include "ops/bench.h"

namespace opdock::testing {
namespace {

// The values of the cross of dense columns: hashes if there are buckets, and else strings.
Tensor Cross(const std::vector<Tensor>& columns, int buckets = 0) {
  return RunOp("SparseCross", columns,
               {{"N", 0},
                {"sparse_types", std::vector<DType>()},
                {"hashed_output", buckets > 0},
                {"num_buckets", buckets},
                {"hash_key", int64_t{0xDECAFCAFFE}},
                {"out_type", buckets > 0 ? DType::kInt64 : DType::kString},
                {"internal_type", DType::kInt64}})[1];
}

TEST(Cross, ALargeBatchIsItsRowsInOrder) {
  constexpr int kRows = 3000;
  const std::vector<Tensor> columns = {Random(DType::kInt64, {kRows, 3}, 1, -1e6, 1e6),
                                       Random(DType::kInt64, {kRows, 4}, 2, 0, 100)};
  std::vector<std::string> texts;
  std::array<std::vector<int64_t>, 2> pairs;
  for (int i = 0; i < kRows * 12; ++i) {
    pairs[0].push_back(columns[0].values<int64_t>()[i / 4]);
    pairs[1].push_back(columns[1].values<int64_t>()[i / 12 * 4 + i % 4]);
    texts.push_back(std::to_string(pairs[0].back()) + "_X_" + std::to_string(pairs[1].back()));
  }
  EXPECT_TRUE(Same(Cross(columns), Tensor::Strings({kRows * 12}, texts)));
  const std::vector<Tensor> singles = {Tensor::Of({kRows * 12, 1}, pairs[0]),
                                       Tensor::Of({kRows * 12, 1}, pairs[1])};
  EXPECT_TRUE(Same(Cross(columns, 9973), Cross(singles, 9973)));
}

}  // namespace
}  // namespace opdock::testing
