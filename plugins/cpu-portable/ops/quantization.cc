// Making and reading quantized numbers, and simulating them.
#include <cmath>

#include "drivers/rows.h"
#include "drivers/wide.h"

namespace portable {
namespace {

// The range is two attributes, or the last two inputs. A gradient op has the gradient first.
class FakeQuant {
 public:
  explicit FakeQuant(const od::Node& node)
      : is_backward_(node.op().ends_with("Gradient")),
        per_channel_(node.op().find("PerChannel") != std::string_view::npos),
        lowest_(node.Bool("narrow_range") ? 1 : 0) {
    const int64_t bits = node.Int("num_bits");
    od::Require(bits >= 2 && bits <= 16, "num_bits must be in [2, 16], but is ", bits);
    highest_ = static_cast<float>((1 << bits) - 1);
    if (!node.Has("min")) return;
    fixed_ = {node.Float("min"), node.Float("max")};
    od::Require((*fixed_)[0] < (*fixed_)[1], "min must be below max");
  }

  void operator()(od::Call& call, od::In<float> first) const {
    const od::In<float> x = call.input(is_backward_ ? 1 : 0);
    RequireDims(first, x.dims(), "gradients");
    RequireMinRank(x, per_channel_ ? 1 : 0, "inputs");
    const od::Dims range_dims = x.dims().last(per_channel_ ? 1 : 0);
    const auto bound = [&](int side, int64_t channel) {
      if (fixed_) return (*fixed_)[side];
      const od::In<float> given = call.input(call.input_count() - 2 + side);
      RequireDims(given, range_dims, side == 0 ? "min" : "max");
      return given[channel];
    };
    const std::span<Grid> grids = call.Scratch<Grid>(od::Product(range_dims));
    for (size_t c = 0; c < grids.size(); ++c) grids[c] = Nudge(bound(0, c), bound(1, c));
    const od::Out<float> y = call.Output<float>(0, x.dims());
    std::array<float*, 2> beyond{};  // the gradients of min and max
    for (int i = 1; i < call.output_count(); ++i)
      beyond[i - 1] = MutableElements<float>(ZeroOutput(call, i, range_dims));
    for (int64_t i = 0, c = 0; i < x.size(); ++i, c = c + 1 == std::ssize(grids) ? 0 : c + 1) {
      const auto [low, high, step] = grids[c];
      const float held = std::min(std::max(x[i], low), high);
      if (step == 0) {
        y[i] = is_backward_ ? first[i] : 0;
      } else if (!is_backward_) {
        y[i] = std::floor((held - low) * (1 / step) + 0.5F) * step + low;
      } else {
        y[i] = held == x[i] ? first[i] : 0;
        if (held != x[i] && !fixed_) beyond[x[i] < low ? 0 : 1][c] += first[i];
      }
    }
  }

 private:
  struct Grid {
    float low;
    float high;
    float step;
  };

  // Shifts the range so that zero is on the grid.
  Grid Nudge(float min, float max) const {
    if (min == max) return {};
    const float step = (max - min) / (highest_ - lowest_);
    const float zero = std::round(std::clamp(lowest_ - min / step, lowest_, highest_));
    return {(lowest_ - zero) * step, (highest_ - zero) * step, step};
  }

  bool is_backward_;
  bool per_channel_;
  float lowest_;
  float highest_;
  std::optional<std::array<float, 2>> fixed_;
};

// The integers in which a quantized dtype keeps its codes.
od_dtype StoredAs(od_dtype quantized) {
  switch (quantized) {
    case OD_QUINT8: return OD_UINT8;
    case OD_QINT8: return OD_INT8;
    case OD_QUINT16: return OD_UINT16;
    case OD_QINT16: return OD_INT16;
    default: return OD_INT32;
  }
}

constexpr od::Types<uint8_t, int8_t, uint16_t, int16_t, int32_t> kCodes;

// A tensor whose places along `axis` each have a range of their own. With -1, all have one.
struct Channels : AroundAxis {
  Channels(od::Tensor x, int64_t axis)
      : AroundAxis(axis == -1 ? AroundAxis(Sizes(1, x.size()), 0)
                              : AroundAxis(x.dims(), Axis(axis, x.rank()))),
        range_dims(axis == -1 ? 0 : 1, size) {}

