#include "ops/bench.h"

namespace opdock::testing {
namespace {

// A variable of strings, and a scatter of one string into it.
struct TextScatter : Bench {
  explicit TextScatter(int64_t count) {
    const std::vector<std::string> texts(count, "first");
    const Output start = graph.Constant(Tensor::Strings({count}, texts));
    session.Run({}, {}, {graph.Add("AssignVariableOp", {variable, start})});
  }
  void Set(int32_t at, const std::string& text) {
    session.Run({{index, Tensor::Scalar(at)}, {update, Tensor::Scalar(text)}}, {}, {scatter});
  }
  Tensor Read() { return Fetch(value)[0]; }

  Output variable =
      graph.Add("VarHandleOp", {}, {{"dtype", DType::kString}, {"shape", Shape::Unknown()}});
  Output value = graph.Add("ReadVariableOp", {variable}, {{"dtype", DType::kString}});
  Output index = Placeholder(DType::kInt32);
  Output update = Placeholder(DType::kString);
  Operation scatter = graph.Add("ResourceScatterUpdate", {variable, index, update});
};

TEST(Scatter, SeldomMovesTheOtherStrings) {
  TextScatter bench(10'000);
  const char* last_place = nullptr;
  int moves = 0;
  for (int step = 1; step < 10'000; ++step) {
    bench.Set(step, "string number " + std::to_string(step));
    const char* place = bench.Read().values<String>()[0].view().data();
    if (std::exchange(last_place, place) != place) ++moves;
  }
  EXPECT_LE(moves, 5);
  const Tensor all = bench.Read();
  EXPECT_EQ(all.values<String>()[0].view(), "first");
  for (int step = 1; step < 10'000; ++step)
    ASSERT_EQ(all.values<String>()[step].view(), "string number " + std::to_string(step));
}

TEST(Scatter, LeavesStringsThatWereReadBefore) {
  TextScatter bench(2);
  bench.Set(0, "a");
  const Tensor before = bench.Read();
  bench.Set(0, "b");
  bench.Set(1, std::string(5000, 'c'));
  ExpectTensors({before}, {"{'a','first'}"});
  EXPECT_EQ(bench.Read().values<String>()[0].view(), "b");
}

}  // namespace
}  // namespace opdock::testing
