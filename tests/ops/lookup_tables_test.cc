#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Tables, AreFilledFromColumnsOfAFile) {
  const TempFolder folder;
  const Tensor file = Tensor::Scalar(folder.Write("words", "a\t7\r\nb\t8\nc\tx\n").string());
  for (const std::string version : {"", "V2"}) {
    Bench bench;
    const auto fill = [&](const Attrs& attrs) {
      const Output table =
          bench.graph.Add("HashTable" + version, {},
                          {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt64}});
      bench.Run("InitializeTableFromTextFile" + version, {table, bench.graph.Constant(file)}, {},
                attrs);
      return bench.Run("LookupTableFind" + version, {table}, {"{'b','c'}", "int64:-1"});
    };
    ExpectTensors(fill({{"key_index", 0}, {"value_index", -1}, {"offset", 10}}), {"int64:{11,12}"});
    ExpectTensors(fill({{"key_index", 0}, {"value_index", 1}, {"vocab_size", 2}}),
                  {"int64:{8,-1}"});
    EXPECT_TRUE(Refuses("'x' on line 3", [&] { fill({{"key_index", 0}, {"value_index", 1}}); }));
    EXPECT_TRUE(Refuses("no column 2", [&] { fill({{"key_index", 2}, {"value_index", -1}}); }));
  }
}

TEST(Tables, KeepTheirEntriesAsTheyGrow) {
  Bench bench;
  Graph& graph = bench.graph;
  const Output table = graph.Add("MutableHashTableV2", {},
                                 {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt64}});
  const Output numbers = graph.Add("Placeholder", {}, {{"dtype", DType::kInt64}});
  const Output keys = graph.Add("AsString", {numbers});
  const Operation insert = graph.Add("LookupTableInsertV2", {table, keys, numbers});
  const Output found =
      graph.Add("LookupTableFindV2", {table, keys, graph.Constant(Literal("int64:-1"))});
  const auto batch = [](unsigned seed) { return Random(DType::kInt64, {500}, seed, 0, 1e5); };
  for (unsigned seed = 0; seed < 20; ++seed)
    bench.session.Run({{numbers, batch(seed)}}, {}, {insert});
  for (unsigned seed = 0; seed < 20; ++seed)
    EXPECT_TRUE(Same(bench.session.Run({{numbers, batch(seed)}}, {found})[0], batch(seed)));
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
                {"int64:{2,-1,0}", "int32:2"});
  ExpectTensors(remap("a\nb c\n", 3, 1), {"int64:{-1,-1,0}", "int32:1"});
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
