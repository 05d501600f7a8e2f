// The planner's shortcuts never change a result.

#include <random>

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;

constexpr Optimizations kNone{.merge = false, .fold = false, .fuse = false, .reuse = false};

std::vector<std::string> OpsRun(Session& session, const std::vector<Feed>& feeds, Output fetch) {
  std::vector<Span> spans;
  session.Run(feeds, {fetch}, {}, {.trace = &spans});
  std::vector<std::string> ops(spans.size());
  std::ranges::transform(spans, ops.begin(), &Span::op);
  return ops;
}

TEST(Optimizing, WarmRunSkipsWhatHasNotChanged) {
  Graph graph(Portable());
  Session session(graph);
  const Output x = Input(graph);
  const Output v = Variable(graph, session, Floats({4}));
  const Output ones =
      graph.Add("Fill", {graph.Add("Shape", {x}), graph.Add("Exp", {Scalar(graph, 0.0F)})});
  const Output scaled =
      graph.Add("Mul", {graph.Add("Neg", {x}), graph.Add("Sqrt", {Read(graph, v)})});
  const Output y = graph.Add("AddN", {ones, scaled, graph.Add("Neg", {x})});
  EXPECT_THAT(ToDoubles(session.Run({{x, Floats({1})}}, {y})[0]), ElementsAre(-2));
  EXPECT_THAT(OpsRun(session, {{x, Floats({2})}}, y),
              ::testing::UnorderedElementsAre("Neg", "ReadVariableOp", "Mul", "AddN"));
  EXPECT_THAT(OpsRun(session, {{x, Floats({3})}}, y), ElementsAre("Neg", "Mul", "AddN"));
  session.Run({}, {}, {graph.Add("AssignAddVariableOp", {v, graph.Constant(Floats({5}))})});
  session.Run({}, {}, {graph.Add("AssignAddVariableOp", {v, graph.Constant(Floats({7}))})});
  EXPECT_THAT(ToDoubles(session.Run({{x, Floats({1, 2})}}, {y})[0]), ElementsAre(-4, -9));

  Graph plain{Runtime({.optimize = kNone})};
  plain.Import(graph.Export());
  Session unoptimized(plain);
  const Output same = plain.GetOutput(ones.name());
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(OpsRun(unoptimized, {{plain.GetOutput(x.name()), Floats({1})}}, same).size(), 3);
}

// A seeded network over [batch, 8, 8, 8] images, with shared subexpressions, shape arithmetic and
// the patterns that plugins fuse.
class RandomNetwork {
 public:
  RandomNetwork(const Runtime& runtime, unsigned seed) : graph_(runtime), random_(seed) {
    for (int i = 0; i < 25; ++i) images_.push_back(Layer());
    for (int i = 0; i < 3; ++i) fetches_.push_back(Pick());
    fetches_.push_back(images_.back());
  }

  std::vector<Tensor> Run(int64_t batch, unsigned seed) {
    return session_.Run({{x_, Random(DType::kFloat32, {batch, 8, 8, 8}, seed)}}, fetches_);
  }
  void Train() {
    for (const Operation& update : updates_) {
      if (Below(2) == 0) session_.Run({}, {}, {update});
    }
  }

 private:
  size_t Below(size_t count) { return random_() % count; }
  Output Pick() { return Below(3) > 0 ? images_.back() : images_[Below(images_.size())]; }
  Output Ints(const std::vector<int32_t>& values) {
    return graph_.Constant(Tensor::Of({std::ssize(values)}, values));
  }

  Output Weights(const Shape& shape, double low = -0.25) {
    const Tensor value = Random(DType::kFloat32, shape, random_(), low, low + 0.5);
    if (Below(2) == 0) return graph_.Constant(value);
    const Output variable = Variable(graph_, session_, value);
    updates_.push_back(graph_.Add(
        "AssignAddVariableOp",
        {variable, graph_.Constant(Random(DType::kFloat32, shape, random_(), 0, 0.02))}));
    return Read(graph_, variable);
  }

