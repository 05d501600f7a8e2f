// Feature crosses, word vectors and vocabularies.
#include "table.h"

namespace opdock::testing {
namespace {

struct SparseColumn {
  const char* indices;
  const char* values;
  const char* shape;
};

std::vector<Tensor> Cross(const std::string& op, const std::vector<SparseColumn>& sparse,
                          const std::vector<Tensor>& dense, const std::vector<const char*>& others,
                          const Attrs& attrs = {}) {
  Graph graph(Portable());
  std::vector<Feed> feeds;
  const auto feed = [&](const Tensor& value) {
    feeds.push_back({graph.Add("Placeholder", {}, {{"dtype", value.dtype()}}), value});
    return feeds.back().output;
  };
  std::array<std::vector<Output>, 4> lists;
  for (const SparseColumn& column : sparse) {
    lists[0].push_back(feed(Literal(column.indices)));
    lists[1].push_back(feed(Literal(column.values)));
    lists[2].push_back(feed(Literal(column.shape)));
  }
  for (const Tensor& column : dense) lists[3].push_back(feed(column));
  OperationBuilder builder = graph.NewOperation(op);
  for (const std::vector<Output>& list : lists) builder.InputList(list);
  for (const char* other : others) builder.Input(feed(Literal(other)));
  for (const auto& [name, value] : attrs) builder.Attr(name, value);
  const Operation node = builder.Finish();
  return Session(graph).Run(feeds, node.outputs());
}

Attrs CrossAttrs(DType out_type, int buckets = 0, DType internal_type = DType::kInt64) {
  return {{"hashed_output", out_type == DType::kInt64},
          {"num_buckets", buckets},
          {"hash_key", int64_t{0xDECAFCAFFE}},
          {"out_type", out_type},
          {"internal_type", internal_type}};
}

TEST(Cross, JoinsText) {
  const SparseColumn words = {"int64[3,2] 0 0 0 1 2 0", "string[3] a bb ''", "int64[2] 3 2"};
  const Tensor numbers = Literal("int64[3,2] 1 -20 3 4 5 6");
  ExpectTensors(Cross("SparseCross", {words}, {numbers}, {}, CrossAttrs(DType::kString)),
                {"int64[6,2] 0 0 0 1 0 2 0 3 2 0 2 1",
                 "string[6] a_X_1 a_X_-20 bb_X_1 bb_X_-20 _X_5 _X_6", "int64[2] 3 4"});
  ExpectTensors({Cross("SparseCrossV2", {},
                       Literals({"string[1,2] a bb", "string[1,2] ccc d", "int64[1,2] 1 22"}),
                       {"string +"})[1]},
                {"string[8] a+ccc+1 a+ccc+22 a+d+1 a+d+22 bb+ccc+1 bb+ccc+22 bb+d+1 bb+d+22"});
  ExpectTensors(Cross("SparseCross", {}, {}, {}, CrossAttrs(DType::kString)),
                {"int64[0,2]", "string[0]", "int64[2] 0 0"});
}

// The hashes are those that TensorFlow gives.
TEST(Cross, Hashes) {
  const std::vector<Tensor> columns =
      Literals({"string[3,1] a b c", "string[3,1] d e e", "string[3,1] f g g"});
  ExpectTensors({Cross("SparseCross", {}, columns, {}, CrossAttrs(DType::kInt64))[1]},
                {"int64[3] 5684865645872741371 1392610987527938559 6629649657679214674"});
  ExpectTensors({Cross("SparseCross", {}, columns, {}, CrossAttrs(DType::kInt64, 1000))[1]},
                {"int64[3] 178 366 674"});

  const std::vector<SparseColumn> sparse = {
      {"int64[2,2] 0 0 0 1", "string[2] a a_longer_token", "int64[2] 1 2"},
      {"int64[1,2] 0 0", "int64[1] 1099511627783", "int64[2] 1 1"}};
  ExpectTensors({Cross("SparseCrossHashed", sparse, Literals({"string[1,1] d", "int64[1,1] -5"}),
                       {"int64 0", "bool 0", "int64[2] 11 29"})[1]},
                {"int64[2] 5201225376493190843 4464738201827716385"});
  ExpectTensors({Cross("SparseCrossHashed", sparse, Literals({"string[1,1] d"}),
                       {"int64 1000", "bool 1", "int64[2] 11 29"})[1]},
                {"int64[2] 976 371"});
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
  EXPECT_TRUE(Same(Cross("SparseCross", {}, columns, {}, CrossAttrs(DType::kString))[1],
                   Tensor::Strings({kRows * 12}, texts)));
  const std::vector<Tensor> singles = {Tensor::Of({kRows * 12, 1}, pairs[0]),
                                       Tensor::Of({kRows * 12, 1}, pairs[1])};
  const Attrs hashed = CrossAttrs(DType::kInt64, 9973);
  EXPECT_TRUE(Same(Cross("SparseCross", {}, columns, {}, hashed)[1],
                   Cross("SparseCross", {}, singles, {}, hashed)[1]));
}

TEST(Cross, Refusals) {
  const std::vector<std::pair<SparseColumn, const char*>> mistakes = {
      {{"int64[2,2] 1 0 0 0", "string[2] a b", "int64[2] 2 1"}, "in order"},
      {{"int64[1,2] 2 0", "string[1] a", "int64[2] 2 1"}, "in row 2"},
      {{"int64[1,2] 0 0", "string[2] a b", "int64[2] 2 1"}, "indices"},
      {{"int64[1,2] 0 0", "string[1] a", "int64[1] 2"}, "shape"},
      {{"int64[0,2]", "string[0]", "int64[2] -1 1"}, "negative batch size"},
      {{"int64[0,2]", "string[0]", "int64[2] 3 1"}, "batch size 2"},
      {{"int64[0,2]", "int64[0]", "int64[2] 2 1"}, "internal_type"}};
  for (const auto& mistake : mistakes) {
    EXPECT_TRUE(Refuses(mistake.second, [&] {
      Cross("SparseCross", {mistake.first}, {Literal("string[2,1] x y")}, {},
            CrossAttrs(DType::kString, 0, DType::kString));
    }));
  }
  EXPECT_TRUE(Refuses(
      "salt", [] { Cross("SparseCrossHashed", {}, {}, {"int64 0", "bool 1", "int64[1] 1"}); }));
}

// Both dot products are 0, so each step has a size of lr / 2. Only word 1 can be drawn.
TEST(NegTrain, StepsTowardsTheLabelAndAwayFromNoise) {
  Bench bench;
  const Operation in = bench.Variable("[2,2] 1 0 9 9");
  const Operation out = bench.Variable("[2,2] 0 2 0 6");
  const Attrs attrs = {{"vocab_count", Ints({0, 5})}, {"num_negative_samples", 1}};
  EXPECT_TRUE(Refuses("labels[1] = 2", [&] {
    bench.Run("NegTrain", {in, out}, {"int32[2] 0 0", "int32[2] 0 2", "float 1"}, attrs);
  }));
  bench.Run("NegTrain", {in, out}, {"int32[1] 0", "int32[1] 0", "float 1"}, attrs);
  ExpectTensors(bench.Fetch(in), {"[2,2] 1 -2 9 9"});
  ExpectTensors(bench.Fetch(out), {"[2,2] 0.5 2 -0.5 6"});
}

// At so small a rate every draw moves its word by lr / 2, which counts the draws.
TEST(NegTrain, DrawsByCountToTheThreeQuarters) {
  Bench bench;
  const Operation in = bench.Variable("[4,1] 1 1 1 1");
  const Operation out = bench.Variable("[4,1] 0 0 0 0");
  bench.Run("NegTrain", {in, out}, {"int32[1] 0", "int32[1] 0", "float 2e-8"},
            {{"vocab_count", Ints({0, 1, 16, 81})}, {"num_negative_samples", 36000}});
  const std::vector<double> moved = ToDoubles(bench.Fetch(out)[0]);
  for (int word = 1; word < 4; ++word)
    EXPECT_NEAR(-moved[word] / 1e-8, 1000 * word * word * word, 300);
}

TEST(SdcaShrinkL1, ShrinksEachVariable) {
  Bench bench;
  const Operation a = bench.Variable("[3] -2 0.25 3");
  const Operation b = bench.Variable("float 1");
  bench.Run("SdcaShrinkL1", {a, b}, {}, {{"l1", 1.0}, {"l2", 2.0}});
  ExpectTensors(bench.Fetch(a), {"[3] -1.5 0 2.5"});
  ExpectTensors(bench.Fetch(b), {"float 0.5"});
}

TEST(GenerateVocabRemapping, MatchesWholeLines) {
  const TempFolder folder;
  const Tensor fresh = Tensor::Scalar(folder.Write("new.txt", "skipped\nb c\nz\na\n").string());
  const auto remap = [&](std::string_view old, int count, int old_size = -1) {
    return RunOp("GenerateVocabRemapping",
                 {fresh, Tensor::Scalar(folder.Write("old.txt", old).string())},
                 {{"new_vocab_offset", 1}, {"num_new_vocab", count}, {"old_vocab_size", old_size}});
  };
  ExpectTensors(remap("\xEF\xBB\xBF"
                      "a\r\nb\r\nb c",
                      3),
                {"int64[3] 2 -1 0", "int32 2"});
  ExpectTensors(remap("a\nb c\n", 3, 1), {"int64[3] -1 -1 0", "int32 1"});
  EXPECT_TRUE(Refuses("new.txt", [&] { remap("a\n", 4); }));
  EXPECT_TRUE(Refuses("old_vocab_size", [&] { remap("a\n", 1, 2); }));
  EXPECT_TRUE(Refuses("line 2", [&] { remap("a\n\nb\n", 1); }));
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"lines 1 and 3"}, [&] { remap("a\nb\na\n", 1); }));
  EXPECT_TRUE(Fails(Code::kOutOfRange, {"old.txt"}, [&] { remap("", 1); }));
  EXPECT_TRUE(Fails(Code::kNotFound, {"absent"}, [&] {
    RunOp("GenerateVocabRemapping", {fresh, Tensor::Scalar((folder.path() / "absent").string())},
          {{"new_vocab_offset", 0}, {"num_new_vocab", 1}});
  }));
}

}  // namespace
}  // namespace opdock::testing