  // Calls `body(channel, i)` for each element i, in order.
  template <class Body>
  void ForEach(const Body& body) const {
    for (int64_t run = 0; inner > 0 && run < outer * size; ++run) {
      const int64_t channel = run % size;
      for (int64_t i = run * inner; i < (run + 1) * inner; ++i) body(channel, i);
    }
  }

  od::DimVector range_dims;
};

int64_t AxisAttr(const od::Node& node) {
  const int64_t axis = node.Has("axis") ? node.Int("axis") : -1;
  od::Require(axis >= -1, "axis must be -1 for one range, or count from the front, but is ", axis);
  return axis;
}

template <class T>
void RequireOrdered(T min, T max) {
  od::Require(!(max < min), "the range's minimum, ", min, ", is above its maximum, ", max);
}

// The factor that takes `bound` to `code`. The largest number if they differ in sign.
template <class T>
T ScaleToReach(T code, T bound) {
  return code * bound > 0 ? code / bound : std::numeric_limits<T>::max();
}

// In all four versions. They round to a grid that holds zero, and just covers the range.
class QuantizeAndDequantize {
 public:
  explicit QuantizeAndDequantize(const od::Node& node)
      : is_signed_(node.Bool("signed_input")),
        is_narrow_(node.Has("narrow_range") && node.Bool("narrow_range")),
        is_range_given_(node.Bool("range_given")),
        axis_(AxisAttr(node)) {
    if (node.Has("num_bits")) bits_ = CheckedBits(node.Int("num_bits"));
    if (node.Has("round_mode")) rounds_up_ = node.Str("round_mode") == "HALF_UP";
    if (node.Has("input_min")) fixed_ = {node.Float("input_min"), node.Float("input_max")};
  }

  void operator()(od::Call& call, od::Tensor input) const {
    Dispatch(WideDType(input.dtype()), kWideFloats, [&]<class T>() { Run<T>(call, input); });
  }

 private:
  template <class T>
  struct Grid {
    T min;
    T max;
    T scale;
    T step;
  };

  int64_t CheckedBits(int64_t bits) const {
    const int64_t most = is_signed_ ? 61 : 62;
    od::Require(bits >= 1 && bits <= most, "num_bits must be in [1, ", most, "], but is ", bits);
    return bits;
  }

  template <class T>
  void Run(od::Call& call, od::Tensor input) const {
    const int64_t bits =
        bits_ ? *bits_ : CheckedBits(od::In<int32_t>(call.input(3)).Scalar("num_bits"));
    const Channels channels(input, axis_);
    if (is_range_given_ && !fixed_) {
      RequireDims(call.input(1), channels.range_dims, "input_min");
      RequireDims(call.input(2), channels.range_dims, "input_max");
    }
    const ResultAs<T> y(call, call.Output(0, input.dims()));
    if (y.size() == 0) return;
    const T* x = ElementsAs<T>(call, input);
    const std::span<Grid<T>> grids = call.Scratch<Grid<T>>(channels.size);
    SetRanges(call, channels, x, grids);
    for (Grid<T>& grid : grids) Fit(bits, grid);
    channels.ForEach([&](int64_t channel, int64_t i) {
      const Grid<T>& grid = grids[channel];
      const T held = is_range_given_ ? std::max(std::min(x[i], grid.max), grid.min) : x[i];
      y[i] = Round(held * grid.scale) * grid.step;
    });
    y.Finish();
  }

  template <class T>
  void SetRanges(od::Call& call, const Channels& channels, const T* x,
                 std::span<Grid<T>> grids) const {
    if (!is_range_given_) {
      constexpr T kInfinity = std::numeric_limits<T>::infinity();
      std::ranges::fill(grids, Grid<T>{kInfinity, -kInfinity, 0, 0});
      return channels.ForEach([&](int64_t channel, int64_t i) {
        grids[channel].min = std::min(grids[channel].min, x[i]);
        grids[channel].max = std::max(grids[channel].max, x[i]);
      });
    }
    if (fixed_) {
      grids[0] = {(*fixed_)[0], (*fixed_)[1], 0, 0};
    } else {
      const T* mins = ElementsAs<T>(call, call.input(1));
      const T* maxes = ElementsAs<T>(call, call.input(2));
      for (size_t c = 0; c < grids.size(); ++c) grids[c] = {mins[c], maxes[c], 0, 0};
    }
    for (const Grid<T>& grid : grids) RequireOrdered(grid.min, grid.max);
  }

