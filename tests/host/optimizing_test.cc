// The planner's shortcuts never change a result, and a plugin's change only its last bits.

#include <cmath>
#include <random>

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;

constexpr Optimizations kNone{
    .merge = false, .fold = false, .fuse = false, .reuse = false, .programs = false};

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

  Graph plain{Runtime({.plugins = {{"cpu-portable"}}, .optimize = kNone})};
  plain.Import(graph.Export());
  Session unoptimized(plain);
  const Output same = plain.GetOutput(ones.name());
  for (int i = 0; i < 2; ++i)
    EXPECT_EQ(OpsRun(unoptimized, {{plain.GetOutput(x.name()), Floats({1})}}, same).size(), 3);
}

// A tensor, and for each element how far rounding may have moved it. The bound is computed by other
// nodes of the graph from the terms that the element reads, so it is 0 where all steps are exact.
struct Bounded {
  Output value, bound;
};

// A seeded network over [batch, 8, 8, channels] images, with shared subexpressions, shape
// arithmetic and the patterns that plugins fuse. Any of its tensors may be fed.
class RandomNetwork {
 public:
  RandomNetwork(const Runtime& runtime, unsigned seed) : graph_(runtime), random_(seed) {
    images_.push_back(Exact(Input(graph_, DType::kFloat32, {Shape::kUnknown, 8, 8, channels_})));
    for (size_t count = 1 + Below(14); count > 0; --count) {
      images_.push_back(Layer());
      MayFeed(images_.back().value, [this] { return Images(); });
    }
    for (int i = 0; i < 2; ++i) fetches_.push_back(Pick());
    fetches_.push_back(images_.back());
  }

  // Draws the feeds of the next runs.
  void Draw(int64_t batch) {
    batch_ = batch;
    feeds_ = {{images_[0].value, Images()}};
    for (const auto& [output, draw] : feedable_) {
      if (Below(4) > 0) feeds_.push_back({output, draw()});
    }
  }
  std::vector<Tensor> Fetch(Output Bounded::* part) {
    std::vector<Output> outputs;
    outputs.reserve(fetches_.size());
    for (const Bounded& fetch : fetches_) outputs.push_back(fetch.*part);
    return session_.Run(feeds_, outputs);
  }
  void Train() {
    for (const Operation& update : updates_) {
      if (Below(2) == 0) session_.Run({}, {}, {update});
    }
  }

 private:
  static constexpr double kOffset = 1e6;
  static constexpr int kSumRoundings = 32;

  size_t Below(size_t count) { return random_() % count; }
  Bounded Pick() { return Below(3) > 0 ? images_.back() : images_[Below(images_.size())]; }
  void MayFeed(Output output, const std::function<Tensor()>& draw) {
    if (Below(8) == 0) feedable_.emplace_back(output, draw);
  }

  // ---- Values ----

  Tensor Uniform(const Shape& shape, double low, double high) {
    return Random(DType::kFloat32, shape, random_(), low, high);
  }
  Tensor Sprinkle(Tensor tensor, const std::vector<float>& values) {
    for (size_t count = 1 + Below(3); count > 0 && tensor.size() > 0; --count) {
      const size_t at = Below(tensor.size());
      tensor.mutable_values<float>()[at] = values[Below(values.size())];
    }
    return tensor;
  }
  Tensor Images() {
    const Shape shape = {batch_, 8, 8, channels_};
    switch (Below(4)) {
      case 0: return Uniform(shape, kOffset, kOffset + 0.5);
      case 1: return Sprinkle(Uniform(shape, 0, 1), {1e9F, -1e9F});
      case 2: return Sprinkle(Uniform(shape, -1, 1), {INFINITY, -INFINITY, NAN, 0});
      default: return Uniform(shape, -1, 1);
    }
  }

  Output Constant(const std::function<Tensor()>& draw) {
    const Output constant = graph_.Constant(draw());
    MayFeed(constant, draw);
    return constant;
  }
  Output Weights(const Shape& shape, double low = -0.25, double width = 0.5) {
    const auto draw = [=, this] { return Uniform(shape, low, low + width); };
    if (Below(2) == 0) return Constant(draw);
    const Output variable = Variable(graph_, session_, draw());
    updates_.push_back(graph_.Add("AssignAddVariableOp",
                                  {variable, graph_.Constant(Uniform(shape, 0, width / 25))}));
    const Output read = Read(graph_, variable);
    MayFeed(read, draw);
    return read;
  }
  // An infinite weight needs images whose signs do not depend on rounding.
  Output Filter(const Bounded& x, const Shape& shape) {
    if (x.value != images_[0].value || Below(2) == 0) return Weights(shape);
    return Constant([=, this] { return Sprinkle(Uniform(shape, -1, 1), {INFINITY, 1e9F}); });
  }

  // ---- Bounds ----

