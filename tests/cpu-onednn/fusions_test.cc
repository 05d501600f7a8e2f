// Each fusion, on seeded graphs whose shapes change between runs, against the plain plan.

#include <numbers>
#include <random>

#include "cpu-onednn/comparison.h"

namespace opdock::testing {
namespace {

using Ints = std::vector<int64_t>;
constexpr int64_t kOpen = Shape::kUnknown;

// A graph under construction. Equal seeds give equal graphs and inputs.
class Sketch {
 public:
  Sketch(const Runtime& runtime, unsigned seed) : graph(runtime), random_(seed) {}

  int64_t Pick(const Ints& choices) { return choices[random_() % choices.size()]; }
  bool Maybe() { return random_() % 2 == 0; }

  // Its open sizes are the run's first, second and third, in that order.
  Output Input(const Shape& shape, const Ints& which = {0, 1, 2}) {
    inputs_.push_back({graph.Add("Placeholder", {}, {{"dtype", DType::kFloat32}, {"shape", shape}}),
                       shape, which});
    return inputs_.back().output;
  }
  Output Weights(const Shape& shape, double low = -0.3, double high = 0.3) {
    return graph.Constant(Random(DType::kFloat32, shape, random_(), low, high));
  }
  Output Number(float value) { return graph.Constant(Tensor::Scalar(value)); }
  Output Index(int32_t value) { return graph.Constant(Tensor::Scalar(value)); }
  Output Indices(const Shape& values) { return graph.Constant(Sizes(values)); }
  Output Do(const std::string& op, const std::vector<Output>& operands, const Attrs& attrs = {}) {
    return graph.Add(op, operands, attrs);
  }

  Output Conv(Output x, const Shape& filter, int64_t stride = 1, const char* padding = "SAME",
              const char* op = "Conv2D") {
    return Do(op, {x, Weights(filter)},
              {{"strides", Ints{1, stride, stride, 1}}, {"padding", padding}});
  }
  Output Norm(Output x, int64_t channels) {
    return Do("AddV2", {Do("Mul", {x, Weights({channels}, 0.5, 1)}), Weights({channels})});
  }
  Output Gelu(Output x) {
    const Output tail =
        Do("Erfc", {Do("Mul", {Do("Neg", {x}), Number(std::numbers::sqrt2_v<float> / 2)})});
    return Do("Mul", {Do("Mul", {Number(0.5F), x}), tail});
  }
  Output Activation(Output x) {
    switch (Pick({0, 1, 2, 3, 4, 5})) {
      case 0: return Do("Relu", {x});
      case 1: return Do("Relu6", {x});
      case 2: return Do("Mul", {x, Do("Sigmoid", {Maybe() ? x : Do("Mul", {Number(1), x})})});
      case 3: return Gelu(x);
      case 4:
        return Do("Mul",
                  {x, Do("Mul", {Do("Relu6", {Do("AddV2", {x, Number(3)})}), Number(1.F / 6)})});
      default:
        return Do("SelectV2", {Do("Greater", {x, Number(0)}), x, Do("Mul", {x, Number(0.1F)})});
    }
  }

  std::vector<Feed> Feeds(const Ints& sizes) const {
    std::vector<Feed> feeds;
    for (const auto& [output, shape, which] : inputs_) {
      Ints dims = shape.dims();
      for (size_t open = 0; int64_t& size : dims)
        size = size == kOpen ? sizes[which[open++]] : size;
      feeds.push_back({output, Floats(dims, feeds.size())});
    }
    return feeds;
  }

  Graph graph;

