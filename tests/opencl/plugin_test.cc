// The example device plugin, on whatever OpenCL device comes first.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <atomic>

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

TEST(OpenCl, VariablesStayOnTheDevice) {
  DeviceModel model(OpenCl(), Features);
  bytes_downloaded = 0;
  model.Train(0, 5);
  constexpr size_t kLossAndFault = sizeof(float) + 3 * sizeof(int64_t);
  EXPECT_EQ(bytes_downloaded, 5 * kLossAndFault);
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

const TestedDevice kDevice = {"opencl", OpenClConfig, OpenCl, Features, 0.5};

}  // namespace opdock::testing
