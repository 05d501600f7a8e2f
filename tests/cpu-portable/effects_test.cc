// Ops that reach outside the graph: files, tables from files and printing.
#include "table.h"

namespace opdock::testing {
namespace {

Tensor Text(const std::string& text) { return Tensor::Strings({}, {text}); }

TEST(Files, AreWrittenWithTheirFoldersAndReadBack) {
  const TempFolder folder;
  const Tensor path = Text(folder.path() / "a/b/file");
  EXPECT_TRUE(Fails(Code::kNotFound, {"cannot read"}, [&] { RunOp("ReadFile", {path}); }));
  const Tensor content = Text(std::string(40000, 'x') + '\0');
  RunOp("WriteFile", {path, content});
  EXPECT_TRUE(Same(RunOp("ReadFile", {path})[0], content));
}

TEST(Tables, AreFilledFromColumnsOfAFile) {
  const TempFolder folder;
  const std::string file = "string " + folder.Write("words", "a\t7\r\nb\t8\nc\tx\n").string();
  for (const std::string version : {"", "V2"}) {
    Bench bench;
    const auto fill = [&](const Attrs& attrs) {
      const Output table =
          bench.graph().Add("HashTable" + version, {},
                            {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt64}});
      bench.Run("InitializeTableFromTextFile" + version, {table}, {file.c_str()}, attrs);
      return bench.Run("LookupTableFind" + version, {table}, {"string[2] b c", "int64 -1"});
    };
    ExpectTensors(fill({{"key_index", 0}, {"value_index", -1}, {"offset", 10}}),
                  {"int64[2] 11 12"});
    ExpectTensors(fill({{"key_index", 0}, {"value_index", 1}, {"vocab_size", 2}}),
                  {"int64[2] 8 -1"});
    EXPECT_TRUE(Refuses("'x' on line 3", [&] { fill({{"key_index", 0}, {"value_index", 1}}); }));
    EXPECT_TRUE(Refuses("no column 2", [&] { fill({{"key_index", 2}, {"value_index", -1}}); }));
  }
}

TEST(Tables, KeepTheirEntriesAsTheyGrow) {
  Bench bench;
  Graph& graph = bench.graph();
  const Output table = graph.Add("MutableHashTableV2", {},
                                 {{"key_dtype", DType::kString}, {"value_dtype", DType::kInt64}});
  const Output numbers = graph.Add("Placeholder", {}, {{"dtype", DType::kInt64}});
  const Output keys = graph.Add("AsString", {numbers});
  const Operation insert = graph.Add("LookupTableInsertV2", {table, keys, numbers});
  const Output found =
      graph.Add("LookupTableFindV2", {table, keys, graph.Constant(Literal("int64 -1"))});
  const auto batch = [](unsigned seed) { return Random(DType::kInt64, {500}, seed, 0, 1e5); };
  for (unsigned seed = 0; seed < 20; ++seed)
    bench.session().Run({{numbers, batch(seed)}}, {}, {insert});
  for (unsigned seed = 0; seed < 20; ++seed)
    EXPECT_TRUE(Same(bench.session().Run({{numbers, batch(seed)}}, {found})[0], batch(seed)));
}

TEST(Printing, GoesToStandardError) {
  ::testing::internal::CaptureStderr();
  ExpectResults({{"Print", {"float 1", "int32[4] 1 2 3 4"}, {"float 1"}, {{"message", "x="}}},
                 {"PrintV2", {"string done"}, {}}});
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "x=[1 2 3...]\ndone\n");
}

}  // namespace
}  // namespace opdock::testing
