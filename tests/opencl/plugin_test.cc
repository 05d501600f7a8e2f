// The example device plugin, on whatever OpenCL device comes first.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <atomic>
#include <thread>

#include "support/device_model.h"

static std::atomic<size_t> bytes_downloaded = 0;

// The plugin binds to this, which counts and passes the call on.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void* target, cl_uint count, const cl_event* after,
                           cl_event* event) {
  static const auto real = reinterpret_cast<decltype(&clEnqueueReadBuffer)>(
      dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), "clEnqueueReadBuffer"));
  bytes_downloaded += size;
  return real(queue, buffer, blocks, offset, size, target, count, after, event);
}

namespace opdock::testing {
namespace {

using ::testing::IsEmpty;

Config OpenClConfig() {
  return Config::FromFile(OPDOCK_BUILD_DIR "/tests/opencl/build/opencl.toml");
}

// One runtime compiles each OpenCL kernel once for all tests.
const Runtime& OpenCl() {
  static const Runtime runtime(OpenClConfig());
  return runtime;
}

// The windows hang over the edge, and the pooling has a gradient to pass on.
Output Features(const Scope& scope, train::Variables& variables, Output images) {
  Output x = DeviceModel::Dense(scope.With("bottom"), variables,
                                ops::Reshape(scope, images, {-1, 72}), 72, 72);
  x = ops::Reshape(scope, ops::Relu(scope, x), {-1, 6, 6, 2});
  x = ops::AvgPool(scope, x, {1, 3, 3, 1}, {1, 2, 2, 1}, "SAME");
  return ops::Reshape(scope, x, {-1, 18});
}

TEST(OpenCl, TrainsAsTheCpuDoesWithEveryComputationOnTheDevice) {
  DeviceModel device(OpenCl(), Features);
  EXPECT_THAT(DeviceModel(OpenCl(), Features).OpsOutside("opencl"), IsEmpty());
  const Tensor losses = device.Train(0, 30);
  EXPECT_TRUE(Near(losses, DeviceModel(Portable(), Features).Train(0, 30), 1e-4));
  EXPECT_LT(losses.values<float>()[27], losses.values<float>()[0] / 2);
}

TEST(OpenCl, VariablesStayOnTheDevice) {
  DeviceModel model(OpenCl(), Features);
  bytes_downloaded = 0;
  model.Train(0, 5);
  constexpr size_t kLossAndFault = sizeof(float) + 3 * sizeof(int64_t);
  EXPECT_EQ(bytes_downloaded, 5 * kLossAndFault);
}

TEST(OpenCl, ACheckpointOfOneBackendResumesOnTheOther) {
  for (const auto& [from, to] : {std::pair{OpenCl(), Portable()}, {Portable(), OpenCl()}}) {
    const TempFolder folder;
    DeviceModel first(from, Features);
    first.Train(0, 5);
    train::Saver(first.scope, first.variables, folder.path()).Save(first.session, 5);
    DeviceModel second(to, Features);
    train::Saver(second.scope, second.variables, folder.path()).RestoreOrInitialize(second.session);
    const std::vector<Tensor> saved = first.State();
    const std::vector<Tensor> restored = second.State();
    for (size_t i = 0; i < saved.size(); ++i) EXPECT_TRUE(Same(restored[i], saved[i]));
    EXPECT_TRUE(Near(second.Train(5, 10), first.Train(5, 10), 1e-4));
  }
}

TEST(OpenCl, RunsAChainOfElementwiseOpsAsOneKernel) {
  const auto run = [](const Runtime& runtime, std::vector<Span>& trace) {
    const Scope scope(runtime);
    const Output x = ops::Placeholder(scope, DType::kFloat32);
    const Output y = ops::Placeholder(scope, DType::kFloat32);
    const Output z = ops::Tanh(
        scope, ops::Sub(scope, ops::Mul(scope, x, y), ops::Square(scope, ops::Neg(scope, y))));
    return Session(scope.graph())
        .Run({{x, Random(DType::kFloat32, {5, 1, 7}, 1)}, {y, Random(DType::kFloat32, {3, 1}, 2)}},
             {z}, {}, {.trace = &trace})[0];
  };
  std::vector<Span> fused;
  std::vector<Span> plain;
  EXPECT_TRUE(Near(run(OpenCl(), fused), run(Portable(), plain)));
  EXPECT_EQ(std::ranges::count(plain, "cpu-portable", &Span::plugin), 5);
  EXPECT_EQ(std::ranges::count(fused, "opencl", &Span::plugin), 1);
  EXPECT_EQ(std::ranges::count(fused, "cpu-portable", &Span::plugin), 0);
}

TEST(OpenCl, ASwapKeepsTheVariables) {
  const Runtime runtime(OpenClConfig());
  DeviceModel swapped(runtime, Features);
  DeviceModel unswapped(OpenCl(), Features);
  for (int step = 0; step < 9; step += 3) {
    EXPECT_TRUE(Same(swapped.Train(step, step + 3), unswapped.Train(step, step + 3)));
    runtime.Swap("opencl");
  }
}

TEST(OpenCl, ConcurrentRunsGetTheirOwnResults) {
  DeviceModel model(OpenCl(), Features);
  std::vector<std::jthread> threads;
  for (int seed = 0; seed < 4; ++seed) {
    const Tensor alone = model.session.Run(model.Batch(seed), {model.loss})[0];
    threads.emplace_back([&model, seed, alone] {
      for (int i = 0; i < 25; ++i) {
        EXPECT_TRUE(Same(model.session.Run(model.Batch(seed), {model.loss})[0], alone));
      }
    });
  }
}

TEST(OpenCl, ALateFaultFailsItsRunAndChangesNoVariable) {
  DeviceModel model(OpenCl(), Features);
  std::vector<Feed> batch = model.Batch(0);
  batch[1].value.mutable_values<int64_t>()[5] = 17;
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"17", "[0, 4)"},
                    [&] { model.session.Run(batch, {}, {model.training.update}); }));
  EXPECT_TRUE(Same(model.Train(0, 3), DeviceModel(OpenCl(), Features).Train(0, 3)));
}

TEST(OpenCl, DeclinesAMachineWithoutTheDevice) {
  Config config = OpenClConfig();
  config.plugins[0].options = {{"device", 63}};
  EXPECT_TRUE(Fails(Code::kUnavailable, {"no OpenCL device 63"}, [&] { Runtime{config}; }));
}

}  // namespace
}  // namespace opdock::testing
