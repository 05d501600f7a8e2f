// Speed changes only the last bits: a result depends on just the elements that the op reads, and
// what the graph cancels stays cancelled.

#include <cmath>
#include <random>

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

using Ints = std::vector<int64_t>;

std::vector<Runtime> AllRuntimes() {
  std::vector<Runtime> runtimes = {Portable()};
  for (const Mode& mode : Modes()) runtimes.push_back(mode.runtime);
  return runtimes;
}

Tensor Filled(const Shape& shape, double value) {
  const Tensor shaped(DType::kFloat32, shape);
  return FromDoubles(DType::kFloat32, shape, std::vector(shaped.size(), value));
}

Tensor With(Tensor tensor, int64_t index, float value) {
  tensor.mutable_values<float>()[index] = value;
  return tensor;
}

const Attrs kSame = {{"strides", Ints{1, 1, 1, 1}}, {"padding", "SAME"}};

TEST(Exactness, AnOutlierReachesOnlyTheWindowsThatReadIt) {
  const Shape x = {2, 16, 16, 32};
  const Tensor filter = Filled({3, 3, 32, 32}, 1);
  for (const Runtime& runtime : AllRuntimes()) {
    for (const float outlier : {0x1p100F, INFINITY}) {
      const Tensor images = With(Filled(x, 0), (5 * 16 + 6) * 32, outlier);
      const Tensor y = RunOp("Conv2D", {images, filter}, kSame, runtime)[0];
      EXPECT_EQ(std::ranges::count(y.values<float>(), outlier), 9 * 32);
      EXPECT_EQ(std::ranges::count(y.values<float>(), 0), y.size() - 9 * 32);
    }
  }
}

TEST(Exactness, PaddingAddsNoTerm) {
  // Each operand is all ones, but for an infinity in its first corner.
  const Shape shape = {1, 2, 2, 1};
  const Shape taps = {3, 3, 1, 1};
  const Tensor ones = Filled(shape, 1);
  const Tensor filter = With(Filled(taps, 1), 0, INFINITY);
  for (const Runtime& runtime : AllRuntimes()) {
    EXPECT_THAT(ToDoubles(RunOp("Conv2D", {ones, filter}, kSame, runtime)[0]),
                ::testing::ElementsAre(4, 4, 4, INFINITY));
    EXPECT_THAT(
        ToDoubles(RunOp("Conv2DBackpropInput", {Sizes(shape), filter, ones}, kSame, runtime)[0]),
        ::testing::ElementsAre(INFINITY, 4, 4, 4));
    const Tensor dy = With(Filled(shape, 1), 0, INFINITY);
    EXPECT_THAT(
        ToDoubles(RunOp("Conv2DBackpropFilter", {ones, Sizes(taps), dy}, kSame, runtime)[0]),
        ::testing::ElementsAre(1, 2, 1, 2, INFINITY, INFINITY, 1, INFINITY, INFINITY));
  }
}

TEST(Exactness, PaddingAddsNoTermToAVolume) {
  const Attrs attrs = {{"strides", Ints{1, 1, 1, 1, 1}}, {"padding", "SAME"}};
  const Shape shape = {1, 2, 1, 1, 1};
  const Shape taps = {3, 1, 1, 1, 1};
  const Tensor ones = Filled(shape, 1);
  EXPECT_THAT(ToDoubles(RunOp("Conv3D", {ones, With(Filled(taps, 1), 0, INFINITY)}, attrs)[0]),
              ::testing::ElementsAre(2, INFINITY));
  const Tensor dy = With(Filled(shape, 1), 0, INFINITY);
  EXPECT_THAT(ToDoubles(RunOp("Conv3DBackpropFilterV2", {ones, Sizes(taps), dy}, attrs)[0]),
              ::testing::ElementsAre(1, INFINITY, INFINITY));
}