  // One end of the range decides the step, and the other moves out to the last code.
  template <class T>
  void Fit(int64_t bits, Grid<T>& grid) const {
    const int64_t count = int64_t{1} << bits;
    const auto lowest = static_cast<T>(is_signed_ ? (is_narrow_ ? 1 : 0) - count / 2 : 0);
    const auto highest = static_cast<T>((is_signed_ ? count / 2 : count) - 1);
    const T by_min = ScaleToReach(lowest, grid.min);
    const T by_max = ScaleToReach(highest, grid.max);
    grid.scale = std::min(by_min, by_max);
    if (by_min < by_max) {
      grid.step = grid.min / lowest;
      grid.max = highest * grid.step;
    } else {
      grid.step = grid.max / highest;
      grid.min = lowest * grid.step;
    }
  }

  template <class T>
  T Round(T value) const {
    if (!rounds_up_) return std::rint(value);
    const T below = std::floor(value);
    return value - below >= T{0.5} ? below + 1 : below;
  }

  bool is_signed_;
  bool is_narrow_;
  bool is_range_given_;
  bool rounds_up_ = false;
  int64_t axis_;
  std::optional<int64_t> bits_;                // else they are an input
  std::optional<std::array<float, 2>> fixed_;  // else the range is two inputs
};

// The gradient passes inside the range. The range itself gets none.
class QuantizeAndDequantizeGrad {
 public:
  explicit QuantizeAndDequantizeGrad(const od::Node& node) : axis_(AxisAttr(node)) {}

  void operator()(od::Call& call, od::Tensor gradients, od::Tensor input, od::Tensor input_min,
                  od::Tensor input_max) const {
    RequireDims(gradients, input.dims(), "gradients");
    const Channels channels(input, axis_);
    RequireDims(input_min, channels.range_dims, "input_min");
    RequireDims(input_max, channels.range_dims, "input_max");
    Dispatch(WideDType(input.dtype()), kWideFloats, [&]<class T>() {
      const T* dy = ElementsAs<T>(call, gradients);
      const T* x = ElementsAs<T>(call, input);
      const T* mins = ElementsAs<T>(call, input_min);
      const T* maxes = ElementsAs<T>(call, input_max);
      const ResultAs<T> dx(call, call.Output(0, input.dims()));
      channels.ForEach([&](int64_t channel, int64_t i) {
        dx[i] = x[i] >= mins[channel] && x[i] <= maxes[channel] ? dy[i] : 0;
      });
      dx.Finish();
    });
    for (const int side : {1, 2}) ZeroOutput(call, side, channels.range_dims);
  }

 private:
  int64_t axis_;
};

// The arithmetic is in float, step for step, since a last bit may decide a code.
class Quantize {
 public:
  explicit Quantize(const od::Node& node)
      : is_scaled_(node.Str("mode") == "SCALED"),
        is_min_first_(node.Str("mode") == "MIN_FIRST"),
        rounds_to_even_(node.Str("round_mode") == "HALF_TO_EVEN"),
        is_narrow_(node.Bool("narrow_range")),
        least_range_(node.Float("ensure_minimum_range")),
        axis_(AxisAttr(node)) {
    od::Require(is_scaled_ || !rounds_to_even_, "round_mode HALF_TO_EVEN needs the mode SCALED");
  }

  void operator()(od::Call& call, od::In<float> x, od::In<float> min_range,
                  od::In<float> max_range) const {
    const Channels channels(x, axis_);
    od::Require(min_range.size() == channels.size && max_range.size() == channels.size,
                "min_range and max_range must have ", channels.size, " elements");
    if (axis_ != -1) {
      min_range.RequireRank(1, "min_range");
      max_range.RequireRank(1, "max_range");
    }
    const od::MutableTensor output = call.Output(0, x.dims());
    const od::Out<float> mins = call.Output<float>(1, channels.range_dims);
    const od::Out<float> maxes = call.Output<float>(2, channels.range_dims);
    const std::span<Grid> grids = call.Scratch<Grid>(channels.size);
    Dispatch(StoredAs(output.dtype()), kCodes, [&]<class T>() {
      constexpr double kLowest = std::numeric_limits<T>::min();
      constexpr double kHighest = std::numeric_limits<T>::max();
      for (int64_t c = 0; c < channels.size; ++c) {
        grids[c] = Fit(min_range[c], max_range[c], kLowest, kHighest);
        mins[c] = grids[c].min;
        maxes[c] = grids[c].max;
      }
      channels.ForEach([&](int64_t channel, int64_t i) {
        const double code = Code(x[i], grids[channel], kLowest, kHighest);
        MutableElements<T>(output)[i] =
            static_cast<T>(std::isnan(code) ? 0 : std::clamp(code, kLowest, kHighest));
      });
    });
  }

