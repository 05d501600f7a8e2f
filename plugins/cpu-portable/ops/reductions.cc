// Reductions along axes, and the ops that pass along one axis in order.
#include <cmath>

#include "common/reduction.h"
#include "drivers/reduce.h"
#include "drivers/rows.h"

namespace portable {
namespace {

template <ReduceRule kRule>
class Reduction {
 public:
  explicit Reduction(const od::Node& node) : keep_dims_(node.Bool("keep_dims")) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor axes) const {
    const common::ReducedShape shape(x.dims(), axes, keep_dims_);
    if (shape.terms == 1 && kRule != ReduceRule::kNorm) return call.Share(0, x, shape.result);
    Reduce(call, kRule, x, x.dims(), shape.is_reduced, shape.result);
  }

 private:
  bool keep_dims_;
};

void L2Loss(od::Call& call, od::Tensor x) {
  Reduce(call, ReduceRule::kHalfSumOfSquares, x, Sizes(x.size()), Sizes(1), {});
}

// Neighbouring lines along the axis are scanned together, up to this many.
constexpr int64_t kLanes = 64;

// Some lines along an axis: `width` neighbours, whose elements are `stride` apart.
struct Lines {
  int64_t first;   // element
  int64_t number;  // of the first line, among all
  int64_t length;
  int64_t stride;
  int64_t width;
};

template <class Body>
void ForEachLines(od::Call& call, const AroundAxis& shape, const Body& body) {
  const int64_t blocks = CeilDiv(shape.inner, kLanes);
  const int64_t cost = shape.size * std::min(shape.inner, kLanes);
  call.ParallelFor(shape.outer * blocks, Grain(cost), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t slab = task / blocks;
      const int64_t column = task % blocks * kLanes;
      body(Lines{slab * shape.size * shape.inner + column, slab * shape.inner + column, shape.size,
                 shape.inner, std::min(kLanes, shape.inner - column)});
    }
  });
}

// The first of equal values wins, and NaN never does.
template <class T, bool kGreatest>
void FindExtremes(od::Tensor input, const Lines& lines, int64_t* positions) {
  using Value = od::Wide<T>;
  for (int64_t lane = 0; lane < lines.width; ++lane) {
    const T* x = Elements<T>(input) + lines.first + lane;
    Value best =
        kGreatest ? std::numeric_limits<Value>::lowest() : std::numeric_limits<Value>::max();
    int64_t position = 0;
    for (int64_t i = 0; i < lines.length; ++i) {
      const Value value = x[i * lines.stride];
      if (kGreatest ? best < value : value < best) {
        best = value;
        position = i;
      }
    }
    positions[lines.number + lane] = position;
  }
}

template <bool kGreatest>
void ArgExtreme(od::Call& call, od::Tensor input, od::Tensor dimension) {
  const int axis = Axis(OneIndex(dimension, "dimension"), input.rank(), "dimension");
  od::Require(input.dim(axis) > 0, "axis ", axis, " of shape ", input.dims(), " is empty");
  const od::DimVector dims = JoinDims(input.dims().first(axis), input.dims().subspan(axis + 1));
  const std::span<int64_t> positions = call.Scratch<int64_t>(od::Product(dims));
  void (*find)(od::Tensor, const Lines&, int64_t*) = nullptr;
  Dispatch(input.dtype(), kReals + kBool, [&]<class T>() { find = &FindExtremes<T, kGreatest>; });
  ForEachLines(call, {input.dims(), axis},
               [&](const Lines& lines) { find(input, lines, positions.data()); });
  OutputIndices(call, 0, dims, positions);
}

// How a running total starts and grows.
struct Sum {
  static constexpr auto kTypes = kNumbers;
  static constexpr int kStart = 0;
  static auto Next(auto total, auto x) { return total + x; }
};
struct Product {
  static constexpr auto kTypes = kNumbers;
  static constexpr int kStart = 1;
  static auto Next(auto total, auto x) { return total * x; }
};
struct LogSumExp {
  static constexpr auto kTypes = od::kFloats;
  static constexpr double kStart = -std::numeric_limits<double>::infinity();
  static double Next(double total, double x) {
    return total == x ? x + std::log(2.0)
                      : std::max(total, x) + std::log1p(std::exp(-std::abs(total - x)));
  }
};

template <class Rule>
class Running {
 public:
  explicit Running(const od::Node& node)
      : exclusive_(node.Bool("exclusive")), reverse_(node.Bool("reverse")) {
    Dispatch(node.Type("T"), Rule::kTypes, [&]<class T>() { scan_ = &Running::Scan<T>; });
  }

  void operator()(od::Call& call, od::Tensor x, od::Tensor axis) const {
    axis.RequireRank(0, "axis");
    const AroundAxis shape(x.dims(), Axis(OneIndex(axis, "axis"), x.rank()));
    const od::MutableTensor sums = call.Output(0, x.dims(), od::Reuse(0));
    if (x.size() == 0) return;
    ForEachLines(call, shape, [&](const Lines& lines) { (this->*scan_)(x, lines, sums); });
  }

 private:
  template <class T>
  void Scan(od::Tensor x, const Lines& lines, od::MutableTensor sums) const {
    using Total = std::conditional_t<std::is_floating_point_v<od::Wide<T>>, double, T>;
    std::array<Total, kLanes> totals;
    totals.fill(Rule::kStart);
    for (int64_t i = 0; i < lines.length; ++i) {
      const int64_t at = lines.first + (reverse_ ? lines.length - 1 - i : i) * lines.stride;
      for (int64_t lane = 0; lane < lines.width; ++lane) {
        const Total before = totals[lane];
        totals[lane] = Rule::Next(before, static_cast<Total>(Elements<T>(x)[at + lane]));
        MutableElements<T>(sums)[at + lane] = static_cast<T>(exclusive_ ? before : totals[lane]);
      }
    }
  }

  bool exclusive_;
  bool reverse_;
  void (Running::*scan_)(od::Tensor, const Lines&, od::MutableTensor) const = nullptr;
};

}  // namespace

void RegisterReductions(od::Plugin& plugin) {
  const od_constraint numbers = od::Where("T", kNumbers);
  plugin.Kernel<Reduction<ReduceRule::kSum>>("Sum", {numbers});
  plugin.Kernel<Reduction<ReduceRule::kMean>>("Mean", {numbers});
  plugin.Kernel<Reduction<ReduceRule::kProduct>>("Prod", {numbers});
  plugin.Kernel<Reduction<ReduceRule::kNorm>>("EuclideanNorm", {numbers});
  plugin.Kernel<Reduction<ReduceRule::kMax>>("Max", {od::Where("T", kReals)});
  plugin.Kernel<Reduction<ReduceRule::kMin>>("Min", {od::Where("T", kReals)});
  plugin.Kernel<Reduction<ReduceRule::kMax>>("Any");
  plugin.Kernel<Reduction<ReduceRule::kMin>>("All");
  plugin.Kernel<L2Loss>("L2Loss", {od::Where("T", od::kFloats)});
  plugin.Kernel<ArgExtreme<true>>("ArgMax", {od::Where("T", kReals + kBool)});
  plugin.Kernel<ArgExtreme<false>>("ArgMin", {od::Where("T", kReals + kBool)});
  plugin.Kernel<Running<Product>>("Cumprod", {od::Where("T", kNumbers)});
  plugin.Kernel<Running<LogSumExp>>("CumulativeLogsumexp");
  plugin.Kernel<Running<Sum>>("Cumsum", {od::Where("T", kNumbers)});
}

}  // namespace portable
