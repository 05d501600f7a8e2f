// The memory limit, the log sink, cancelling, and fork.

#include <sys/wait.h>

#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

Output Ones(Graph& graph, Output shape) { return graph.Add("Fill", {shape, Scalar(graph, 1.0F)}); }

Tensor Dims(const std::vector<int32_t>& dims) { return Tensor::Of({std::ssize(dims)}, dims); }

TEST(MemoryLimit, IdleMemoryGoesFirstAndThenTheRunFails) {
  const Runtime runtime({.memory_limit = 16 << 20});
  Graph graph(runtime);
  const Output shape = Input(graph, DType::kInt32);
  const Output ones = Ones(graph, shape);
  Session idle(graph);
  Session session(graph);
  idle.Run({{shape, Dims({3 << 20})}}, {ones});
  const std::vector<Tensor> held = session.Run({{shape, Dims({3 << 20})}}, {ones});
  EXPECT_TRUE(Fails(Code::kResourceExhausted, {"Fill", "memory_limit"},
                    [&] { session.Run({{shape, Dims({2 << 20})}}, {ones}); }));
  EXPECT_EQ(session.Run({{shape, Dims({1000})}}, {ones})[0].size(), 1000);
}

TEST(MemoryLimit, HoldsUnderAThousandShapesOnEightThreads) {
  constexpr size_t kLimit = 8 << 20;
  Config config = Config::FromEnvironment();
  config.memory_limit = kLimit;
  const Runtime runtime(config);
  Graph graph(runtime);
  const Output shape = Input(graph, DType::kInt32);
  const Output filter = graph.Constant(Tensor::Of({3, 3, 16, 16}, std::vector<float>(2304, 1)));
  const Output image =
      graph.Add("Conv2D", {Ones(graph, shape), filter},
                {{"strides", std::vector<int64_t>{1, 2, 2, 1}}, {"padding", "VALID"}});
  Session session(graph);
  std::atomic<int> next = 0;
  std::atomic<int> done = 0;
  std::atomic<int> refused = 0;
  const auto work = [&] {
    for (int i = next++; i < 1000; i = next++) {
      try {
        const Tensor result = session.Run(
            {{shape, Dims({i % 100 == 0 ? 30'000 : 1, 3 + i % 40, 3 + i / 40, 16})}}, {image})[0];
        EXPECT_NEAR(result.values<float>().back(), 144, 1e-3);
        ++done;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), Code::kResourceExhausted) << error.what();
        ++refused;
      }
    }
  };
  {
    std::array<std::jthread, 8> threads;
    for (std::jthread& thread : threads) thread = std::jthread(work);
  }
  EXPECT_GE(refused, 10);
  EXPECT_GE(done, 900);
  const std::string status = runtime.Status();
  EXPECT_LE(std::stoull(status.substr(status.find("\"peak_bytes\":") + 13)), kLimit);
}

TEST(MemoryLimit, IdlePlansGoToo) {
  const Runtime runtime({.plugins = {{"cpu-portable"}}, .memory_limit = 4 << 20});
  Graph graph(runtime);
  const Output x = Input(graph);
  Session session(graph);
  Output sum = x;
  // Together these plans have 80,000 steps, which take ten times the limit.
  for (int i = 2; i <= 400; ++i) {
    sum = graph.Add("Add", {sum, x});
    ASSERT_EQ(session.Run({{x, Tensor::Scalar(1.0F)}}, {sum})[0].scalar<float>(), i);
  }
  const auto plans_made = [&] {
    const std::string status = runtime.Status();
    return std::stoi(status.substr(status.find("\"plans_made\":") + 13));
  };
  const int before = plans_made();
  session.Run({{x, Tensor::Scalar(1.0F)}}, {graph.OperationAt(1)});
  EXPECT_EQ(plans_made(), before + 1);
}

TEST(MemoryLimit, CoversTheTextOfStrings) {
  Graph graph(Runtime({.memory_limit = 16 << 20}));
  const Output shape = Input(graph, DType::kInt32);
  const Output copies = graph.Add("Fill", {shape, Scalar(graph, std::string(1 << 20, 'a'))});
  Session session(graph);
  EXPECT_TRUE(Fails(Code::kResourceExhausted, {"Fill", "memory_limit"},
                    [&] { session.Run({{shape, Dims({100})}}, {copies}); }));
  EXPECT_EQ(session.Run({{shape, Dims({3})}}, {copies})[0].values<String>()[2].view().size(),
            1 << 20);
}

TEST(MemoryLimit, CoversThePlacesOfAList) {
  Graph graph(Runtime({.memory_limit = 16 << 20}));
  Output list = graph.Add("TensorListReserve", {Scalar(graph, -1), Scalar(graph, 1'000'000)},
                          {{"element_dtype", DType::kFloat32}});
  // A list has places only between its first element that is set and its last.
  for (const int index : {0, 999'999})
    list = graph.Add("TensorListSetItem", {list, Scalar(graph, index), Scalar(graph, 1.F)});
  EXPECT_TRUE(Fails(Code::kResourceExhausted, {"memory_limit"}, [&] { Evaluate(graph, list); }));
}

TEST(FileAccess, AListThatIsLeftOutIsEmpty) {
  const TempFolder folder;
  const Tensor file = Tensor::Scalar(folder.Write("a", "text").string());
  EXPECT_TRUE(Fails(Code::kPermissionDenied, {"write"}, [&] {
    RunOp("WriteFile", {file, file}, {}, Runtime({.files = {.read = {{folder.path()}}}}));
  }));
  EXPECT_TRUE(Fails(Code::kPermissionDenied, {"read"}, [&] {
    RunOp("ReadFile", {file}, {}, Runtime({.files = {.write = {{folder.path() / "other"}}}}));
  }));
}

TEST(Variants, AreFreedHoweverDeepTheyNest) {
  Graph graph(Portable());
  const Output empty = graph.Add("EmptyTensorList", {Scalar(graph, -1), Scalar(graph, -1)},
                                 {{"element_dtype", DType::kVariant}});
  const Output inner = Input(graph, DType::kVariant);
  const Output outer = graph.Add("TensorListPushBack", {empty, inner});
  Session session(graph);
  Tensor nest = session.Run({}, {empty})[0];
  for (int i = 0; i < 100'000; ++i) nest = session.Run({{inner, nest}}, {outer})[0];
  EXPECT_EQ(
      Evaluate(graph, graph.Add("TensorListLength", {inner}), {{inner, nest}}).scalar<int32_t>(),
      1);
}

TEST(Logging, GoesToTheProgramsSink) {
  std::string lines;
  SetLogSink([&](LogLevel /*level*/, std::string_view line) { lines += line; });
  const Runtime loud({.plugins = {TestPlugin("vendor", {{"greeting", "hello\033\n"}})}});
  SetLogLevel(LogLevel::kError);
  const Runtime quiet({.plugins = {TestPlugin("vendor", {{"greeting", "again"}})}});
  SetLogLevel(LogLevel::kNotice);
  SetLogSink({});
  EXPECT_EQ(lines, "vendor: hello\\x1b\\x0a");
}

TEST(Cancelling, WakesARunThatWaits) {
  Graph graph(Portable());
  const Output accumulator =
      graph.Add("ConditionalAccumulator", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  const Output take = graph.Add("AccumulatorTakeGradient", {accumulator, Scalar(graph, 1)},
                                {{"dtype", DType::kFloat32}});
  std::atomic<bool> cancel = false;
  const std::jthread later([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    cancel = true;
  });
  EXPECT_TRUE(Fails(Code::kCancelled, {"cancelled"},
                    [&] { Session(graph).Run({}, {take}, {}, {.cancel = &cancel}); }));
  EXPECT_TRUE(Fails(Code::kDeadlineExceeded, {}, [&] {
    Session(graph, {.timeout = std::chrono::milliseconds(1)}).Run({}, {take});
  }));
}

TEST(Forking, ChildRunsAndClosesWhatTheParentMade) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer allows no new thread after a fork";
#endif
  PluginConfig watched = TestPlugin("vendor");
  watched.watch = true;
  auto graph = std::make_unique<Graph>(Runtime({.threads = 3, .plugins = {watched}}));
  auto session = std::make_unique<Session>(*graph);
  const Output count = Input(*graph, DType::kInt64);
  const Output starts = graph->Add("Chunks", {count, Scalar<int64_t>(*graph, 10)});
  const auto last_start = [&] {
    return session->Run({{count, Tensor::Scalar<int64_t>(1000)}}, {starts})[0]
        .values<int64_t>()
        .back();
  };
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(last_start(), 990);
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool is_right = last_start() == 990;
      session.reset();
      graph.reset();
      _exit(is_right ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace opdock::testing
