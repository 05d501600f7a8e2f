// Whole models stay on the device: a warm run is one upload, one graph, and a download of its
// fetch.
#include <opdock/functions.h>
#include <opdock/model.h>

#include "cuda/machine/fixture.h"

namespace opdock::testing {
namespace {

// The layers of the usual vision and text models, as Keras spells them.
class Layers {
 public:
  Layers(const Scope& scope, train::Variables& variables) : s_(scope), variables_(variables) {}

  Output Weights(const Shape& shape, double low = -0.5, double high = 0.5) {
    ++count_;
    return variables_.Add(s_, "w" + std::to_string(count_),
                          Random(DType::kFloat32, shape, count_, low, high));
  }

  Output Conv(Output x, int64_t size, int64_t in, int64_t out, int64_t stride = 1) {
    return ops::Conv2D(s_, x, Weights({size, size, in, out}), {1, stride, stride, 1}, "SAME");
  }

  // Over the last axis for a layer norm, and over all others for Keras 3's batch norm.
  Output Normalize(Output x, int64_t width, const Tensor& axes) {
    const Output mean = ops::Mean(s_, x, axes, {.keep_dims = true});
    const Output squares = ops::SquaredDifference(s_, x, ops::StopGradient(s_, mean));
    const Output variance = ops::Mean(s_, squares, axes, {.keep_dims = true});
    const Output factor =
        ops::Mul(s_, ops::Rsqrt(s_, ops::AddV2(s_, variance, 1e-3F)), Weights({width}, 1, 2));
    const Output shift = ops::AddV2(s_, ops::Mul(s_, ops::Neg(s_, mean), factor), Weights({width}));
    return ops::AddV2(s_, ops::Mul(s_, x, factor), shift);
  }

  Output FusedBatchNorm(Output x, int64_t width) {
    const Output none = s_.Value(Tensor::Of<float>({0}, {}));
    return ops::FusedBatchNormV3(s_, x, Weights({width}, 1, 2), Weights({width}), none, none).y;
  }

  Output Einsum(const std::string& equation, Output a, Output b) {
    return ops::Einsum(s_, {a, b}, equation);
  }

