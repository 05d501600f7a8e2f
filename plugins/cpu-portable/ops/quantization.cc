// Reading quantized numbers, and simulating them in training.
#include <cmath>

#include "drivers/rows.h"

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

// The range is a scalar, or has an element for each place along `axis`.
class Dequantize {
 public:
  explicit Dequantize(const od::Node& node)
      : mode_(node.Str("mode")), is_narrow_(node.Bool("narrow_range")), axis_(node.Int("axis")) {}

  void operator()(od::Call& call, od::Tensor input, od::In<float> min_range,
                  od::In<float> max_range) const {
    const AroundAxis shape = axis_ == -1 ? AroundAxis(Sizes(1, input.size()), 0)
                                         : AroundAxis(input.dims(), Axis(axis_, input.rank()));
    od::Require(min_range.size() == shape.size && max_range.size() == shape.size,
                "min_range and max_range must have ", shape.size, " elements");
    const ResultAs<float> output(call, call.Output(0, input.dims()));
    if (output.size() == 0) return;
    Dispatch(StoredAs(input.dtype()), od::Types<uint8_t, int8_t, uint16_t, int16_t, int32_t>{},
             [&]<class T>() {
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
  plugin.Kernel<Dequantize>("Dequantize");
}

}  // namespace portable
