// Looks for shapes at which a tuned kernel is slower than the portable one.
//
// Each case is one op on seeded sizes, which are often 1, small or lopsided. It prints those that
// take over 1.5 times as long, and then fails.

#include <fmt/format.h>
#include <opdock/opdock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <variant>

namespace {

using namespace opdock;
using Ints = std::vector<int64_t>;
using Clock = std::chrono::steady_clock;

constexpr double kMostWork = 3e7;  // in multiply-adds, or in elements
constexpr double kMostSlowdown = 1.5;
constexpr double kNoiseMicros = 2;

struct Case {
  std::string op;
  std::vector<std::variant<Shape, Tensor>> inputs;  // a shape stands for fed floats
  Attrs attrs;
  double work = 0;
  std::string note;
};

Tensor Sizes(const Ints& sizes) {
  return Tensor::Of({std::ssize(sizes)}, std::vector<int32_t>(sizes.begin(), sizes.end()));
}

double CountOf(const Ints& sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

class Cases {
 public:
  explicit Cases(unsigned seed) : random_(seed) {}

  Case Next() {
    constexpr std::array kFamilies = {&Cases::Convolution, &Cases::Convolution, &Cases::Pooling,
                                      &Cases::Product, &Cases::Elementwise};
    const auto family = kFamilies[random_() % kFamilies.size()];
    while (true) {
      if (Case next = (this->*family)(); next.work <= kMostWork) return next;
    }
  }

 private:
  bool Maybe() { return random_() % 2 == 0; }
  // Every order of magnitude is equally likely.
  int64_t Size(int64_t most) {
    std::uniform_real_distribution<> exponent(-0.5, std::log(static_cast<double>(most)));
    return static_cast<int64_t>(std::ceil(std::exp(exponent(random_))));
  }
  int64_t WindowFor(int64_t size) { return random_() % 6 == 0 ? size : std::min(size, Size(7)); }

  struct Window {
    Ints x, y, size;
    Attrs attrs;
    std::string note;
  };
  Window NewWindow() {
    const Ints x = {Size(64), Size(200), Size(200), Size(512)};
    const Ints size = {WindowFor(x[1]), WindowFor(x[2])};
    const int64_t stride = Size(3);
    const bool pads = Maybe();
    const auto output = [&](int axis) {
      return (x[axis] - (pads ? 1 : size[axis - 1])) / stride + 1;
    };
    const char* padding = pads ? "SAME" : "VALID";
    return {x,
            {x[0], output(1), output(2), x[3]},
            size,
            {{"strides", Ints{1, stride, stride, 1}}, {"padding", padding}},
            fmt::format("window {}x{}, stride {}, {}", size[0], size[1], stride, padding)};
  }

  Case Convolution() {
    auto [x, y, size, attrs, note] = NewWindow();
    const bool is_depthwise = random_() % 3 == 0;
    const Ints filter = {size[0], size[1], x[3], Size(is_depthwise ? 4 : 512)};
    y[3] = is_depthwise ? x[3] * filter[3] : filter[3];
    const std::string op = is_depthwise ? "DepthwiseConv2dNative" : "Conv2D";
    const double work = CountOf(filter) * CountOf({y[0], y[1], y[2]}) + CountOf(x);
    const std::array<Case, 3> passes = {
        Case{op, {Shape(x), Shape(filter)}, attrs, work, note},
        Case{op + "BackpropInput", {Sizes(x), Shape(filter), Shape(y)}, attrs, work, note},
        Case{op + "BackpropFilter", {Shape(x), Sizes(filter), Shape(y)}, attrs, work, note}};
    return passes[random_() % passes.size()];
  }

  Case Pooling() {
    auto [x, y, size, attrs, note] = NewWindow();
    attrs.emplace("ksize", Ints{1, size[0], size[1], 1});
    const double work = CountOf(y) * CountOf(size) + 4 * CountOf(x);
    const std::array<Case, 4> ops = {
        Case{"AvgPool", {Shape(x)}, attrs, work, note},
        Case{"MaxPool", {Shape(x)}, attrs, work, note},
        Case{"AvgPoolGrad", {Sizes(x), Shape(y)}, attrs, work, note},
        Case{"MaxPoolGrad", {Shape(x), Shape(y), Shape(y)}, attrs, work, note}};
    return ops[random_() % ops.size()];
  }

  Case Product() {
    const int64_t batch = Maybe() ? 1 : Size(4096);
    const auto [m, n, k] = std::array{Size(1 << 14), Size(1 << 14), Size(1 << 14)};
    const auto [turns_a, turns_b] = std::array{Maybe(), Maybe()};
    return {"BatchMatMulV2",
            {turns_a ? Shape{batch, k, m} : Shape{batch, m, k},
             turns_b ? Shape{batch, n, k} : Shape{batch, k, n}},
            {{"adj_x", turns_a}, {"adj_y", turns_b}},
            CountOf({batch, m + 4, n + 4, k + 4}),
            fmt::format("adj_x {}, adj_y {}", turns_a, turns_b)};
  }

  Case Elementwise() {
    const Ints x = {Size(2048), Size(2048), Size(64), Size(2048)};
    Ints other = x;
    Ints axes;
    for (int axis = 0; axis < 4; ++axis) {
      if (Maybe()) other[axes.emplace_back(axis)] = 1;
    }
    const Shape channels{x[3]};
    const double work = 8 * CountOf(x);
    const std::array<Case, 6> ops = {
        Case{"Mul", {Shape(x), Shape(other)}, {}, work},
        Case{"Sum",
             {Shape(x), Sizes(axes)},
             {},
             work,
             fmt::format("to {}", Shape(other).ToString())},
        Case{"Softmax", {Shape(x)}, {}, work},
        Case{"BiasAdd", {Shape(x), channels}, {}, work},
        Case{"BiasAddGrad", {Shape(x)}, {}, work},
        Case{"FusedBatchNormV3", {Shape(x), channels, channels, channels, channels}, {}, work}};
    return ops[random_() % ops.size()];
  }

  std::mt19937 random_;
};

class Side {
 public:
  Side(const Runtime& runtime, const Case& c) : graph_(runtime) {
    std::vector<Output> inputs;
    for (const auto& input : c.inputs) {
      if (const Tensor* constant = std::get_if<Tensor>(&input)) {
        inputs.push_back(graph_.Constant(*constant));
        continue;
      }
      const auto& shape = std::get<Shape>(input);
      inputs.push_back(graph_.Add("Placeholder", {}, {{"dtype", DType::kFloat32}}));
      const std::vector<float> values(static_cast<size_t>(CountOf(shape.dims())), 0.5F);
      feeds_.push_back({inputs.back(), Tensor::Of(shape, values)});
    }
    result_ = graph_.Add(c.op, inputs, c.attrs).outputs()[0];
  }

  // The least time so far.
  double Micros(int runs) {
    for (int i = 0; i < runs; ++i) {
      const Clock::time_point start = Clock::now();
      session_.Run(feeds_, {result_});
      least_ = std::min(least_, Clock::now() - start);
    }
    return std::chrono::duration<double, std::micro>(least_).count();
  }

 private:
  Graph graph_;
  Session session_{graph_};
  std::vector<Feed> feeds_;
  Output result_;
  Clock::duration least_ = Clock::duration::max();
};

std::string Describe(const Case& c) {
  std::string text = c.op;
  for (const auto& input : c.inputs) {
    if (const Shape* shape = std::get_if<Shape>(&input)) text += " " + shape->ToString();
  }
  return text + " " + c.note;
}

}  // namespace

int main(int argc, char** argv) try {
  const int count = argc > 1 ? std::stoi(argv[1]) : 2000;
  const Runtime tuned_runtime({.plugins = {{"cpu-onednn"}}});
  const Runtime portable_runtime({.plugins = {{"cpu-portable"}}});
  int cliffs = 0;
  for (int seed = 0; seed < count; ++seed) {
    const Case c = Cases(seed).Next();
    Side tuned(tuned_runtime, c);
    Side portable(portable_runtime, c);
    const auto is_slow = [&](int runs) {
      return tuned.Micros(runs) > kMostSlowdown * portable.Micros(runs) + kNoiseMicros;
    };
    if (!is_slow(2) || !is_slow(5) || !is_slow(20)) continue;
    ++cliffs;
    fmt::print("{:5.1f} times as long, {:7.0f} us: {}\n", tuned.Micros(0) / portable.Micros(0),
               tuned.Micros(0), Describe(c));
  }
  fmt::print("{} of {} cases are slower by more than half\n", cliffs, count);
  return cliffs > 0 ? 1 : 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
