// A few bytes of input neither fill the heap nor keep a kernel busy without end. The family
// files have the cases of empty tensors with huge sizes.
#include <numbers>

#include "ops/bench.h"

namespace opdock::testing {
namespace {

Tensor Ones(const Shape& shape) { return Random(DType::kFloat32, shape, 0, 1, 2); }
Tensor Long(size_t size) { return Tensor::Scalar(std::string(size, 'x')); }
Tensor Blanks(int64_t count) { return Tensor::Zeros(DType::kString, {count}); }

TEST(Limits, ATableThatCannotGrowKeepsItsEntries) {
  const Runtime small({.memory_limit = 8 << 20});
  Graph graph(small);
  const auto constant = [&](const char* literal) { return graph.Constant(Literal(literal)); };
  const Output table = graph.Add("MutableHashTableOfTensorsV2", {},
                                 {{"key_dtype", DType::kInt64},
                                  {"value_dtype", DType::kFloat32},
                                  {"value_shape", Shape{1024}}});
  const Output key = graph.Add("Placeholder", {}, {{"dtype", DType::kInt64}});
  const Operation insert =
      graph.Add("LookupTableInsertV2", {table, key, graph.Constant(Ones({1024}))});
  const Output size = graph.Add("LookupTableSizeV2", {table});
  const Output first = graph.Add(
      "LookupTableFindV2",
      {table, constant("int64:0"), graph.Constant(Tensor::Zeros(DType::kFloat32, {1024}))});
  Session session(graph);
  int64_t count = 0;
  EXPECT_TRUE(Fails(Code::kResourceExhausted, {"memory"}, [&] {
    for (; count < 4096; ++count) session.Run({{key, Tensor::Scalar(count)}}, {}, {insert});
  }));
  EXPECT_EQ(session.Run({}, {size})[0].scalar<int64_t>(), count);
  EXPECT_TRUE(Same(session.Run({}, {first})[0], Ones({1024})));
}

TEST(Limits, ADenseTableTakesKeysThatAllWantOneBucket) {
  constexpr int64_t kCount = 1 << 19;
  std::vector<int64_t> keys(kCount);
  for (int64_t i = 0; i < kCount; ++i) keys[i] = i << 32U;
  Graph graph(Portable());
  const Output table =
      graph.Add("MutableDenseHashTableV2",
                {graph.Constant(Literal("int64:-1")), graph.Constant(Literal("int64:-2"))},
                {{"value_dtype", DType::kInt64}});
  const Output entries = graph.Constant(Tensor::Of({kCount}, keys));
  const Operation insert = graph.Add("LookupTableInsertV2", {table, entries, entries});
  Session session(graph);
  session.Run({}, {}, {insert});
  EXPECT_EQ(session.Run({}, {graph.Add("LookupTableSizeV2", {table})})[0].scalar<int64_t>(),
            kCount);
}

TEST(Limits, BuiltStringsCountAgainstTheMemoryLimit) {
  const Runtime small({.memory_limit = 32 << 20});
  const auto is_refused = [&](const char* op, const std::vector<Tensor>& inputs,
                              const Attrs& attrs) {
    return Fails(Code::kResourceExhausted, {"memory_limit"},
                 [&] { RunOp(op, inputs, attrs, small); });
  };
  const std::string wide(1 << 15, 'x');
  EXPECT_TRUE(is_refused("AsString", {Ones({1 << 14})}, {{"width", 1 << 16}}));
  EXPECT_TRUE(
      is_refused("ReduceJoin", {Blanks(1 << 15), Literal("int32:0")}, {{"separator", wide}}));
  EXPECT_TRUE(is_refused("RegexReplace", {Long(1 << 15), Long(1), Long(1 << 15)}, {}));
  EXPECT_TRUE(is_refused("StringNGrams", {Blanks(1), Literal("int32:{0,1}")},
                         {{"separator", wide},
                          {"ngram_widths", Ints({200})},
                          {"left_pad", ""},
                          {"right_pad", ""},
                          {"pad_width", -1},
                          {"preserve_short_sequences", false}}));
}

TEST(Limits, LongStringsWithSmallResultsFit) {
  const Runtime small({.memory_limit = 32 << 20});
  const Tensor text = Tensor::Scalar(std::string(1 << 15, 'x') + 'y');
  EXPECT_TRUE(Same(RunOp("RegexReplace", {text, Literal("'y'"), Long(1 << 15)}, {}, small)[0],
                   Long(1 << 16)));
  std::string record;
  for (int i = 0; i < 20'000; ++i) record += R"("a""b",)";
  ExpectTensors(RunOp("DecodeCSV", {Tensor::Scalar(record), Blanks(1)},
                      {{"select_cols", Ints({19'999})}}, small),
                {"'a\"b'"});
}

TEST(Limits, LongKernelsHeedTheTimeout) {
  const auto ends = [](const char* op, const std::vector<Tensor>& values, const Attrs& attrs = {}) {
    Graph graph(Portable());
    std::vector<Output> inputs;
    inputs.reserve(values.size());
    for (const Tensor& value : values) inputs.push_back(graph.Constant(value));
    const Operation node = graph.Add(op, inputs, attrs);
    return Fails(Code::kDeadlineExceeded, {op}, [&] {
      Session(graph).Run({}, {node}, {}, {.timeout = std::chrono::milliseconds(200)});
    });
  };
  const auto zeros = [](const Shape& shape) { return Tensor::Zeros(DType::kFloat32, shape); };
  const AttrValue steps = Ints({1, 1, 1, 1});
  EXPECT_TRUE(ends("Conv2D", {zeros({1, 2000, 2000, 1}), zeros({300, 300, 1, 1})},
                   {{"strides", steps}, {"padding", "SAME"}}));
  EXPECT_TRUE(ends("AvgPool", {zeros({1, 100'000, 1, 8})},
                   {{"ksize", Ints({1, 100'000, 1, 1})}, {"strides", steps}, {"padding", "SAME"}}));
  EXPECT_TRUE(
      ends("NonMaxSuppression", {zeros({1 << 20, 4}), zeros({1 << 20}), Tensor::Scalar(1 << 20)}));
  EXPECT_TRUE(ends("MatrixInverse", {Random(DType::kFloat32, {2500, 2500}, 1)}));
}

TEST(Limits, FourierTransformsOfPrimeSizesAreQuick) {
  for (const int size : {211, 2 * 257, 100'003}) {
    std::vector<double> wanted;
    for (int k = 0; k <= size / 2; ++k) {
      const double angle = -2 * std::numbers::pi * k / size;
      wanted.insert(wanted.end(), {1 + 2 * std::cos(angle), 2 * std::sin(angle)});
    }
    const Tensor length = Tensor::Of({1}, std::vector{size});
    const Tensor spectrum = RunOp("RFFT", {Literal("{1,2}"), length})[0];
    EXPECT_TRUE(Near(spectrum, FromDoubles(DType::kComplex64, {size / 2 + 1}, wanted), 1e-5));
    std::vector<double> signal = {1, 2};
    signal.resize(size);
    EXPECT_TRUE(Near(RunOp("IRFFT", {spectrum, length})[0],
                     FromDoubles(DType::kFloat32, {size}, signal), 1e-5));
  }
}

TEST(Limits, VariantsNestOnlySoDeep) {
  Bench bench;
  Output nested = bench.graph.Constant(Literal("1"));
  for (int i = 0; i < 100; ++i) nested = bench.graph.Add("OptionalFromValue", {nested});
  bench.Run("ZerosLike", {nested});
  nested = bench.graph.Add("OptionalFromValue", {nested});
  EXPECT_TRUE(Refuses("limit of 100", [&] { bench.Run("ZerosLike", {nested}); }));
  EXPECT_TRUE(Refuses("limit of 100", [&] { bench.Run("AddN", {nested, nested}); }));
}

}  // namespace
}  // namespace opdock::testing
