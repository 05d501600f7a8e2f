// Runs, state and threads.

#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

using namespace std::chrono_literals;

class Sessions : public ::testing::Test {
 protected:
  Graph graph_{Runtime(Config{.threads = 4, .plugins = {TestPlugin("vendor")}})};
  Session session_{graph_};
};

TEST_F(Sessions, BadFeedsAreNamedAndChangeNothing) {
  const Output v = Variable(graph_, session_, Floats({1}));
  const Output x = Input(graph_, DType::kFloat32, {1}, "step");
  const Operation add = graph_.Add("AssignAddVariableOp", {v, x});
  const auto run = [&](const std::vector<Feed>& feeds) {
    return [this, feeds, add] { session_.Run(feeds, {}, {add}); };
  };
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'step:0'", "float", "double"},
                    run({{x, Tensor::Scalar(1.0)}})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'step'", "must be fed"}, run({})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"none"}, run({{x, Tensor()}})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"twice"}, run({{x, Floats({1})}, {x, Floats({1})}})));
  EXPECT_TRUE(Same(session_.Run({}, {Read(graph_, v)})[0], Floats({1})));
}

TEST_F(Sessions, InPlaceKernelsSpareFeedsConstantsAndFetches) {
  const Output x = Input(graph_);
  const Output first = graph_.Add("Square", {x});
  const Output second = graph_.Add("Square", {first});
  const Output third = graph_.Add("Square", {graph_.Constant(Floats({3}))});
  const Tensor fed = Floats({2});
  for (int run = 0; run < 2; ++run) {
    const auto results = session_.Run({{x, fed}}, {first, second, third});
    EXPECT_TRUE(Same(results[0], Floats({4})));
    EXPECT_TRUE(Same(results[1], Floats({16})));
    EXPECT_TRUE(Same(results[2], Floats({9})));
  }
}

TEST_F(Sessions, UpdateWaitsForReadersAndCopiesNothing) {
  const Output v = Variable(graph_, session_, Floats({1, 2}));
  const Operation update = graph_.Add("AssignAddVariableOp", {v, graph_.Constant(Floats({1, 1}))});
  const Output value = Read(graph_, v);
  const Output square = graph_.Add("Square", {value});
  const auto address = [&] { return session_.Run({}, {value})[0].bytes().data(); };
  EXPECT_TRUE(Same(session_.Run({}, {square}, {update})[0], Floats({1, 4})));
  const std::byte* before = address();
  EXPECT_TRUE(Same(session_.Run({}, {square}, {update})[0], Floats({4, 9})));
  EXPECT_EQ(address(), before);
}

TEST_F(Sessions, VariablesShareNoWritesWithTheProgram) {
  const Output v = Variable(graph_, session_, Floats({0}));
  const Output x = Input(graph_);
  Tensor fed = Floats({1});
  const std::span<float> writable = fed.mutable_values<float>();
  session_.Run({{x, fed}}, {}, {graph_.Add("AssignVariableOp", {v, x})});
  writable[0] = 100;
  const Tensor fetched = session_.Run({}, {Read(graph_, v)})[0];
  session_.Run({{x, fed}}, {}, {graph_.Add("AssignAddVariableOp", {v, x})});
  EXPECT_TRUE(Same(fetched, Floats({1})));
  EXPECT_TRUE(Same(session_.Run({}, {Read(graph_, v)})[0], Floats({101})));
}

TEST_F(Sessions, ResultsOutliveSessionAndRuntime) {
  Tensor strings;
  Tensor large;
  {
    Graph graph{Runtime(Config{})};
    const Output word = graph.Constant(Tensor::Strings({1}, {"a string too long to be inline"}));
    strings = Evaluate(graph, graph.Add("Pack", {word, word}));
    large = Evaluate(graph, graph.Add("Fill", {graph.Constant(Tensor::Of<int32_t>({1}, {1 << 20})),
                                               Scalar(graph, 3.0F)}));
  }
  EXPECT_EQ(strings.values<String>()[1].view(), "a string too long to be inline");
  EXPECT_EQ(large.values<float>().back(), 3);
}

TEST_F(Sessions, VariantsHaveValueSemantics) {
  const Output item = Scalar(graph_, 1.0F);
  const Output one = graph_.Add("Push", {graph_.Add("NewList"), item});
  const Output three = graph_.Add("Push", {graph_.Add("Push", {one, item}), item});
  const auto lengths =
      session_.Run({}, {graph_.Add("Length", {three}), graph_.Add("Length", {one})});
  EXPECT_EQ(lengths[0].scalar<int64_t>(), 3);
  EXPECT_EQ(lengths[1].scalar<int64_t>(), 1);
}

TEST_F(Sessions, KernelThatSetsNoOutputIsNamed) {
  EXPECT_TRUE(Fails(Code::kInternal, {"'vendor'", "output 0"},
                    [&] { session_.Run({}, {graph_.Add("Forgetful")}); }));
}

TEST_F(Sessions, TraceHoldsNodesAndTheirParts) {
  std::vector<Span> trace;
  session_.Run({}, {graph_.Add("Neg", {graph_.Constant(Floats({1}))}, {}, "n")}, {},
               {.trace = &trace});
  ASSERT_EQ(trace.size(), 2);
  EXPECT_EQ(trace[0].name + trace[0].op + trace[0].plugin + trace[1].name, "nNegvendornegating");
  EXPECT_GE(trace[0].duration, trace[1].duration);
}