 private:
  const Scope& s_;
  train::Variables& variables_;
  unsigned count_ = 0;
};

Tensor Ints(const Shape& shape, const std::vector<int32_t>& values) {
  return Tensor::Of<int32_t>(shape, values);
}

// Each maps images of 6 x 6 x 2 to 18 features.

Output ResNet(const Scope& s, train::Variables& variables, Output x) {
  Layers layers(s, variables);
  x = ops::Pad(s, x, Ints({4, 2}, {0, 0, 3, 3, 3, 3, 0, 0}));
  x = ops::Relu(s, layers.Normalize(layers.Conv(x, 3, 2, 4, 2), 4, Ints({3}, {0, 1, 2})));
  x = ops::MaxPool(s, x, {1, 3, 3, 1}, {1, 2, 2, 1}, "SAME");
  const Output y =
      layers.FusedBatchNorm(layers.Conv(ops::Relu(s, layers.Conv(x, 1, 4, 4)), 3, 4, 2), 2);
  return ops::Reshape(s, ops::Relu(s, ops::AddV2(s, y, layers.Conv(x, 1, 4, 2))), {-1, 18});
}

// With the blocks of MobileNet, EfficientNet and DenseNet.
Output Separable(const Scope& s, train::Variables& variables, Output images) {
  Layers layers(s, variables);
  Output x = ops::Relu6(s, layers.Conv(images, 1, 2, 4));
  x = ops::DepthwiseConv2dNative(s, x, layers.Weights({3, 3, 4, 1}), {1, 1, 1, 1}, "SAME");
  x = ops::Mul(s, x, ops::Sigmoid(s, x));
  const Output squeezed = ops::Mean(s, x, {1, 2}, {.keep_dims = true});
  x = ops::Mul(s, x, ops::Sigmoid(s, layers.Conv(squeezed, 1, 4, 4)));
  x = layers.Conv(ops::ConcatV2(s, {x, images}, 3), 1, 6, 2);
  return ops::Reshape(s, ops::AvgPool(s, x, {1, 2, 2, 1}, {1, 2, 2, 1}, "VALID"), {-1, 18});
}

Output Transformer(const Scope& s, train::Variables& variables, Output x) {
  Layers layers(s, variables);
  const Output places = ops::GatherV2(s, layers.Weights({9, 12}), {0, 1, 2, 3, 2, 1}, 0);
  x = ops::AddV2(s, ops::Reshape(s, x, {-1, 6, 12}), places);
  const auto by_head = [&] {
    return layers.Einsum("abc,cde->abde", x, layers.Weights({12, 3, 4}));
  };
  const Output keys = by_head();
  const Output scores = layers.Einsum("aecd,abcd->acbe", keys, ops::Mul(s, by_head(), 0.5F));
  const Output mixed = layers.Einsum("acbe,aecd->abcd", ops::Softmax(s, scores), by_head());
  const Output attended = layers.Einsum("abcd,cde->abe", mixed, layers.Weights({3, 4, 12}));
  x = layers.Normalize(ops::AddV2(s, x, attended), 12, Ints({1}, {2}));
  x = ops::BatchMatMulV2(s, x, layers.Weights({12, 18}));
  const Output tail = ops::Erfc(s, ops::Mul(s, ops::Neg(s, x), 0.70710678F));
  return ops::Mean(s, ops::Mul(s, ops::Mul(s, 0.5F, x), tail), 1);
}

Output Lstm(const Scope& s, train::Variables& variables, Output x) {
  Layers layers(s, variables);
  x = ops::Transpose(s, ops::Reshape(s, x, {-1, 6, 12}), {1, 0, 2});
  const Output steps = ops::TensorListFromTensor(s, x, {-1, 12});
  const Output empty = ops::TensorListReserve(s, {-1, 18}, 6, DType::kFloat32);
  const Output zeros = ops::Fill(s, {static_cast<int>(DeviceModel::kBatch), 18}, 0.0F);
  const Outputs last = WhileLoop(
      s, {0, steps, empty, zeros, zeros, layers.Weights({30, 72})},
      [](const Scope& t, const Outputs& v) { return ops::Less(t, v[0], 6); },
      [](const Scope& t, const Outputs& v) {
        const Output input = ops::TensorListGetItem(t, v[1], v[0], {-1, 12}, DType::kFloat32);
        const Outputs gates =
            ops::Split(t, 1, ops::MatMul(t, ops::ConcatV2(t, {input, v[3]}, 1), v[5]), 4);
        const Output cell =
            ops::AddV2(t, ops::Mul(t, ops::Sigmoid(t, gates[1]), v[4]),
                       ops::Mul(t, ops::Sigmoid(t, gates[0]), ops::Tanh(t, gates[2])));
        const Output state = ops::Mul(t, ops::Sigmoid(t, gates[3]), ops::Tanh(t, cell));
        return Outputs{ops::AddV2(t, v[0], 1),
                       v[1],
                       ops::TensorListSetItem(t, v[2], v[0], state),
                       state,
                       cell,
                       v[5]};
      });
  const Output states = ops::TensorListStack(s, last[2], {-1, 18}, DType::kFloat32);
  return ops::StridedSlice(s, states, {-1}, {0}, {1}, {.shrink_axis_mask = 1});
}

constexpr int kWarmUpRuns = 8;

TEST_F(Emulated, SmallModelsOfEachKindStayOnTheDeviceAndAgreeWithTheCpu) {
  const Runtime runtime(EmulatedConfig());
  for (const auto& [name, features] : {std::pair{"resnet", &ResNet},
                                       {"separable", &Separable},
                                       {"transformer", &Transformer},
                                       {"lstm", &Lstm}}) {
    SCOPED_TRACE(name);
    DeviceModel model(runtime, features);
    DeviceModel reference(Portable(), features);
    const auto expect_only_feeds_and_fetch = [&](const std::function<void()>& run) {
      const Machine::Counts counts = CountsOf(run);
      EXPECT_EQ(counts.graph_launches, 1);
      EXPECT_EQ(counts.launches + counts.cudnn_calls + counts.allocations, 0);
      EXPECT_EQ(counts.uploads, 1);
      // Beside the batch, each update has a description.
      EXPECT_LT(counts.bytes_up,
                DeviceModel::kBatch * (72 * 4 + 8) + model.variables.all().size() * 128);
      EXPECT_EQ(counts.bytes_down, sizeof(float));
    };

    const auto loss_of = [](DeviceModel& one) {
      return one.session.Run(one.Batch(0), {one.loss})[0];
    };
    for (int i = 0; i < kWarmUpRuns; ++i)
      EXPECT_TRUE(Near(loss_of(model), loss_of(reference), 1e-5));
    expect_only_feeds_and_fetch([&] { loss_of(model); });
    EXPECT_TRUE(Near(model.Train(0, kWarmUpRuns), reference.Train(0, kWarmUpRuns), 1e-3));
    expect_only_feeds_and_fetch([&] { model.Train(0, 1); });
  }
}

// For real exports, which are too large to compute here: those that `bench/run` leaves in its
// folder `models`. Their inputs are zeros.
TEST_F(Emulated, ExportsStayOnTheDevice) {
  const char* folder = std::getenv("OPDOCK_ZOO");
  if (folder == nullptr) GTEST_SKIP() << "OPDOCK_ZOO names no folder of SavedModels";
  machine.computes = false;
  machine.memory = size_t{16} << 30U;
  int models = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
    if (file.path().filename() != "saved_model.pb") continue;
    ++models;
    SCOPED_TRACE(file.path());
    Model model(Runtime(EmulatedConfig()), file.path().parent_path());
    std::map<std::string, Tensor> inputs;
    for (const auto& [name, input] : model.signature().inputs) {
      std::vector<int64_t> dims(input.shape().dims().begin(), input.shape().dims().end());
      dims[0] = 2;
      inputs[name] = Random(input.dtype(), Shape(dims), 1, 0, 0);
    }
    int64_t fetched = 0;
    const auto run = [&] {
      fetched = 0;
      for (const auto& [name, output] : model.Call("", inputs))
        fetched += std::ssize(output.bytes());
    };
    for (int i = 0; i < kWarmUpRuns; ++i) run();
    const Machine::Counts counts = CountsOf(run);
    int64_t fed = 0;
    for (const auto& [name, input] : inputs) fed += std::ssize(input.bytes());
    std::cout << file.path().parent_path() << ": " << counts.graph_launches << " graphs, "
              << counts.kernels << " own kernels, " << counts.bytes_up - fed
              << " bytes up beside the feeds, " << counts.bytes_down - fetched
              << " down beside the fetches\n";
    // A branch on a value from the GPU needs that one bool.
    const int64_t branches = counts.bytes_down - fetched;
    EXPECT_LE(branches, 1);
    EXPECT_EQ(counts.graph_launches, 1 + branches);
    EXPECT_EQ(counts.launches + counts.cudnn_calls + counts.allocations, 0);
    EXPECT_LT(counts.bytes_up, 3 * fed + 4096);  // indices go up for each op that reads them
  }
  EXPECT_GT(models, 0);
}

}  // namespace
}  // namespace opdock::testing