 private:
  struct Open {
    Output output;
    Shape shape;
    Ints which;
  };
  std::mt19937 random_;
  std::vector<Open> inputs_;
};

using Results = std::vector<Output>;

Results LayerNorm(Sketch& s) {
  const int64_t width = s.Pick({5, 64, 1100});
  const Output x = s.Input({kOpen, kOpen, width});
  const auto mean_of = [&](Output values) {
    return s.Do("Mean", {values, s.Indices({s.Pick({-1, 2})})}, {{"keep_dims", true}});
  };
  const Output mean = mean_of(x);
  const Output variance =
      s.Do("AddV2", {mean_of(s.Do("SquaredDifference", {x, mean})), s.Number(1e-3F)});
  const Output scale = s.Weights({1, 1, width}, 0.5, 1);
  const Output shift = s.Weights({width});
  if (s.Pick({0, 1, 2}) == 0) {
    const Output normal = s.Do("RealDiv", {s.Do("Sub", {x, mean}), s.Do("Sqrt", {variance})});
    return {s.Do("AddV2", {s.Do("Mul", {normal, scale}), shift})};
  }
  const Output factor = s.Do("Mul", {s.Do("Rsqrt", {variance}), scale});
  const Output rest = s.Maybe()
                          ? s.Do("Sub", {shift, s.Do("Mul", {mean, factor})})
                          : s.Do("AddV2", {s.Do("Mul", {s.Do("Neg", {mean}), factor}), shift});
  return {s.Do("AddV2", {s.Do("Mul", {x, factor}), rest})};
}

Results Attention(Sketch& s) {
  const int64_t heads = s.Pick({1, 3});
  const int64_t depth = s.Pick({8, 33});
  const Output q = s.Input({kOpen, kOpen, heads, depth}, {0, 1});
  const Output k = s.Input({kOpen, kOpen, heads, depth}, {0, 2});
  const Output v = s.Input({kOpen, kOpen, heads, s.Pick({5, 32})}, {0, 2});
  const auto by_head = [&](Output x) { return s.Do("Transpose", {x, s.Indices({0, 2, 1, 3})}); };
  const bool is_keras = s.Maybe();
  Output scores = is_keras ? s.Do("Einsum", {k, q}, {{"equation", "aecd,abcd->acbe"}})
                           : s.Do("BatchMatMulV2", {by_head(q), by_head(k)}, {{"adj_y", true}});
  if (s.Maybe()) scores = s.Do(is_keras ? "Mul" : "RealDiv", {scores, s.Number(0.7F)});
  if (s.Maybe()) {
    scores = s.Do("AddV2", {scores, s.Maybe() ? s.Input({kOpen, 1, 1, kOpen}, {0, 2})
                                              : s.Input({kOpen, heads, kOpen, kOpen})});
  }
  Output weights = s.Do("Softmax", {scores});
  if (s.Maybe()) weights = s.Do("Mul", {weights, s.Input({kOpen, 1, kOpen, kOpen})});
  return {is_keras ? s.Do("Einsum", {weights, v}, {{"equation", "acbe,aecd->abcd"}})
                   : by_head(s.Do("BatchMatMulV2", {weights, by_head(v)}))};
}

Results Epilogue(Sketch& s) {
  const int64_t in = s.Pick({3, 40, 300});
  const int64_t out = s.Pick({6, 48, 130});
  const Output x = s.Input({kOpen, kOpen, kOpen, in});
  Output y;
  if (s.Maybe()) {
    const int64_t size = in < 100 ? s.Pick({1, 3}) : 1;
    y = s.Conv(x, {size, size, in, out});
  } else {
    const Output rows =
        s.Do("MatMul", {s.Do("Reshape", {x, s.Indices({-1, in})}), s.Weights({in, out})});
    const Output leading = s.Do("Slice", {s.Do("Shape", {x}), s.Indices({0}), s.Indices({3})});
    y = s.Do("Reshape", {rows, s.Do("ConcatV2", {leading, s.Indices({out}), s.Index(0)})});
  }
  // A computed addend may be written over.
  const Output other = s.Do("Square", {s.Input({kOpen, kOpen, kOpen, out})});
  if (s.Maybe()) y = s.Do("AddV2", {other, y});
  y = s.Maybe() ? s.Norm(y, out) : s.Do("BiasAdd", {y, s.Weights({out})});
  if (s.Maybe()) y = s.Do("AddV2", {y, other});
  y = s.Activation(y);
  return {s.Maybe() ? s.Do("Sub", {y, s.Maybe() ? s.Weights({out}) : other}) : y};
}

Results Prologue(Sketch& s) {
  const int64_t in = s.Pick({7, 96, 290});
  Output x = s.Input({kOpen, kOpen, kOpen, in});
  x = s.Maybe() ? s.Do("Relu", {s.Norm(x, in)}) : s.Do("Mul", {x, s.Input({kOpen, 1, 1, in})});
  return {s.Conv(x, {1, 1, in, s.Pick({20, 128})})};
}

Results Pad(Sketch& s) {
  const Output margins = s.graph.Constant(Tensor::Of<int32_t>({4, 2}, {0, 0, 2, 1, 0, 4, 0, 0}));
  const Output x = s.Do("Pad", {s.Input({kOpen, kOpen, kOpen, 20}), margins});
  if (s.Maybe())
    return {s.Conv(x, {3, 5, 20, 1}, s.Pick({1, 2}), "VALID", "DepthwiseConv2dNative")};
  return {s.Conv(x, {3, 3, 20, 70}, s.Pick({1, 2}), s.Maybe() ? "SAME" : "VALID")};
}

Results Transposes(Sketch& s) {
  const Output a = s.Do("Transpose", {s.Input({kOpen, kOpen, 24}, {1, 0}), s.Indices({1, 0, 2})});
  const Output b = s.Do("Transpose", {s.Input({kOpen, kOpen, 24}, {0, 2}), s.Indices({0, 2, 1})});
  const Output c = s.Do("BatchMatMulV2", {a, b});
  return {s.Maybe() ? s.Do("Transpose", {c, s.Indices({1, 0, 2})}) : c};
}

Results Concatenation(Sketch& s) {
  int64_t channels = s.Pick({5, 32});
  Output all = s.Input({kOpen, kOpen, kOpen, channels});
  for (int64_t count = s.Pick({1, 2, 4}); count > 0; --count) {
    const int64_t growth = s.Pick({3, 32});
    const Output narrow =
        s.Activation(s.Conv(s.Do("Relu", {s.Norm(all, channels)}), {1, 1, channels, 24}));
    const Output piece = s.Maybe() ? s.Conv(narrow, {3, 3, 24, growth})
                                   : s.Activation(s.Conv(all, {3, 1, channels, growth}));
    const Output axis = s.Index(s.Maybe() ? 3 : -1);
    all = s.Maybe() ? s.Do("ConcatV2", {all, piece, axis}) : s.Do("ConcatV2", {piece, all, axis});
    channels += growth;
  }
  return {all};
}

Results Expansion(Sketch& s) {
  const int64_t wide = s.Pick({19, 96, 400});
  const int64_t size = s.Pick({2, 3, 5, 7});
  const Output expanded =
      s.Activation(s.Norm(s.Conv(s.Input({kOpen, kOpen, kOpen, 16}), {1, 1, 16, wide}), wide));
  const int64_t multiplier = s.Pick({1, 1, 1, 2});
  const Output y = s.Conv(expanded, {size, size, wide, multiplier}, s.Pick({1, 2, 3}), "SAME",
                          "DepthwiseConv2dNative");
  return {s.Activation(s.Norm(y, wide * multiplier))};
}

Results Subsampling(Sketch& s) {
  const Output shortcut = s.Input({kOpen, kOpen, kOpen, 40});
  const Output inner = s.Do("Relu", {s.Conv(s.Input({kOpen, kOpen, kOpen, 9}), {3, 3, 9, 20})});
  const Output sum = s.Do("AddV2", {s.Norm(s.Conv(inner, {1, 1, 20, 40}), 40), shortcut});
  const Output block = s.Maybe() ? s.Do("Relu", {sum}) : s.Activation(sum);
  const int64_t stride = s.Pick({2, 3});
  return {s.Conv(block, {1, 1, 40, 24}, stride),
          s.Activation(s.Conv(block, {1, 1, 40, 70}, stride, "VALID"))};
}

Results Cell(Sketch& s) {
  const int64_t units = s.Pick({32, 50, 1100});
  const Operation gates = s.graph.Add(
      "Split", {s.Index(s.Maybe() ? 1 : -1), s.Input({kOpen, 4 * units}, {1})}, {{"num_split", 4}});
  const auto gate = [&](const char* op, int index) { return s.Do(op, {gates.outputs()[index]}); };
  const Output kept = s.Do("Mul", {gate("Sigmoid", 1), s.Input({kOpen, units}, {1})});
  const Output state = s.Do("AddV2", {kept, s.Do("Mul", {gate("Sigmoid", 0), gate("Tanh", 2)})});
  return {state, s.Do("Mul", {gate("Sigmoid", 3), s.Do("Tanh", {state})})};
}

Results Activations(Sketch& s) {
  const Output x = s.Do("Mul", {s.Input({kOpen, kOpen, kOpen}), s.Number(30)});
  return {s.Gelu(x), s.Do("Mul", {s.Do("Sigmoid", {x}), x})};
}

// The statistics of a batch norm in training, and a check for numbers that cannot be divided by.
Results Summaries(Sketch& s) {
  const int64_t channels = s.Pick({1, 5, 48, 200});
  const Output x = s.Input({kOpen, kOpen, kOpen, channels});
  const Attrs keep = {{"keep_dims", s.Maybe()}};
  const Output axes = s.Maybe() ? s.Indices({0, 1, 2}) : s.Indices({-4, 2, 1});
  const Output squares = s.Do("SquaredDifference", {x, s.Do("Mean", {x, axes}, keep)});
  const Output gated = s.Do("ReluGrad", {s.Do("Abs", {x}), x});
  const Output root = s.Do("Sqrt", {s.Do("AddV2", {x, s.Number(s.Maybe() ? 0.97F : 0.F)})});
  const Output is_bad =
      s.Do("LogicalOr", {s.Do("Equal", {root, s.Number(0)}), s.Do("IsNan", {root})});
  const Output is_large = s.Do("LogicalAnd", {s.Do("Greater", {x, s.Number(0.9F)}),
                                              s.Do("IsInf", {s.Do("RealDiv", {x, s.Number(0)})})});
  return {s.Do("Mean", {squares, axes}, keep),
          s.Do("Shape", {squares}),
          s.Do("Sum", {gated, s.Indices({0, 1, 2, 3})}),
          s.Do("Sum", {s.Do("Mul", {gated, x}), axes}, keep),
          s.Do("Mul", {gated, s.Weights({channels})}),
          s.Do("Any", {is_bad, s.Indices({-1})}, keep),
          s.Do("Any", {is_large, s.Indices({2, 3})})};
}

// The way back through a batch norm's statistics.
Results Broadcasts(Sketch& s) {
  const int64_t channels = s.Pick({1, 5, 48, 200});
  const Output x = s.Input({kOpen, kOpen, kOpen, channels});
  const auto spread = [&] {
    const Output small = s.Maybe() ? s.Input({1, 1, 1, channels}) : s.Input({kOpen, kOpen, 1, 1});
    return s.Do("RealDiv", {s.Do("BroadcastTo", {small, s.Do("Shape", {x})}), s.Number(7)});
  };
  const Output through_variance = s.Do("Mul", {spread(), s.Do("Sub", {x, s.Weights({channels})})});
  return {s.Do("AddN", {x, spread(), through_variance}), spread(),
          s.Do("Sum", {s.Do("Abs", {spread()}), s.Indices({0, 1, 2})})};
}

struct Case {
  const char* fusion;  // its name for the option `unfuse`
  Results (*build)(Sketch&);
  bool saves_steps = true;
};

Runtime TunedWith(Attrs options, int threads) {
  return Runtime(Config{.threads = threads,
                        .plugins = {{.name = "cpu-onednn", .options = std::move(options)}}});
}

// The runs of one graph on one runtime.
class Trial {
 public:
  Trial(const Case& c, const Runtime& runtime, unsigned seed)
      : sketch_(runtime, seed), results_(c.build(sketch_)) {}

