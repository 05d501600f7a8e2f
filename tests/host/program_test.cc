// Programs make warm runs cheaper, and give way to the plan whenever something is not as recorded.

#include <future>

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int kWarm = 4;  // runs

// A session that runs one request again and again.
struct Warm {
  Warm(const Graph& graph, Output input, std::vector<Output> outputs)
      : session(graph), x(input), fetches(std::move(outputs)) {}

  std::vector<Tensor> Run(const Tensor& value, int times = 1) {
    for (; times > 1; --times) session.Run({{x, value}}, fetches);
    return session.Run({{x, value}}, fetches);
  }
  std::vector<double> First(const Tensor& value, int times = 1) {
    return ToDoubles(Run(value, times)[0]);
  }
  std::string Program() { return session.ExplainProgram({{x, {}}}, fetches); }

  Session session;
  Output x;
  std::vector<Output> fetches;
};

TEST(Program, LeavesOutWhatIsCurrentAndSeatsTheRest) {
  Graph graph(Portable());
  const Output x = Input(graph);
  const Output scale = graph.Add("Exp", {Scalar(graph, 0.F)});
  const Output ones = graph.Add("Fill", {graph.Add("Shape", {x}), scale});
  const Output y =
      graph.Add("Sum", {graph.Add("AddV2", {graph.Add("Neg", {x}), ones}), Scalar(graph, 0)});
  Warm warm(graph, x, {y});
  warm.Run(Floats({1, 2}));
  EXPECT_EQ(warm.Program(), "");
  EXPECT_THAT(warm.First(Floats({1, 2}), kWarm), ElementsAre(-1));
  EXPECT_THAT(warm.Program(),
              ::testing::AllOf(HasSubstr("check $"), HasSubstr("[2] at 0"), Not(HasSubstr("Fill")),
                               HasSubstr("4 of the plan's 6 steps, in an arena of 64 bytes")));
  EXPECT_THAT(warm.First(Floats({1, 2, 4})), ElementsAre(-4));
  EXPECT_EQ(warm.Program(), "");
  EXPECT_THAT(warm.First(Floats({1, 2, 5}), 2 * kWarm), ElementsAre(-5));
  EXPECT_THAT(warm.Program(), HasSubstr("[3] at 0"));

  const Graph plain = [&] {
    Graph copy{Runtime({.optimize = {.programs = false}})};
    copy.Import(graph.Export());
    return copy;
  }();
  Warm off(plain, plain.GetOutput(x.name()), {plain.GetOutput(y.name())});
  off.Run(Floats({1}), kWarm);
  EXPECT_EQ(off.Program(), "");
}

TEST(Program, SeesAVariableChange) {
  Graph graph(Portable());
  const Output x = Input(graph);
  Warm warm(graph, x, {});
  const Output v = Variable(graph, warm.session, Floats({4}));
  const Output root = graph.Add("Sqrt", {Read(graph, v)});
  warm.fetches = {graph.Add("Mul", {x, root}), graph.Add("Neg", {root})};
  EXPECT_THAT(warm.First(Floats({3}), kWarm), ElementsAre(6));
  EXPECT_THAT(warm.Program(), Not(HasSubstr("Sqrt")));
  warm.session.Run({}, {}, {graph.Add("AssignVariableOp", {v, graph.Constant(Floats({25}))})});
  const std::vector<Tensor> results = warm.Run(Floats({3}));
  EXPECT_THAT(ToDoubles(results[0]), ElementsAre(15));
  EXPECT_THAT(ToDoubles(results[1]), ElementsAre(-5));
}

// The plan takes the two handles for two variables.
TEST(Program, SeesAWriteOfItsOwnRunThroughAnotherHandle) {
  Graph graph(Portable());
  const Attrs named = {{"dtype", DType::kFloat32}, {"shape", Shape()}, {"shared_name", "v"}};
  const Output first = graph.Add("VarHandleOp", {}, named);
  const Output second = graph.Add("VarHandleOp", {}, named);
  const Output x = Input(graph);
  const Operation sides = graph.Add("Switch", {x, graph.Add("Greater", {x, Scalar(graph, 0.F)})});
  const Operation write = graph.Add("AssignVariableOp", {first, sides.outputs()[1]});
  const Operation done = After(graph, write, "ControlTrigger", {});
  Warm warm(graph, x,
            {graph.Add("Neg", {After(graph, done, "ReadVariableOp", {second},
                                     {{"dtype", DType::kFloat32}})})});
  warm.Run(Tensor::Scalar(1.F));
  EXPECT_THAT(warm.First(Tensor::Scalar(0.F), 20), ElementsAre(-1));
  EXPECT_THAT(warm.Program(), HasSubstr("Switch"));
  EXPECT_THAT(warm.First(Tensor::Scalar(7.F)), ElementsAre(-7));
}

TEST(Program, ServesShapesThatDependOnData) {
  Graph graph(Portable());
  const Output x = Input(graph);
  const Output places = graph.Add("Cast", {graph.Add("Where", {x})}, {{"DstT", DType::kFloat32}});
  Warm warm(graph, x, {graph.Add("Sum", {graph.Add("Square", {places}), Scalar(graph, 0)})});
  std::vector<float> values(100);
  double wanted = 0;
  for (int i = 0; i < 100; ++i) {
    values[i] = 1;
    wanted += i * i;
    ASSERT_THAT(warm.First(Floats(values), 2), ElementsAre(wanted));
  }
}

