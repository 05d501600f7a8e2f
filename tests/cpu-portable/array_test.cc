// Ops that move elements or describe shapes.
#include "table.h"

namespace opdock::testing {
namespace {

constexpr const char* kMatrix = "[2,3] 1 2 3 4 5 6";
constexpr const char* kWords = "string[2,2] a b c d";

TEST(Shapes, Results) {
  ExpectResults({
      {"Shape", {kMatrix}, {"int64[2] 2 3"}, {{"out_type", DType::kInt64}}},
      {"ShapeN", {kMatrix, "float 1"}, {"int32[2] 2 3", "int32[0]"}},
      {"Size", {kMatrix}, {"int32 6"}},
      {"Rank", {kWords}, {"int32 2"}},
      {"Reshape", {kMatrix, "int32[2] -1 2"}, {"[3,2] 1 2 3 4 5 6"}},
      {"Reshape", {"[0,6]", "int32[3] 0 -1 2"}, {"[0,3,2]"}},
      {"Reshape", {"[0,6]", "int32[2] -1 2"}, {"[0,2]"}},
      {"ExpandDims", {"[2] 1 2", "int32 -1"}, {"[2,1] 1 2"}},
      {"Squeeze", {"[1,2,1] 1 2"}, {"[2] 1 2"}},
      {"Squeeze", {"[1,2,1] 1 2"}, {"[1,2] 1 2"}, {{"squeeze_dims", Ints({-1})}}},
      {"BroadcastArgs", {"int32[2] 2 1", "int32[1] 3"}, {"int32[2] 2 3"}},
      {"BroadcastGradientArgs", {"int32[3] 2 1 4", "int32[2] 3 1"}, {"int32[1] 1", "int32[2] 0 2"}},
      {"ConcatOffset",
       {"int32 1", "int32[2] 2 3", "int32[2] 2 5"},
       {"int32[2] 0 0", "int32[2] 0 3"}},
      {"InvertPermutation", {"int32[3] 2 0 1"}, {"int32[3] 1 2 0"}},
  });
}

TEST(Shapes, Refusals) {
  ExpectRefusals({
      {"Shape", {"[0,3000000000]"}, "ask for int64"},
      {"Reshape", {kMatrix, "int32[2] 4 -1"}, "do not fit"},
      {"Reshape", {kMatrix, "int32[2] -1 -1"}, "one -1"},
      {"Reshape", {kMatrix, "int64[2] 4294967296 4294967296"}, "too large"},
      {"ExpandDims", {kMatrix, "int32 3"}, "dim 3"},
      {"Squeeze", {kMatrix}, "size 1", {{"squeeze_dims", Ints({0})}}},
      {"BroadcastGradientArgs", {"int32[1] 2", "int32[1] 3"}, "do not broadcast"},
      {"ConcatOffset", {"int32 0", "int32[2] 2 3", "int32[2] 2 5"}, "must be [2,3]"},
      {"InvertPermutation", {"int32[2] 1 1"}, "twice"},
      {"InvertPermutation", {"int32[2] 0 2"}, "x[1] = 2"},
  });
}

TEST(Fill, Results) {
  ExpectResults({
      {"Fill", {"int32[2] 1 3", "string x"}, {"string[1,3] x x x"}},
      {"ZerosLike", {"string[2] a b"}, {"string[2] '' ''"}},
      {"OnesLike", {"complex64[2] 5 5 5 5"}, {"complex64[2] 1 0 1 0"}},
      {"Range", {"int32 5", "int32 0", "int32 -2"}, {"int32[3] 5 3 1"}},
      {"Range",
       {"int32 -2000000000", "int32 2000000001", "int32 2000000000"},
       {"int32[3] -2e9 0 2e9"}},
      {"Range", {"float 0", "float 1", "float 0.4"}, {"[3] 0 0.4 0.8"}},
      {"OneHot", {"int64[3] 1 -1 2", "int32 2", "float 5", "float 1"}, {"[3,2] 1 5 1 1 1 1"}},
      {"OneHot",
       {"uint8[3] 1 0 1", "int32 2", "bool 1", "bool 0"},
       {"bool[2,3] 0 1 0 1 0 1"},
       {{"axis", 0}}},
  });
}

TEST(Fill, Refusals) {
  ExpectRefusals({
      {"Fill", {"int32[1] -1", "float 1"}, "negative"},
      {"Fill", {"int32[1] 1", "[0]"}, "scalar"},
      {"Range", {"int32 0", "int32 1", "int32 0"}, "delta"},
      {"Range", {"int32 0", "int32 1", "int32 -1"}, "do not lead"},
      {"Range", {"float 0", "float inf", "float 1"}, "too many"},
      {"OneHot", {"int64 0", "int32 -1", "float 1", "float 0"}, "negative"},
  });
}

TEST(Concat, Results) {
  ExpectResults({
      {"Concat", {"int32 0", kWords, "string[1,2] e f"}, {"string[3,2] a b c d e f"}},
      {"ConcatV2", {kMatrix, "[2,0]", "[2,1] 7 8", "int32 -1"}, {"[2,4] 1 2 3 7 4 5 6 8"}},
      {"Pack", {"[2] 1 2", "[2] 3 4"}, {"[2,2] 1 3 2 4"}, {{"axis", -1}}},
      {"Unpack", {kWords}, {"string[2] a c", "string[2] b d"}, {{"num", 2}, {"axis", 1}}},
      {"Split", {"int32 0", kMatrix}, {"[1,3] 1 2 3", "[1,3] 4 5 6"}, {{"num_split", 2}}},
      {"SplitV",
       {kMatrix, "int32[3] -1 0 1", "int32 1"},
       {"[2,2] 1 2 4 5", "[2,0]", "[2,1] 3 6"},
       {{"num_split", 3}}},
  });
}

TEST(Concat, Refusals) {
  ExpectRefusals({
      {"ConcatV2", {kMatrix, "[1,2] 1 2", "int32 0"}, "values[1] has shape [1,2]"},
      {"ConcatV2", {kMatrix, "float 1", "int32 1"}, "values[1] has shape []"},
      {"Pack", {kMatrix, "float 1"}, "must have shape [2,3]"},
      {"Unpack", {kMatrix}, "num = 3", {{"num", 3}}},
      {"Split", {"int32 1", kMatrix}, "equal parts", {{"num_split", 2}}},
      {"SplitV", {kMatrix, "int32[2] 4 -1", "int32 1"}, "add up to 3", {{"num_split", 2}}},
  });
}

TEST(Rearrange, Results) {
  ExpectResults({
      {"Transpose", {kMatrix, "int32[2] 1 0"}, {"[3,2] 1 4 2 5 3 6"}},
      {"Transpose", {"[1,2] 1 2", "int32[2] 1 0"}, {"[2,1] 1 2"}},
      {"ReverseV2", {kWords, "int32[1] -1"}, {"string[2,2] b a d c"}},
      {"ReverseV2", {kMatrix, "int32[2] 0 1"}, {"[2,3] 6 5 4 3 2 1"}},
      {"Tile", {"int8[2,1] 1 2", "int32[2] 2 2"}, {"int8[4,2] 1 1 2 2 1 1 2 2"}},
      {"Tile", {kMatrix, "int32[2] 0 2"}, {"[0,6]"}},
      {"BroadcastTo", {"[2,1] 1 2", "int32[3] 2 2 2"}, {"[2,2,2] 1 1 2 2 1 1 2 2"}},
      {"Slice", {kMatrix, "int32[2] 0 1", "int32[2] -1 2"}, {"[2,2] 2 3 5 6"}},
      {"StridedSlice",
       {kMatrix, "int32[2] 1 -1", "int32[2] 2 0", "int32[2] 1 -2"},
       {"[2] 6 4"},
       {{"shrink_axis_mask", 1}, {"end_mask", 2}}},
      {"StridedSliceGrad",
       {"int32[1] 4", "int32[1] 3", "int32[1] 0", "int32[1] -2", "[2] 7 8"},
       {"[4] 0 8 0 7"}},
      {"Pad", {"[1,2] 1 2", "int32[2,2] 1 0 0 1"}, {"[2,3] 0 0 0 1 2 0"}},
      {"PadV2", {"string[1] a", "int64[1,2] 1 2", "string -"}, {"string[4] - a - -"}},
  });
}

TEST(Rearrange, Refusals) {
  ExpectRefusals({
      {"Transpose", {kMatrix, "int32[2] 1 1"}, "no permutation"},
      {"Transpose", {kMatrix, "int32[1] 0"}, "2 elements"},
      {"ReverseV2", {kMatrix, "int32[2] 1 -1"}, "twice"},
      {"Tile", {kMatrix, "int32[2] 1 -1"}, "negative"},
      {"Tile", {kMatrix, "int64[2] 1 9000000000000000000"}, "too large"},
      {"BroadcastTo", {kMatrix, "int32[2] 2 1"}, "does not broadcast"},
      {"Slice", {kMatrix, "int32[2] 1 0", "int32[2] 2 1"}, "does not fit"},
      {"StridedSlice", {kMatrix, "int32[1] 0", "int32[1] 1", "int32[1] 0"}, "must not be 0"},
      {"StridedSliceGrad", {"int32[1] 4", "int32[1] 0", "int32[1] 4", "int32[1] 1", "[1] 7"}, "dy"},
      {"Pad", {"[1] 1", "int32[1,2] -1 1"}, "negative"},
  });
}

TEST(Rearrange, TransposesAcrossChunks) {
  const Tensor x = Random(DType::kInt16, {31, 67, 73}, 1, 0, 30000);
  std::vector<int16_t> wanted(x.size());
  for (int i = 0; i < x.size(); ++i) wanted[i % 73 * 31 * 67 + i / 73] = x.values<int16_t>()[i];
  EXPECT_TRUE(Same(RunOp("Transpose", {x, Literal("int32[3] 2 0 1")})[0],
                   Tensor::Of({73, 31, 67}, wanted)));
}

TEST(Gather, Results) {
  ExpectResults({
      {"Gather", {kWords, "int32[3] 1 1 0"}, {"string[3,2] c d c d a b"}},
      {"GatherV2", {kMatrix, "int64 2", "int32 -1"}, {"[2] 3 6"}},
      {"GatherV2",
       {kMatrix, "int32[2,2] 2 0 1 1", "int32 1"},
       {"[2,2] 3 1 5 5"},
       {{"batch_dims", 1}}},
      {"DynamicStitch",
       {"int32[2] 0 3", "int32 0", "[2,1] 1 2", "[1] 9"},
       {"[4,1] 9 0 0 2"},
       {{"N", 2}}},
      {"Unique", {"string[4] b a b c"}, {"string[3] b a c", "int32[4] 0 1 0 2"}},
      {"Unique", {"[4] 0 nan -0 nan"}, {"[3] 0 nan nan", "int32[4] 0 1 0 2"}},
      {"Unique", {"int64[0]"}, {"int64[0]", "int32[0]"}},
  });
}

TEST(Gather, Refusals) {
  ExpectRefusals({
      {"Gather", {kMatrix, "int32[2] 0 -1"}, "indices[1] = -1 is not in [0, 2)"},
      {"Gather", {"float 1", "int32 0"}, "params"},
      {"GatherV2", {kMatrix, "int32[1,1] 0", "int32 1"}, "batch sizes", {{"batch_dims", 1}}},
      {"DynamicStitch", {"int32 -1", "float 1"}, "negative", {{"N", 1}}},
      {"DynamicStitch", {"int32[2] 0 1", "[1] 1"}, "must have shape [2]", {{"N", 1}}},
      {"Unique", {kMatrix}, "rank 1"},
  });
}

// The fingerprints are those that TensorFlow gives.
TEST(Strings, Results) {
  ExpectResults({
      {"StringJoin", {"string p", "string[2] a ''"}, {"string[2] p/a p/"}, {{"separator", "/"}}},
      {"Add", {"string[2,1] a b", "string[2] x y"}, {"string[2,2] ax ay bx by"}},
      {"ShardedFilename", {"string m", "int32 3", "int32 123456"}, {"string m-00003-of-123456"}},
      {"ShardedFilespec", {"string m", "int32 12"}, {"string m-????\?-of-00012"}},
      {"StringToHashBucketFast",
       {"string[2] '' abcde"},
       {"int64[2] 16463 1236"},
       {{"num_buckets", 65536}}},
  });
  const Tensor prints = RunOp("SdcaFprint", {Literal("string[1] abcdefghijklmnopqrst")})[0];
  EXPECT_TRUE(Same(prints, Tensor::Of<int64_t>({1, 2}, {static_cast<int64_t>(0xe61905d41903cc3f),
                                                        0x159d0a6abb74f200})));
  EXPECT_NO_THROW(RunOp("Assert", Literals({"bool 1", "float 1"})));
}

TEST(Strings, Refusals) {
  ExpectRefusals({
      {"StringJoin", {"string[1] a", "string[2] a b"}, "must have shape [1]"},
      {"ShardedFilename", {"string[0]", "int32 0", "int32 1"}, "basename"},
      {"SdcaFprint", {"string a"}, "rank 1"},
      {"Assert", {"bool 0", "string why", kMatrix}, "[why] [1 2 3...]"},
  });
}

}  // namespace
}  // namespace opdock::testing
