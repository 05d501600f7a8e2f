#include "table.h"

namespace opdock::testing {
namespace {

constexpr const char* kMatrix = "[2,3] 1 2 3 4 5 6";

TEST(Reduce, Results) {
  ExpectResults({
      {"Sum", {kMatrix, "int32 0"}, {"[3] 5 7 9"}},
      {"Sum", {kMatrix, "int64[1] -1"}, {"[2,1] 6 15"}, {{"keep_dims", true}}},
      {"Sum", {kMatrix, "int32[0]"}, {kMatrix}},
      {"Sum", {"[2,2,2] 1 2 3 4 5 6 7 8", "int32[2] 2 0"}, {"[2] 14 22"}},
      {"Sum", {"[0,2]", "int32 0"}, {"[2] 0 0"}},
      {"Sum", {"complex64[2] 1 2 3 4", "int32 0"}, {"complex64 4 6"}},
      {"Mean", {kMatrix, "int32[2] 0 1"}, {"float 3.5"}},
      {"Mean", {"int8[2] -100 -103", "int32 0"}, {"int8 -101"}},
      {"Mean", {"[0]", "int32 0"}, {"float nan"}},
      {"Mean", {"int32[0]", "int32 0"}, {"int32 0"}},
      {"Prod", {kMatrix, "int32 1"}, {"[2] 6 120"}},
      {"Max", {"[2,2] nan 1 -3 -2", "int32 1"}, {"[2] nan -2"}},
      {"Max", {"[0]", "int32 0"}, {"float -inf"}},
      {"Min", {"uint8[2,2] 4 1 3 2", "int32 0"}, {"uint8[2] 3 1"}},
      {"All", {"bool[2,2] 1 0 1 1", "int32 1"}, {"bool[2] 0 1"}},
      {"Any", {"bool[2,2] 1 0 0 0", "int32 1"}, {"bool[2] 1 0"}},
      {"L2Loss", {kMatrix}, {"float 45.5"}},
      {"BiasAddGrad", {kMatrix}, {"[3] 5 7 9"}},
      {"BiasAddGrad", {"[2,2,2] 1 2 3 4 5 6 7 8"}, {"[2] 14 22"}, {{"data_format", "NCHW"}}},
      {"TileGrad", {"[2,4] 1 2 3 4 5 6 7 8", "int32[2] 2 2"}, {"[1,2] 16 20"}},
      {"TileGrad", {"float 3", "int32[0]"}, {"float 3"}},
  });
}

TEST(Scan, Results) {
  ExpectResults({
      {"ArgMax", {"[2,3] 1 3 3 nan 2 1", "int32 1"}, {"int64[2] 1 1"}},
      {"ArgMin",
       {"int32[2,2] 1 4 2 3", "int32 0"},
       {"int32[2] 0 1"},
       {{"output_type", DType::kInt32}}},
      {"Cumsum", {kMatrix, "int32 0"}, {"[2,3] 1 2 3 5 7 9"}},
      {"Cumsum",
       {kMatrix, "int32 -1"},
       {"[2,3] 5 3 0 11 6 0"},
       {{"exclusive", true}, {"reverse", true}}},
  });
}

TEST(Segments, Results) {
  const char* rows = "[3,2] 1 2 3 4 5 6";
  const char* indices = "int32[5] 2 0 0 1 1";
  const char* ids = "int32[5] 0 2 2 2 2";
  ExpectResults({
      {"UnsortedSegmentSum", {rows, "int32[3] 2 -1 2", "int32 3"}, {"[3,2] 0 0 0 0 6 8"}},
      {"UnsortedSegmentSum", {rows, "int64[3,2] 0 1 0 1 1 1", "int32 2"}, {"[2] 4 17"}},
      {"SparseSegmentSum", {rows, indices, ids}, {"[3,2] 5 6 0 0 8 12"}},
      {"SparseSegmentSum", {rows, "int32[0]", "int32[0]"}, {"[0,2]"}},
      {"SparseSegmentMean", {rows, indices, ids}, {"[3,2] 5 6 0 0 2 3"}},
      {"SparseSegmentSqrtN", {rows, indices, ids}, {"[3,2] 5 6 0 0 4 6"}},
      {"SparseSegmentSumGrad", {rows, indices, ids, "int32 4"}, {"[4,2] 10 12 10 12 1 2 0 0"}},
      {"SparseSegmentMeanGrad", {rows, indices, ids, "int32 3"}, {"[3,2] 2.5 3 2.5 3 1 2"}},
      {"SparseSegmentSqrtNGrad", {rows, indices, ids, "int32 3"}, {"[3,2] 5 6 5 6 1 2"}},
  });
}

TEST(Reduce, Refusals) {
  ExpectRefusals({
      {"Sum", {kMatrix, "int32 2"}, "axis 2 is not in [-2, 2)"},
      {"Sum", {kMatrix, "int32[2] 1 -1"}, "twice"},
      {"BiasAddGrad", {"[1] 1"}, "at least rank 2"},
      {"TileGrad", {kMatrix, "int32[2] 1 2"}, "divide"},
      {"TileGrad", {kMatrix, "int32[2] 0 1"}, "positive"},
      {"ArgMax", {"[2,0]", "int32 1"}, "empty"},
      {"Cumsum", {"float 1", "int32 0"}, "axis 0"},
      {"UnsortedSegmentSum", {kMatrix, "int32[2] 0 2", "int32 2"}, "segment_ids[1] = 2"},
      {"UnsortedSegmentSum", {kMatrix, "int32[3] 0 0 0", "int32 2"}, "must start with"},
      {"UnsortedSegmentSum", {kMatrix, "int32[2] 0 0", "int32 -1"}, "negative"},
      {"SparseSegmentSum", {kMatrix, "int32[1] 2", "int32[1] 0"}, "indices[0] = 2"},
      {"SparseSegmentMean", {kMatrix, "int32[2] 0 1", "int32[2] 1 0"}, "sorted"},
      {"SparseSegmentSumGrad",
       {kMatrix, "int32[1] 0", "int32[1] 2", "int32 1"},
       "segment_ids[0] = 2"},
  });
}

// Each shape takes another way through the driver: shared rows, column blocks, many slabs.
TEST(Reduce, LongSumsRoundOnce) {
  for (const auto& [outer, rows, inner] :
       {std::array{1, 300001, 1}, {2, 50001, 3}, {1, 150, 2100}, {3001, 70, 1}}) {
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
      const Tensor x = Random(dtype, {outer, rows, inner}, 1, 0, 1);
      const std::vector<double> values = ToDoubles(x);
      std::vector<double> sums(outer * inner);
      for (size_t i = 0; i < values.size(); ++i)
        sums[i / inner / rows * inner + i % inner] += values[i];
      EXPECT_TRUE(Near(RunOp("Sum", {x, Tensor::Scalar(1)})[0],
                       FromDoubles(dtype, {outer, inner}, sums), 2e-7));
    }
  }
}

TEST(Segments, ManyRowsAddInOrder) {
  const Tensor data = Random(DType::kFloat32, {9000, 32}, 1);
  const Tensor ids = Random(DType::kInt32, {9000}, 2, 0, 101);
  std::vector<float> sums(101 * 32);
  for (int i = 0; i < data.size(); ++i)
    sums[ids.values<int32_t>()[i / 32] * 32 + i % 32] += data.values<float>()[i];
  EXPECT_TRUE(Same(RunOp("UnsortedSegmentSum", {data, ids, Tensor::Scalar(101)})[0],
                   Tensor::Of({101, 32}, sums)));
}

}  // namespace
}  // namespace opdock::testing