  std::vector<Tensor> Run(const Ints& sizes, std::vector<Span>* trace = nullptr) {
    return session_.Run(sketch_.Feeds(sizes), results_, {}, {.trace = trace});
  }
  std::vector<std::string> Steps() {
    std::vector<Span> trace;
    Run({2, 9, 11}, &trace);
    std::vector<std::string> ops(trace.size());
    std::ranges::transform(trace, ops.begin(), &Span::op);
    return ops;
  }

 private:
  Sketch sketch_;
  Results results_;
  Session session_{sketch_.graph};
};

class Fusions : public ::testing::TestWithParam<Case> {
 protected:
  static constexpr unsigned kSeeds = 8;
};

TEST_P(Fusions, GiveThePlainPlansResultsOnAnyThreads) {
  static const Runtime kPlain(
      {.plugins = {{"cpu-portable"}}, .optimize = {.fuse = false, .programs = false}});
  static const Runtime kManyThreads = TunedWith({}, 16);
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const Mode& mode = Modes()[seed % 2 == 0 ? 0 : 1 + seed / 2 % (Modes().size() - 1)];
    SCOPED_TRACE(mode.name + ", seed " + std::to_string(seed));
    Trial plain(GetParam(), kPlain, seed);
    Trial alone(GetParam(), mode.single_threaded, seed);
    Trial shared(GetParam(), &mode == Modes().data() ? kManyThreads : mode.runtime, seed);
    // The third run makes a program, which later shapes fit or outgrow.
    for (const Ints& sizes : std::vector<Ints>{
             {2, 9, 11}, {2, 9, 11}, {2, 9, 11}, {1, 1, 1}, {0, 4, 3}, {1, 30, 26}, {3, 2, 17}}) {
      SCOPED_TRACE(Shape(sizes).ToString());
      const std::vector<Tensor> wanted = plain.Run(sizes);
      const std::vector<Tensor> got = shared.Run(sizes);
      const std::vector<Tensor> same = alone.Run(sizes);
      for (size_t i = 0; i < wanted.size(); ++i) {
        ASSERT_TRUE(Near(got[i], wanted[i], 2e-5));
        ASSERT_TRUE(Same(same[i], got[i]));
      }
    }
  }
}

TEST_P(Fusions, SaveStepsUnlessTurnedOff) {
  const Runtime without = TunedWith({{"unfuse", std::vector<std::string>{GetParam().fusion}}}, 1);
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Trial fused(GetParam(), Tuned(), seed);
    Trial unfused(GetParam(), without, seed);
    if (GetParam().saves_steps) {
      const std::vector<std::string> steps = fused.Steps();
      const std::vector<std::string> other_steps = unfused.Steps();
      EXPECT_NE(steps, other_steps) << "seed " << seed;
      EXPECT_LE(steps.size(), other_steps.size()) << "seed " << seed;
    }
    EXPECT_TRUE(Near(unfused.Run({1, 5, 6})[0], fused.Run({1, 5, 6})[0], 2e-5));
  }
}