TEST_F(Sessions, EachChunkRunsOnceFromManyCallers) {
  const Output count = Input(graph_, DType::kInt64);
  const Output grain = Input(graph_, DType::kInt64);
  const Output starts = graph_.Add("Chunks", {count, grain});
  const auto check = [&](int64_t items, int64_t size) {
    const Tensor result =
        session_.Run({{count, Tensor::Scalar(items)}, {grain, Tensor::Scalar(size)}}, {starts})[0];
    const std::span<const int64_t> values = result.values<int64_t>();
    for (int64_t i = 0; i < items; ++i) ASSERT_EQ(values[i], i / size * size);
  };
  std::vector<std::jthread> callers(12);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 300; ++round) check(round * 7, 1 + round % 13);
    });
  }
  check(3'000'000, 1);
}

TEST_F(Sessions, GraphGrowsWhileThreadsRun) {
  const Output v = Variable(graph_, session_, Floats({0}));
  const Operation step = graph_.Add("AssignAddVariableOp", {v, graph_.Constant(Floats({1}))});
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 200; ++i) {
          const Output fresh = graph_.Add("Square", {Scalar(graph_, i)});
          EXPECT_EQ(session_.Run({}, {fresh}, {step})[0].scalar<int>(), i * i);
          session_.Run({}, {}, {step});
        }
      });
    }
  }
  EXPECT_TRUE(Same(session_.Run({}, {Read(graph_, v)})[0], Floats({1600})));
}

class Waiting : public Sessions {
 protected:
  Output Accumulator() {
    return graph_.Add("ConditionalAccumulator", {},
                      {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  }
  Output Take(Output accumulator) {
    return graph_.Add("AccumulatorTakeGradient", {accumulator, Scalar(graph_, 1)},
                      {{"dtype", DType::kFloat32}});
  }
  Operation Apply(Output accumulator, Output value) {
    return graph_.Add("AccumulatorApplyGradient",
                      {accumulator, Scalar(graph_, int64_t{99}), value});
  }
};

TEST_F(Waiting, DoesNotStallTheNodesThatReleaseIt) {
  const Output a = Accumulator();
  const Output b = Accumulator();
  const Output last = Take(a);
  const Operation relay = Apply(a, Take(b));
  const Operation first = Apply(b, Scalar(graph_, 5.0F));
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(session_.Run({}, {last}, {relay, first}, {.timeout = 60s})[0].scalar<float>(), 5);
  }
}

TEST_F(Waiting, WorksOnResourceHandlesToo) {
  const Output handle = graph_.Add("ResourceConditionalAccumulator", {},
                                   {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  const Output step = Scalar(graph_, int64_t{7});
  const Output take = graph_.Add("ResourceAccumulatorTakeGradient", {handle, Scalar(graph_, 1)},
                                 {{"dtype", DType::kFloat32}});
  const Operation apply =
      graph_.Add("ResourceAccumulatorApplyGradient", {handle, step, Scalar(graph_, 5.0F)});
  session_.Run({}, {}, {graph_.Add("ResourceAccumulatorSetGlobalStep", {handle, step})});
  EXPECT_EQ(session_.Run({}, {take}, {apply})[0].scalar<float>(), 5);
  session_.Run({}, {}, {apply});  // stale by now
  EXPECT_EQ(session_.Run({}, {graph_.Add("ResourceAccumulatorNumAccumulated", {handle})})[0]
                .scalar<int>(),
            0);
}

TEST_F(Waiting, EndsOnDeadlineAndOnClose) {
  const Output take = Take(Accumulator());
  EXPECT_TRUE(Fails(Code::kDeadlineExceeded, {"timeout"},
                    [&] { session_.Run({}, {take}, {}, {.timeout = 200ms}); }));
  const std::jthread waiter(
      [&] { EXPECT_TRUE(Fails(Code::kCancelled, {"closed"}, [&] { session_.Run({}, {take}); })); });
  std::this_thread::sleep_for(20ms);
  session_.Close();
}

TEST(RefFetch, ShowsTheVariableAsTheRunLeavesIt) {
  Graph graph(Portable());
  Session session(graph);
  const Output v = graph.Add("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  session.Run({}, {}, {graph.Add("Assign", {v, Scalar(graph, 1.0F)})});
  const std::vector<Tensor> results = session.Run(
      {}, {v, graph.Add("Neg", {v})}, {graph.Add("AssignAdd", {v, Scalar(graph, 2.0F)})});
  EXPECT_EQ(results[0].scalar<float>(), 3);
  EXPECT_EQ(results[1].scalar<float>(), -1);
}

TEST(AnonymousVariable, IsNewInEachRun) {
  Graph graph(Portable());
  Session session(graph);
  const Output v = graph.Add("VarHandleOp", {},
                             {{"dtype", DType::kFloat32},
                              {"shape", Shape()},
                              {"shared_name", "cd2c89b7-88b7-44c8-ad83-06c2a9158347"}});
  const Output was_set = graph.Add("VarIsInitializedOp", {v});
  const Operation set =
      After(graph, was_set.operation(), "AssignVariableOp", {v, Scalar(graph, 1.0F)});
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(session.Run({}, {was_set}, {set})[0].scalar<bool>());
}

}  // namespace
}  // namespace opdock::testing