 private:
  struct Grid {
    float min;
    float max;
    float scale;
  };

  // The range grows to hold zero, and to a least width.
  Grid Fit(float min, float max, double lowest, double highest) const {
    RequireOrdered(min, max);
    const float least_width = std::max({1.0F, std::abs(min), std::abs(max)}) * least_range_;
    min = std::min(0.0F, min);
    max = std::max({0.0F, max, min + least_width});
    if (!is_scaled_) return {min, max, static_cast<float>((highest - lowest) / (max - min))};
    const auto first = static_cast<float>(is_narrow_ ? lowest + 1 : lowest);
    const auto last = static_cast<float>(highest);
    const float scale = std::min(ScaleToReach(first, min), ScaleToReach(last, max));
    return {first / scale, last / scale, scale};
  }

  float Code(float x, const Grid& grid, double lowest, double highest) const {
    if (is_min_first_) {
      const float zero = static_cast<float>(lowest) - std::round(grid.min * grid.scale);
      return std::round(x * grid.scale) + zero;
    }
    const float held = std::max(std::min(x, grid.max), grid.min);
    if (is_scaled_)
      return rounds_to_even_ ? std::rint(held * grid.scale) : std::round(held * grid.scale);
    const float above_min = (held - grid.min) * grid.scale;
    if (lowest == 0) return std::floor(above_min + 0.5F);
    return std::round(above_min - static_cast<float>((highest - lowest + 1) / 2));
  }

  bool is_scaled_;
  bool is_min_first_;
  bool rounds_to_even_;
  bool is_narrow_;
  float least_range_;
  int64_t axis_;
};

class Dequantize {
 public:
  explicit Dequantize(const od::Node& node)
      : mode_(node.Str("mode")), is_narrow_(node.Bool("narrow_range")), axis_(node.Int("axis")) {}

  void operator()(od::Call& call, od::Tensor input, od::In<float> min_range,
                  od::In<float> max_range) const {
    const Channels shape(input, axis_);
    od::Require(min_range.size() == shape.size && max_range.size() == shape.size,
                "min_range and max_range must have ", shape.size, " elements");
    const ResultAs<float> output(call, call.Output(0, input.dims()));
    if (output.size() == 0) return;
    Dispatch(StoredAs(input.dtype()), kCodes, [&]<class T>() {
      for (int64_t run = 0; run < shape.outer * shape.size; ++run) {
        const auto [step, zero] =
            Line(min_range[run % shape.size], max_range[run % shape.size],
                 std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
        for (int64_t i = run * shape.inner; i < (run + 1) * shape.inner; ++i)
          output[i] = static_cast<float>(Elements<T>(input)[i] * step + zero);
      }
    });
    output.Finish();
  }

 private:
  // The step between codes, and the value of code 0.
  std::pair<double, double> Line(double min, double max, double lowest, double highest) const {
    if (mode_ == "SCALED") {
      if (lowest == 0) return {max / highest, 0};
      const double lowest_used = is_narrow_ ? lowest + 1 : lowest;
      return {std::max(min / lowest_used, max / highest), 0};
    }
    const double step = (max - min) / (highest - lowest);
    if (mode_ == "MIN_FIRST" && step != 0)
      min = std::round(static_cast<float>(min) / static_cast<float>(step)) * step;
    return {step, min - lowest * step};
  }

  std::string mode_;
  bool is_narrow_;
  int64_t axis_;
};

}  // namespace

void RegisterQuantization(od::Plugin& plugin) {
  for (const char* range : {"Args", "Vars", "VarsPerChannel"}) {
    plugin.Kernel<FakeQuant>(od::Text("FakeQuantWithMinMax", range).c_str());
    plugin.Kernel<FakeQuant>(od::Text("FakeQuantWithMinMax", range, "Gradient").c_str());
  }
  for (const char* version : {"", "V2", "V3", "V4"})
    plugin.Kernel<QuantizeAndDequantize>(od::Text("QuantizeAndDequantize", version).c_str());
  plugin.Kernel<QuantizeAndDequantizeGrad>("QuantizeAndDequantizeV4Grad");
  plugin.Kernel<Quantize>("QuantizeV2");
  plugin.Kernel<Dequantize>("Dequantize");
}

}  // namespace portable