  Output Layer() {
    static constexpr std::array kUnary = {"Relu", "Relu6", "Tanh", "Sigmoid", "Neg", "Identity"};
    static constexpr std::array kBinary = {"AddV2", "Sub", "Mul", "Maximum"};
    const Attrs window = {{"strides", std::vector<int64_t>{1, 1, 1, 1}}, {"padding", "SAME"}};
    const Output x = Pick();
    const auto size = static_cast<int64_t>(1 + 2 * Below(2));
    switch (Below(12)) {
      case 0: return graph_.Add("Conv2D", {x, Weights({size, size, 8, 8})}, window);
      case 1: return graph_.Add("DepthwiseConv2dNative", {x, Weights({3, 3, 8, 1})}, window);
      case 8:
      case 9: {
        const auto above = static_cast<int32_t>(Below(5));
        const Output padded =
            graph_.Add("Pad", {x, graph_.Constant(Tensor::Of<int32_t>(
                                      {4, 2}, {0, 0, above, 4 - above, 2, 0, 0, 0}))});
        const Attrs valid = {{"strides", std::vector<int64_t>{1, 1, 1, 1}}, {"padding", "VALID"}};
        return size == 1
                   ? graph_.Add("Conv2D", {padded, Weights({5, 3, 8, 8}, -0.25)}, valid)
                   : graph_.Add("DepthwiseConv2dNative", {padded, Weights({5, 3, 8, 1})}, valid);
      }
      case 2: return graph_.Add("BiasAdd", {x, Weights({8})});
      case 3: {
        const Output rows =
            graph_.Add("MatMul", {graph_.Add("Reshape", {x, Ints({-1, 8})}), Weights({8, 8})},
                       {{"transpose_b", Below(2) == 0}});
        return graph_.Add("Reshape",
                          {graph_.Add("Relu", {graph_.Add("BiasAdd", {rows, Weights({8})})}),
                           graph_.Add("Shape", {x})});
      }
      case 4:
        return graph_.Add("FusedBatchNormV3",
                          {x, Weights({8}), Weights({8}), Weights({8}), Weights({8}, 0.5)},
                          {{"is_training", false}});
      case 5:
        return graph_.Add(
            kBinary[Below(4)],
            {x, graph_.Add("Rsqrt", {Weights(Below(2) == 0 ? Shape{8} : Shape{}, 1)})});
      case 6:
        return graph_.Add(kBinary[Below(4)],
                          {graph_.Add("Fill", {graph_.Add("Shape", {x}), Weights({})}), x});
      case 7: return graph_.Add(kBinary[Below(4)], {x, graph_.Add("Tanh", {Pick()})});
      default: return graph_.Add(kUnary[Below(kUnary.size())], {x});
    }
  }

  Graph graph_;
  Session session_{graph_};
  std::mt19937 random_;
  Output x_ = Input(graph_, DType::kFloat32, {Shape::kUnknown, 8, 8, 8});
  std::vector<Output> images_{x_};
  std::vector<Output> fetches_;
  std::vector<Operation> updates_;
};

TEST(Optimizing, RandomGraphsGiveThePlainPlansResults) {
  const Runtime plain({.optimize = kNone});
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    RandomNetwork reference(plain, seed);
    RandomNetwork portable(Portable(), seed);
    RandomNetwork tuned(Tuned(), seed);
    for (const int64_t batch : {2, 2, 1, 0, 3, 3}) {
      const std::vector<Tensor> wanted = reference.Run(batch, seed);
      const std::vector<Tensor> same = portable.Run(batch, seed);
      const std::vector<Tensor> near = tuned.Run(batch, seed);
      for (size_t i = 0; i < wanted.size(); ++i) {
        ASSERT_TRUE(Same(same[i], wanted[i]));
        ASSERT_TRUE(Near(near[i], wanted[i], 1e-4));
      }
      for (RandomNetwork* network : {&reference, &portable, &tuned}) network->Train();
    }
  }
}

}  // namespace
}  // namespace opdock::testing