  Output Plus(Output a, Output b) { return graph_.Add("AddV2", {a, b}); }
  Output Times(Output a, Output b) { return graph_.Add("Mul", {a, b}); }
  // What is not finite must match exactly, and so has size 0.
  Output Size(Output x) {
    return graph_.Add("SelectV2",
                      {graph_.Add("IsFinite", {x}), graph_.Add("Abs", {x}), Scalar(graph_, 0.F)});
  }
  Output Roundings(int count, Output x) {
    return Times(Size(x), Scalar(graph_, static_cast<float>(count) * 0x1p-23F));
  }
  Bounded Exact(Output x) { return {x, graph_.Add("ZerosLike", {x})}; }

  // ---- Nodes ----

  // For functions whose slope is at most 1.
  Bounded Unary(const std::string& op, const Bounded& x) {
    const Output y = graph_.Add(op, {x.value});
    return {y, Plus(x.bound, Roundings(4, y))};
  }
  // A divisor must be exact.
  Bounded Binary(const std::string& op, const Bounded& a, const Bounded& b) {
    const Output y = graph_.Add(op, {a.value, b.value});
    Output carried = Plus(a.bound, b.bound);
    if (op == "RealDiv") carried = graph_.Add(op, {a.bound, Size(b.value)});
    if (op == "Mul")
      carried = Plus(Times(a.bound, Plus(Size(b.value), b.bound)), Times(Size(a.value), b.bound));
    return {y, Plus(carried, Roundings(1, y))};
  }
  Bounded Product(const std::string& op, const Bounded& x, Output w, const Attrs& attrs) {
    const Output terms = Plus(x.bound, Roundings(kSumRoundings, x.value));
    return {graph_.Add(op, {x.value, w}, attrs), graph_.Add(op, {terms, Size(w)}, attrs)};
  }
  Bounded Rearrange(const std::string& op, const Bounded& x, Output how) {
    return {graph_.Add(op, {x.value, how}), graph_.Add(op, {x.bound, how})};
  }

  Bounded Convolve(const Bounded& x, int64_t height, int64_t width, const char* padding,
                   const Bounded& source) {
    const Attrs window = {{"strides", std::vector<int64_t>{1, 1, 1, 1}}, {"padding", padding}};
    if (Below(3) == 0) {
      return Product("DepthwiseConv2dNative", x, Filter(source, {height, width, channels_, 1}),
                     window);
    }
    return Product("Conv2D", x, Filter(source, {height, width, channels_, channels_}), window);
  }
  Bounded PadAndConvolve(const Bounded& x) {
    const Output paddings = Constant([this] {
      const auto above = static_cast<int32_t>(Below(5));
      return Tensor::Of<int32_t>({4, 2}, {0, 0, above, 4 - above, 2, 0, 0, 0});
    });
    return Convolve(Rearrange("Pad", x, paddings), 5, 3, "VALID", x);
  }
  // A product that only moves the channels, and so is exact.
  Bounded Rotate(const Bounded& x) {
    const Output moves = Constant([this] {
      std::vector<float> matrix(channels_ * channels_);
      const auto by = static_cast<int64_t>(Below(channels_));
      for (int64_t i = 0; i < channels_; ++i) matrix[i * channels_ + (i + by) % channels_] = 1;
      return Tensor::Of({channels_, channels_}, matrix);
    });
    return Rearrange("BatchMatMulV2", x, moves);
  }
  Bounded Dense(const Bounded& x) {
    const Tensor dims = Tensor::Of<int64_t>({2}, {-1, channels_});
    const Bounded rows = Rearrange("Reshape", x, graph_.Constant(dims));
    const Output w = Filter(x, {channels_, channels_});
    const Bounded y = Product("MatMul", rows, w, {{"transpose_b", Below(2) == 0}});
    return Rearrange("Reshape", Epilogue(y, false), graph_.Add("Shape", {x.value}));
  }

  Bounded BatchNorm(const Bounded& x, Output mean) {
    const Output scale = Weights({channels_});
    const Output offset = Weights({channels_});
    const Output variance = Weights({channels_}, 0.5);
    const Output y = graph_.Add("FusedBatchNormV3", {x.value, scale, offset, mean, variance},
                                {{"is_training", false}});
    // The factor is below 1.
    return {y, Plus(x.bound, Plus(Roundings(8, y), Roundings(8, offset)))};
  }
  // Steps for each channel, some of which cancel the images' offset.
  Bounded Epilogue(Bounded x, bool is_image = true) {
    for (size_t count = Below(5); count > 0; --count) {
      const Shape shape = {channels_};
      const bool cancels = Below(2) == 0;
      const auto shift = [&](double sign) { return Weights(shape, cancels ? sign * kOffset : 0); };
      switch (Below(is_image ? 7 : 6)) {
        case 0: x = Binary("BiasAdd", x, Exact(shift(-1))); break;
        case 1: x = Binary("AddV2", Exact(shift(-1)), x); break;
        case 2: x = Binary("Sub", x, Exact(shift(1))); break;
        case 3: x = Binary("Mul", x, Exact(Weights(shape))); break;
        case 4: x = Binary("RealDiv", x, Exact(Weights(shape, 0.01, 0.1))); break;
        case 5: x = Unary(cancels ? "Relu" : "Relu6", x); break;
        default: x = BatchNorm(x, shift(1));
      }
    }
    return x;
  }

