// What the plugin asks of the machine, and how it meets a machine that fails it.
#include "cuda/machine/fixture.h"

namespace opdock::testing {
namespace {

TEST_F(Emulated, AWarmStepIsOneGraphAndOneWaitAndMovesOnlyItsFeedsAndFetch) {
  DeviceModel model(Runtime(EmulatedConfig()), ConvolveAndPool);
  model.Train(0, 4);
  const Machine::Counts counts = CountsOf([&] { model.Train(4, 14); });
  EXPECT_EQ(counts.graph_launches, 10);
  EXPECT_EQ(counts.launches + counts.cudnn_calls, 0);
  EXPECT_EQ(counts.allocations, 0);
  EXPECT_EQ(counts.waits, 10);
  EXPECT_EQ(counts.bytes_down, 10 * sizeof(float));
  // Beside the batch, a description of each of the seven updates.
  EXPECT_LT(counts.bytes_up, 10 * (DeviceModel::kBatch * (72 * 4 + 8) + 7 * 256));
}

TEST_F(Emulated, GraphsChangeNoResult) {
  const auto train = [](const Attrs& options) {
    return DeviceModel(Runtime(EmulatedConfig(options)), ConvolveAndPool).Train(0, 8);
  };
  const Tensor replayed = train({});
  EXPECT_EQ(
      CountsOf([&] { EXPECT_TRUE(Same(train({{"graphs", false}}), replayed)); }).graph_launches, 0);
  for (const Machine& unfit : {Machine{.can_capture = false}, {.can_launch_graphs = false}}) {
    machine = unfit;
    EXPECT_TRUE(Same(train({}), replayed));
  }
}

TEST_F(Emulated, SmallUpdatesAreOneLaunchAndNeedNoWait) {
  const Scope scope((Runtime(EmulatedConfig())));
  train::Variables variables;
  const Output rate = ops::Placeholder(scope, DType::kFloat32);
  std::vector<Operation> updates;
  for (int i = 0; i < 200; ++i) {
    const auto x = variables.Add(scope, "x" + std::to_string(i), train::Zeros(scope, {1 + i * 9}));
    updates.push_back(ops::ResourceApplyGradientDescent(
        scope, x.handle, rate,
        FromDoubles(DType::kFloat32, x.shape(), std::vector(1 + i * 9, 1.0))));
  }
  Session session(scope.graph());
  session.Run({}, {}, variables.initializers());
  const auto step = [&](float value) { session.Run({{rate, Tensor::Scalar(value)}}, {}, updates); };
  step(1);
  session.Run({}, {variables.all()[0]});
  const Machine::Counts counts = CountsOf([&] { step(2); });
  EXPECT_EQ(counts.launches, 1);
  EXPECT_EQ(counts.waits, 0);
  // The host now runs ahead by more steps than it has staging buffers.
  for (int i = 3; i <= 10; ++i) step(static_cast<float>(i));
  for (const Tensor& x : session.Run({}, {variables.all().begin(), variables.all().end()})) {
    EXPECT_THAT(ToDoubles(x), ::testing::Each(-55));
  }
}

TEST_F(Emulated, AFilterIsPackedOnceForEachVersion) {
  const Scope scope((Runtime(EmulatedConfig())));
  train::Variables variables;
  const Tensor ones = FromDoubles(DType::kFloat32, {2, 2, 2, 2}, std::vector(16, 1.0));
  const train::Variable filter = variables.Add(scope, "filter", ones);
  const Output x = ops::Placeholder(scope, DType::kFloat32);
  const Output y = ops::Conv2D(scope, x, filter, {1, 1, 1, 1}, "VALID");
  const Operation grow = ops::AssignAddVariableOp(scope, filter.handle, ones);
  Session session(scope.graph());
  session.Run({}, {}, variables.initializers());
  for (const double wanted : {8, 16, 24}) {
    const auto run = [&] {
      EXPECT_THAT(ToDoubles(session.Run({{x, ones}}, {y})[0]), ::testing::Each(wanted));
    };
    EXPECT_GT(CountsOf(run).kernels, 0);
    run();
    EXPECT_EQ(CountsOf(run).kernels, 0);
    session.Run({}, {}, {grow});
  }
}

TEST_F(Emulated, Tf32IsOffUnlessAskedFor) {
  const auto calls = [&](const Attrs& options) {
    DeviceModel model(Runtime(EmulatedConfig(options)), ConvolveAndPool);
    return CountsOf([&] { model.session.Run(model.Batch(0), {model.loss}); }).tf32_calls;
  };
  EXPECT_EQ(calls({}), 0);
  EXPECT_EQ(calls({{"tf32", true}}), 3);
}

TEST_F(Emulated, NodesRunOnTheGpuThatTheyName) {
  Graph graph((Runtime(EmulatedConfig({{"devices", std::vector<int64_t>{1, 0}}}))));
  Output x = graph.Constant(Tensor::Scalar(3.0F));
  for (const char* device : {"/device:GPU:1", "/device:GPU:0", "/device:GPU:1"}) {
    x = graph.NewOperation("Square").Input(x).Device(device).Finish();
  }
  EXPECT_EQ(
      CountsOf([&] { EXPECT_EQ(Session(graph).Run({}, {x})[0].scalar<float>(), 6561); }).bytes_down,
      3 * sizeof(float));
}

TEST_F(Emulated, CachedMemoryIsGivenBackBeforeARunFails) {
  for (const bool is_limited : {true, false}) {
    machine.memory = is_limited ? machine.memory : size_t{14} << 20U;  // a stream takes 4 MiB
    const Scope scope(
        Runtime(EmulatedConfig(is_limited ? Attrs{{"memory_limit_mb", 10}} : Attrs{})));
    const Output size = ops::Placeholder(scope, DType::kInt32);
    const Output sum = ops::Sum(scope, ops::Fill(scope, size, 1.0F), 0);
    Session session(scope.graph());
    const auto run = [&](int32_t mebibytes) {
      const Tensor count = Tensor::Of<int32_t>({1}, {mebibytes << 18U});
      EXPECT_EQ(session.Run({{size, count}}, {sum})[0].scalar<float>(), mebibytes << 18U);
    };
    run(6);
    run(7);
    EXPECT_TRUE(Fails(Code::kResourceExhausted,
                      {"no room for 12 MiB", is_limited ? "memory_limit_mb" : "smaller batch"},
                      [&] { run(12); }));
    run(1);
  }
}

TEST_F(Emulated, ALibraryThatFailsStopsTheRunsUpdates) {
  const Runtime runtime(EmulatedConfig());
  DeviceModel model(runtime, ConvolveAndPool);
  machine.cublas_fails = true;
  EXPECT_TRUE(Fails(Code::kInternal, {"cuBLAS could not multiply"}, [&] { model.Train(0, 1); }));
  machine.cublas_fails = false;
  EXPECT_TRUE(Same(model.Train(0, 3), DeviceModel(runtime, ConvolveAndPool).Train(0, 3)));
}

TEST_F(Emulated, CudnnMayLackMemoryAndStartLater) {
  // No other test leaves a handle for this GPU.
  DeviceModel model(Runtime(EmulatedConfig({{"devices", std::vector<int64_t>{1}}})),
                    ConvolveAndPool);
  machine.cudnn_has_room = false;
  EXPECT_TRUE(Fails(Code::kResourceExhausted, {"cuDNN", "no room for a handle"},
                    [&] { model.Train(0, 1); }));
  machine.cudnn_has_room = true;
  model.Train(0, 1);
}

TEST_F(Emulated, ALostGpuReportsTheFirstCallThatFailed) {
  Graph graph((Runtime(EmulatedConfig())));
  const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
  const Operation square = graph.Add("Square", {x});
  Session session(graph);
  const auto run = [&] { session.Run({{x, Tensor::Scalar(2.0F)}}, {}, {square}); };
  run();
  machine.is_lost = true;
  EXPECT_TRUE(Fails(Code::kInternal, {"could not upload"}, run));
}

TEST_F(Emulated, EachUnfitMachineGetsItsMessageOrAWarningAndTheCpu) {
  const std::vector<std::tuple<Machine, Attrs, std::string>> cases = {
      {{.driver_version = 0}, {}, "no NVIDIA driver"},
      {{.driver_version = 11080}, {}, "too old: it supports CUDA 11.8"},
      {{.gpus = 0}, {}, "offers no GPU"},
      {{.major = 6}, {}, "compute capability 6.0"},
      {{}, {{"devices", std::vector<int64_t>{2}}}, "no GPU 2"},
      {{}, {{"cudnn", "/nowhere/libcudnn.so"}}, "cuDNN did not load"},
      {{}, {{"cublas", "libm.so.6"}}, "this cuBLAS lacks"}};
  for (const auto& [unfit, options, message] : cases) {
    machine = unfit;
    Config config = EmulatedConfig(options);
    EXPECT_TRUE(Fails(Code::kUnavailable, {message}, [&] { Runtime{config}; }));
    config.plugins[0].optional = true;
    ::testing::internal::CaptureStderr();
    EXPECT_EQ(RunOp("Neg", {Tensor::Scalar(2.0F)}, {}, Runtime(config))[0].scalar<float>(), -2);
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr(message));
  }
}

TEST(Programs, TheDemoComputesOnlyShapesOnTheCpu) {
  const TempFolder folder;
  const auto config =
      folder.Write("cuda.toml", "[[plugin]]\nname = 'cuda'\npath = '" +
                                    EmulatedConfig().plugins[0].path.string() + "'");
  // The placement comes first. Evaluating ten thousand images on the emulator would take minutes.
  const ProcessResult demo =
      Shell("stdbuf -oL " OPDOCK_BUILD_DIR "/bin/fashion-mnist --config " + config.string() +
            " --checkpoint " + folder.Write("no-folder", "").string() + " --steps 1");
  EXPECT_THAT(demo.output,
              ::testing::HasSubstr(
                  "  cpu-portable  DynamicStitch ExpandDims FloorDiv FloorMod Maximum OnesLike\n"
                  "                Range Rank ReadVariableOp Reshape Shape Size VarHandleOp\n"
                  "  cuda "));
}

}  // namespace
}  // namespace opdock::testing
