#include <random>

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

// A mutable table from strings to strings, with a node for each op.
class TextTable {
 public:
  explicit TextTable(bool is_dense, const Runtime& runtime = Portable()) : graph_(runtime) {
    const Attrs dtypes = {{"key_dtype", DType::kString}, {"value_dtype", DType::kString}};
    Attrs dense = dtypes;
    dense.insert({"initial_num_buckets", 4});
    const Output table = is_dense
                             ? graph_.Add("MutableDenseHashTableV2", {Text(""), Text("-")}, dense)
                             : graph_.Add("MutableHashTableV2", {}, dtypes);
    insert_ = graph_.Add("LookupTableInsertV2", {table, keys_, values_});
    remove_ = graph_.Add("LookupTableRemoveV2", {table, keys_});
    find_ = graph_.Add("LookupTableFindV2", {table, keys_, Text("absent")});
    size_ = graph_.Add("LookupTableSizeV2", {table});
    export_ = graph_.Add("LookupTableExportV2", {table},
                         {{"Tkeys", DType::kString}, {"Tvalues", DType::kString}});
  }

  using Texts = std::vector<std::string>;
  void Insert(const Texts& keys, const Texts& values) {
    session_.Run({{keys_, List(keys)}, {values_, List(values)}}, {}, {insert_});
  }
  void Remove(const Texts& keys) { session_.Run({{keys_, List(keys)}}, {}, {remove_}); }
  std::string Find(const std::string& key) {
    const Tensor found = session_.Run({{keys_, List({key})}}, {find_})[0];
    return std::string(found.values<String>()[0].view());
  }
  int64_t size() { return session_.Run({}, {size_})[0].scalar<int64_t>(); }
  // Without the buckets that hold no entry.
  std::vector<std::pair<std::string, std::string>> Export() {
    const std::vector<Tensor> columns = session_.Run({}, export_.outputs());
    std::vector<std::pair<std::string, std::string>> entries;
    for (int64_t i = 0; i < columns[0].size(); ++i) {
      const std::string_view key = columns[0].values<String>()[i];
      if (!key.empty() && key != "-")
        entries.emplace_back(key, columns[1].values<String>()[i].view());
    }
    return entries;
  }

 private:
  static Tensor List(const Texts& texts) { return Tensor::Strings({std::ssize(texts)}, texts); }
  Output Text(const std::string& text) { return graph_.Constant(Tensor::Scalar(text)); }

  Graph graph_;
  Session session_{graph_};
  Output keys_ = graph_.Add("Placeholder", {}, {{"dtype", DType::kString}});
  Output values_ = graph_.Add("Placeholder", {}, {{"dtype", DType::kString}});
  Operation insert_, remove_, export_;
  Output find_, size_;
};

TEST(Tables, FollowAListThroughInsertionsAndRemovals) {
  using Entry = std::pair<std::string, std::string>;
  for (const bool is_dense : {false, true}) {
    TextTable table(is_dense);
    std::vector<Entry> list;  // in order of insertion
    std::mt19937 random(1);
    for (int step = 0; step < 3000; ++step) {
      TextTable::Texts keys(random() % 4);
      for (std::string& key : keys) key = std::to_string(random() % 100);
      // By turns the table mostly grows, and mostly shrinks.
      if (random() % 10 < (step / 300 % 2 == 0 ? 2U : 9U)) {
        table.Remove(keys);
        std::erase_if(list, [&](const Entry& e) { return std::ranges::count(keys, e.first) > 0; });
      } else {
        const std::string value(random() % 50, static_cast<char>('a' + step % 26));
        table.Insert(keys, TextTable::Texts(keys.size(), value));
        for (const std::string& key : keys) {
          auto found = std::ranges::find(list, key, &Entry::first);
          if (found == list.end()) found = list.insert(found, {key, ""});
          found->second = value;
        }
      }
      std::vector<Entry> exported = table.Export();
      if (is_dense) {
        std::ranges::sort(exported);
        std::ranges::sort(list);
      }
      ASSERT_EQ(exported, list) << "step " << step;
      ASSERT_EQ(table.size(), std::ssize(list));
      const std::string key = std::to_string(random() % 100);
      const auto found = std::ranges::find(list, key, &Entry::first);
      ASSERT_EQ(table.Find(key), found != list.end() ? found->second : "absent");
    }
  }
}

// If each step copied the table, this would move a terabyte.
TEST(Tables, ChangeOneKeyAmongMany) {
  constexpr int kCount = 200'000;
  TextTable::Texts keys;
  for (int i = 0; i < kCount; ++i) keys.push_back("a long key, number " + std::to_string(i));
  for (const bool is_dense : {false, true}) {
    TextTable table(is_dense);
    table.Insert(keys, keys);
    for (int step = 0; step < 20'000; ++step) {
      const std::string& key = keys[step % 2 == 0 ? 0 : step];
      table.Remove({key});
      table.Insert({key}, {std::to_string(step)});
    }
    EXPECT_EQ(table.size(), kCount);
    EXPECT_EQ(table.Find(keys[0]), "19998");
    EXPECT_EQ(table.Find(keys[1]), "1");
    EXPECT_EQ(table.Find(keys[2]), keys[2]);
  }
}

TEST(Tables, CountTheirTextButNotWhatItReplaced) {
  const Runtime small({.memory_limit = 4 << 20});
  const std::string value(10'000, 'x');
  for (const bool is_dense : {false, true}) {
    TextTable table(is_dense, small);
    for (int step = 0; step < 2000; ++step) {
      table.Insert({"kept", std::to_string(step)}, {value, value});
      table.Remove({std::to_string(step)});
    }
    int step = 0;
    EXPECT_TRUE(Fails(Code::kResourceExhausted, {"memory_limit"}, [&] {
      for (; step < 2000; ++step)
        table.Insert({std::to_string(step), std::to_string(-step - 1)}, {"short", value});
    }));
    EXPECT_GT(step, 50);
    const bool has_half_a_batch = table.Find(std::to_string(step)) == "short";
    EXPECT_EQ(table.size(), 1 + 2 * step + (has_half_a_batch ? 1 : 0));
    EXPECT_EQ(table.Find(std::to_string(-step)), value);
    EXPECT_EQ(table.Find("kept"), value);
  }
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