TEST(Exactness, EachPassAgreesWhenEitherOperandIsNotFinite) {
  std::mt19937 random(3);
  const auto pick = [&](const Ints& choices) { return choices[random() % choices.size()]; };
  const auto spoiled = [&](const Shape& shape, bool spoils) {
    Tensor tensor = Floats(shape, random());
    if (!spoils) return tensor;
    // The first and the last element are the likeliest to meet padding.
    const int64_t at = pick({0, tensor.size() - 1, static_cast<int64_t>(random() % tensor.size())});
    return With(std::move(tensor), at, random() % 4 == 0 ? NAN : INFINITY);
  };
  for (int trial = 0; trial < 48; ++trial) {
    const int64_t groups = pick({1, 1, 1, 2, 19});
    const int64_t depth = groups == 19 ? 1 : pick({3, 16, 21});
    const int64_t width = groups == 19 ? pick({1, 2}) : pick({5, 16, 35});
    const Shape x = {pick({1, 8}), pick({7, 8}), pick({7, 10}), depth * groups};
    const Shape taps = {pick({1, 2, 3}), pick({1, 3}), depth, width * groups};
    const int64_t stride = pick({1, 1, 2, 3});
    const Attrs attrs = {{"strides", Ints{1, stride, stride, 1}},
                         {"dilations", Ints{1, pick({1, 1, 2}), 1, 1}},
                         {"padding", trial % 3 == 0 ? "VALID" : "SAME"}};
    const bool first = trial % 2 == 0;
    const Shape y =
        ExpectAgreement("Conv2D", {spoiled(x, first), spoiled(taps, !first)}, attrs, 1e-4).shape();
    ExpectAgreement("Conv2DBackpropInput", {Sizes(x), spoiled(taps, first), spoiled(y, !first)},
                    attrs, 1e-4);
    ExpectAgreement("Conv2DBackpropFilter", {spoiled(x, first), Sizes(taps), spoiled(y, !first)},
                    attrs, 1e-4);
  }
}

TEST(Exactness, TheZerosOfAnAbsorbedPadAreTerms) {
  for (const Runtime& runtime : AllRuntimes()) {
    for (const char* op : {"Conv2D", "DepthwiseConv2dNative"}) {
      Graph graph(runtime);
      const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
      const Output w = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
      const Output above = graph.Constant(Tensor::Of<int32_t>({4, 2}, {0, 0, 1, 0, 0, 0, 0, 0}));
      const Output y = graph.Add(op, {graph.Add("Pad", {x, above}), w}, kSame);
      const bool is_dense = op == std::string("Conv2D");
      Session session(graph);
      // The first tap meets padding, then the Pad, and then the image.
      for (const float tap : {2.F, INFINITY, 3.F}) {
        const int64_t channels = is_dense ? 1 : 2;
        const Tensor filter = With(Filled({3, 1, channels, 1}, 1), 0, tap);
        const std::vector<double> got =
            ToDoubles(session.Run({{x, Filled({1, 2, 1, channels}, 1)}, {w, filter}}, {y})[0]);
        EXPECT_EQ(got[0], 1);
        EXPECT_THAT(got[channels], ::testing::NanSensitiveDoubleEq(2 + 0 * tap));
        EXPECT_EQ(got[2 * channels], 1 + tap);
      }
    }
  }
}

TEST(Exactness, AnEpilogueKeepsWhatItsStepsCancel) {
  struct Step {
    const char* op;
    float operand;
  };
  const float third = 1.F / 3;
  const std::vector<std::pair<std::vector<Step>, float>> cases = {
      {{{"Sub", 1e6F}, {"RealDiv", 3e-3F}}, 1 / 3e-3F},
      {{{"Sub", 1e6F}, {"Mul", third}}, third},
      {{{"AddV2", -1e6F}, {"Mul", third}, {"AddV2", 0}}, third},
      {{{"Sub", 1000001}, {"AddV2", 1e-7F}}, 1e-7F},
      {{{"AddV2", 1}, {"Sub", 1000002}, {"AddV2", 1e-7F}}, 1e-7F},
      {{{"Mul", 0.7F}, {"Sub", 1000001 * 0.7F}}, 0},
      {{{"Mul", 1e35F}, {"Mul", 1e-35F}}, INFINITY},
      {{{"RealDiv", 1000001}, {"Sub", 1}}, 0}};
  for (const Runtime& runtime : AllRuntimes()) {
    for (const auto& [steps, wanted] : cases) {
      Graph graph(runtime);
      const Output x = graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}});
      Output y = graph.Add("MatMul", {x, graph.Constant(Filled({1, 20}, 1))});
      for (const Step& step : steps)
        y = graph.Add(step.op, {y, graph.Constant(Filled({20}, step.operand))});
      EXPECT_THAT(ToDoubles(Session(graph).Run({{x, Filled({7, 1}, 1000001)}}, {y})[0]),
                  ::testing::Each(wanted));
    }
  }
}

}  // namespace
}  // namespace opdock::testing