// A Sum over no axis shares its input, which was in the arena when the program was made.
TEST(Program, LetsATensorOutliveItsSeat) {
  Graph graph(Portable());
  const Output axes = Input(graph, DType::kInt32);
  const Output x = graph.Add("RandomUniform", {graph.Constant(Tensor::Of<int32_t>({1}, {3}))},
                             {{"dtype", DType::kFloat32}});
  const Output sum = graph.Add("Sum", {graph.Add("OnesLike", {x}), axes});
  const Output later =
      graph.Add("Sum", {After(graph, sum.operation(), "ZerosLike", {x}), Scalar(graph, 0)});
  Tensor kept;
  {
    Warm warm(graph, axes, {sum, later});
    EXPECT_THAT(warm.First(Tensor::Of<int32_t>({1}, {0}), kWarm), ElementsAre(3));
    kept = warm.Run(Tensor(DType::kInt32, {0}))[0];
    warm.Run(Tensor::Of<int32_t>({1}, {0}), 4 * kWarm);
  }
  EXPECT_THAT(ToDoubles(kept), ElementsAre(1, 1, 1));
}

// Chains of small products, which read one tensor that each would like to write over.
Output Towers(Graph& graph, Output x, Output divisor) {
  const Output shared = graph.Add("Neg", {x});
  std::vector<Output> towers;
  for (unsigned tower = 0; tower < 4; ++tower) {
    Output y = graph.Add("Mul", {shared, Scalar(graph, 0.5F + static_cast<float>(tower))});
    for (int i = 0; i < 20; ++i) y = graph.Add("Sin", {y});
    towers.push_back(graph.Add("Mul", {y, tower == 2 ? divisor : Scalar(graph, 1.F)}, {},
                               "last" + std::to_string(tower)));
  }
  return graph.Add("AddN", towers);
}

TEST(Program, RunsBranchesSideBySide) {
  const Tensor value = Random(DType::kFloat32, {500}, 1);
  std::vector<Tensor> results;
  for (const bool branches : {false, true}) {
    Graph graph{
        Runtime({.threads = 3, .plugins = {{"cpu-portable"}}, .optimize = {.branches = branches}})};
    const Output x = Input(graph);
    Warm warm(graph, x, {Towers(graph, x, graph.Constant(value))});
    for (int i = 0; i < 50; ++i) results.push_back(warm.Run(value)[0]);
    EXPECT_EQ(warm.Program().find("branch 3: ") != std::string::npos, branches) << warm.Program();
    EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'last2'"}, [&] { warm.Run(Floats({1, 2, 3})); }));
    results.push_back(warm.Run(value)[0]);
  }
  for (const Tensor& result : results) ASSERT_TRUE(Same(result, results[0]));
}

TEST(Program, SessionHasOneCopyOfWhatItFoldsAndPacks) {
  constexpr size_t kWeightBytes = 4 << 20;
  // The variable, its negative and the packed copy of that fit, but nothing for each run.
  Graph graph{Runtime({.threads = 2, .memory_limit = 5 * kWeightBytes})};
  Session session(graph);
  const Output v =
      graph.Add("VarHandleOp", {}, {{"dtype", DType::kFloat32}, {"shape", Shape{1024, 1024}}});
  const Output x = Input(graph);
  session.Run({{x, Random(DType::kFloat32, {1024, 1024}, 1)}}, {},
              {graph.Add("AssignVariableOp", {v, x})});
  const Output folded = graph.Add("Neg", {Read(graph, v)});
  const Output product = graph.Add("MatMul", {x, folded}, {{"transpose_b", true}});
  std::vector<Output> fetches(30);
  std::ranges::generate(fetches, [&] { return graph.Add("Sin", {product}); });
  const Tensor rows = Random(DType::kFloat32, {8, 1024}, 2);
  const auto run_all = [&] {
    std::vector<Span> trace;
    for (int i = 0; i < kWarm; ++i) {
      for (const Output& fetch : fetches) session.Run({{x, rows}}, {fetch}, {}, {.trace = &trace});
    }
    return std::ranges::count(trace, "Neg", &Span::op);
  };
  EXPECT_EQ(run_all(), 1);
  std::vector<std::future<int64_t>> callers(8);
  for (auto& caller : callers) caller = std::async(std::launch::async, run_all);
  for (auto& caller : callers) EXPECT_EQ(caller.get(), 0);
}

TEST(Tracing, ShowsEachTask) {
  Graph graph{Runtime({.threads = 4})};
  const Output x = Input(graph);
  std::vector<Span> trace;
  Session(graph).Run({{x, Random(DType::kFloat32, {256, 256}, 1)}}, {graph.Add("MatMul", {x, x})},
                     {}, {.trace = &trace, .traces_tasks = true});
  EXPECT_EQ(std::ranges::count(trace, "tasks", &Span::name), 1);
  EXPECT_GE(std::ranges::count(trace, "task", &Span::name), 4);
}

}  // namespace
}  // namespace opdock::testing