  Bounded Power(const Bounded& x) {
    const Output exponent = Constant([this] { return Tensor::Scalar<float>(2 + Below(3)); });
    const Bounded base = Unary("Tanh", x);
    const Output y = graph_.Add("Pow", {base.value, exponent});
    return {y, Plus(Times(base.bound, exponent), Roundings(4, y))};
  }

  Bounded Layer() {
    static constexpr std::array kUnary = {"Relu", "Relu6", "Tanh",      "Sigmoid",
                                          "Neg",  "Elu",   "LeakyRelu", "Identity"};
    static constexpr std::array kBinary = {"AddV2", "Sub", "Maximum", "Minimum", "Mul"};
    const Bounded x = Pick();
    const auto size = static_cast<int64_t>(1 + 2 * Below(2));
    const std::string binary = kBinary[Below(kBinary.size())];
    switch (Below(12)) {
      case 0:
      case 1: return Epilogue(Convolve(x, size, size, "SAME", x));
      case 2: return Epilogue(PadAndConvolve(x));
      case 3:
      case 4: return Epilogue(Rotate(x));
      case 5: return Dense(x);
      case 6: return Epilogue(Unary("Neg", x));
      case 7: {
        const Output root =
            graph_.Add("Rsqrt", {Weights(size == 1 ? Shape{channels_} : Shape{}, 1)});
        return Binary(binary, x, {root, Roundings(4, root)});
      }
      case 8:
        return Binary(binary,
                      Exact(graph_.Add("Fill", {graph_.Add("Shape", {x.value}), Weights({})})), x);
      case 9: {
        // A factor keeps clear of zero, since it may meet an infinity.
        const Bounded other = Unary("Tanh", Pick());
        return Binary(binary, x, Binary("AddV2", other, Exact(Scalar(graph_, 2.F))));
      }
      case 10: return Power(x);
      default: return Unary(kUnary[Below(kUnary.size())], x);
    }
  }

  Graph graph_;
  Session session_{graph_};
  std::mt19937 random_;
  int64_t channels_ = std::array{3, 8, 8, 32}[Below(4)];
  int64_t batch_ = 0;
  std::vector<Bounded> images_;
  std::vector<Bounded> fetches_;
  std::vector<std::pair<Output, std::function<Tensor()>>> feedable_;
  std::vector<Feed> feeds_;
  std::vector<Operation> updates_;
};

::testing::AssertionResult IsWithin(const Tensor& got, const Tensor& wanted, const Tensor& bound) {
  if (got.shape() != wanted.shape()) return ::testing::AssertionFailure() << "the shapes differ";
  constexpr float kNegligible = 1e-30F;  // what flushing denormals may lose
  const std::span<const float> as = got.values<float>();
  const std::span<const float> bs = wanted.values<float>();
  const std::span<const float> bounds = bound.values<float>();
  for (size_t i = 0; i < as.size(); ++i) {
    if (as[i] == bs[i] || (std::isnan(as[i]) && std::isnan(bs[i]))) continue;
    if (std::isfinite(as[i] - bs[i]) && std::abs(as[i] - bs[i]) <= bounds[i] + kNegligible)
      continue;
    return ::testing::AssertionFailure()
           << "element " << i << " is " << as[i] << ", not " << bs[i] << " within " << bounds[i];
  }
  return ::testing::AssertionSuccess();
}

TEST(Optimizing, RandomGraphsGiveThePlainPlansResults) {
  const Runtime plain({.plugins = {{"cpu-portable"}}, .optimize = kNone});
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    RandomNetwork reference(plain, seed);
    RandomNetwork portable(Portable(), seed);
    RandomNetwork tuned(Tuned(), seed);
    for (const int64_t batch : {2, 2, 1, 0, 3, 3}) {
      for (RandomNetwork* network : {&reference, &portable, &tuned}) network->Draw(batch);
      const std::vector<Tensor> wanted = reference.Fetch(&Bounded::value);
      const std::vector<Tensor> bounds = reference.Fetch(&Bounded::bound);
      const std::vector<Tensor> same = portable.Fetch(&Bounded::value);
      const std::vector<Tensor> near = tuned.Fetch(&Bounded::value);
      for (size_t i = 0; i < wanted.size(); ++i) {
        ASSERT_TRUE(Same(same[i], wanted[i]));
        ASSERT_TRUE(IsWithin(near[i], wanted[i], bounds[i]));
      }
      // By now a request has its program, which the next shapes and weights must upset.
      for (int run = 0; run < 3; ++run) {
        ASSERT_TRUE(Same(portable.Fetch(&Bounded::value).back(), same.back()));
        ASSERT_TRUE(Same(tuned.Fetch(&Bounded::value).back(), near.back()));
      }
      for (RandomNetwork* network : {&reference, &portable, &tuned}) network->Train();
    }
  }
}

}  // namespace
}  // namespace opdock::testing