INSTANTIATE_TEST_SUITE_P(
    All, Fusions,
    ::testing::Values(Case{"layer_norm", LayerNorm}, Case{"attention", Attention},
                      Case{"epilogue", Epilogue}, Case{"prologue", Prologue}, Case{"pad", Pad},
                      Case{"transpose", Transposes}, Case{"concatenation", Concatenation},
                      Case{"expansion", Expansion}, Case{"subsampling", Subsampling},
                      Case{"split", Cell}, Case{"summary", Summaries},
                      Case{"broadcast", Broadcasts}, Case{"activation", Activations, false}),
    [](const auto& tested) { return tested.param.fusion; });

TEST(Unfuse, NamesTheFusions) {
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'atention'", "layer_norm, attention"},
                    [] { TunedWith({{"unfuse", std::vector<std::string>{"atention"}}}, 1); }));
}

// Static shapes say that the addend is no larger than the product. A feed need not agree.
TEST(Fusion, LeavesWhatItDidNotExpectToThePlainNodes) {
  const auto run = [](const Runtime& runtime, const Shape& addend) {
    Sketch s(runtime, 1);
    const Output other = s.Input({4, 6});
    const Output y = s.Do(
        "Relu", {s.graph.Add("AddV2", {s.Do("MatMul", {s.Input({4, 5}), s.Weights({5, 6})}), other},
                             {}, "sum")});
    std::vector<Feed> feeds = s.Feeds({});
    feeds[0].value = Floats(addend);
    return Session(s.graph).Run(feeds, {y})[0];
  };
  EXPECT_TRUE(Near(run(Tuned(), {3, 4, 6}), run(Portable(), {3, 4, 6})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'sum'", "[4,7]"}, [&] { run(Tuned(), {4, 7}); }));
}

TEST(Fusion, LooksAheadInAListWithoutChangingABit) {
  struct Reader {
    Reader(const Runtime& runtime, int64_t rows) : s(runtime, 1) {
      const Output unknown = s.Index(-1);
      const Output list = s.Do("TensorListFromTensor", {s.Weights({70, rows, 300}), unknown});
      const Output element =
          s.Do("TensorListGetItem", {list, index, unknown}, {{"element_dtype", DType::kFloat32}});
      product = s.Do("MatMul", {element, weights});
      stored = session.Run({}, {list})[0];
      fed_list = list;
    }
    Tensor At(int32_t i, const Tensor& w) {
      return session.Run({{fed_list, stored}, {index, Tensor::Scalar(i)}, {weights, w}},
                         {product})[0];
    }
    Sketch s;
    Output index = s.Do("Placeholder", {}, {{"dtype", DType::kInt32}});
    Output weights = s.Input({300, 40});
    Output fed_list, product;
    Tensor stored;
    Session session{s.graph};
  };
  // A constant's tensor keeps its stamp, as a variable's does.
  const auto weights = [](unsigned seed) {
    Graph graph(Portable());
    return Session(graph).Run({}, {graph.Add("Neg", {graph.Constant(Floats({300, 40}, seed))})})[0];
  };
  const std::array all_weights = {weights(1), weights(2)};
  for (const int64_t rows : {1, 9, 300}) {
    Reader plain(Portable(), rows);
    Reader tuned(Tuned(), rows);
    for (const int32_t i : {0, 1, 2, 3, 40, 41, 69, 2, 1, 0, 1}) {
      const Tensor& w = all_weights[i == 41 ? 1 : 0];
      const Tensor got = tuned.At(i, w);
      EXPECT_TRUE(Near(got, plain.At(i, w), 2e-5));
      if (rows < 100) {
        EXPECT_TRUE(Same(got, Reader(Tuned(), rows).At(i, w)));
      }
    }
    EXPECT_TRUE(Fails(Code::kInvalidArgument, {"index 70 is outside"},
                      [&] { tuned.At(70, all_weights[0]); }));
  }
}

}  // namespace
}  // namespace opdock::testing
