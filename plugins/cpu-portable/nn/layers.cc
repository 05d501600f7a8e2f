// Layers of older models: local response normalization, quantization and fused recurrent
// cells.
#include <cmath>

#include "drivers/cancellable.h"
#include "drivers/product.h"
#include "drivers/rows.h"
#include "nn/families.h"

namespace portable {
namespace {

// LRNGrad's inputs are the gradient, and the forward op's input and output.
class LocalResponse {
 public:
  explicit LocalResponse(const od::Node& node)
      : radius_(node.Int("depth_radius")),
        bias_(node.Float("bias")),
        alpha_(node.Float("alpha")),
        beta_(node.Float("beta")) {
    od::Require(radius_ >= 0, "depth_radius must not be negative");
  }

  void operator()(od::Call& call, od::Tensor first) const {
    first.RequireRank(4, "the input");
    const bool is_backward = call.input_count() > 1;
    for (int i = 1; i < call.input_count(); ++i)
      RequireDims(call.input(i), first.dims(), "each input");
    const float* x = ElementsAs<float>(call, call.input(is_backward ? 1 : 0));
    const float* dy = is_backward ? ElementsAs<float>(call, first) : nullptr;
    const ResultAs<float> result(call, call.Output(0, first.dims()));
    if (result.size() == 0) return;
    result.Zero();
    const int64_t depth = first.dim(3);
    const int64_t radius = std::min(radius_, depth);
    CancellableFor(call, od::Product(first.dims().first(3)), Grain(depth * 2 * kFunctionCost),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t row = begin * depth; row < end * depth; row += depth) {
                       for (int64_t i = row; i < row + depth; ++i) {
                         const int64_t low = std::max(row, i - radius);
                         const int64_t high = std::min(row + depth, i + radius + 1);
                         float sum = 0;
                         for (int64_t k = low; k < high; ++k) sum += x[k] * x[k];
                         const float norm = bias_ + alpha_ * sum;
                         const float scaled = (is_backward ? dy[i] : x[i]) * std::pow(norm, -beta_);
                         result[i] += scaled;
                         for (int64_t k = low; is_backward && k < high; ++k)
                           result[k] -= 2 * alpha_ * beta_ * scaled * x[i] / norm * x[k];
                       }
                     }
                   });
    result.Finish();
  }

 private:
  int64_t radius_;
  float bias_;
  float alpha_;
  float beta_;
};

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
    const od_dtype dtype = input.dtype();
    const od_dtype plain = dtype == OD_QUINT8    ? OD_UINT8
                           : dtype == OD_QINT8   ? OD_INT8
                           : dtype == OD_QUINT16 ? OD_UINT16
                           : dtype == OD_QINT16  ? OD_INT16
                                                 : OD_INT32;
    Dispatch(plain, od::Types<uint8_t, int8_t, uint16_t, int16_t, int32_t>{}, [&]<class T>() {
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
    if (mode_ == "SCALED")
      return {lowest == 0 ? max / highest
                          : std::max(min / (lowest + (is_narrow_ ? 1 : 0)), max / highest),
              0};
    const double step = (max - min) / (highest - lowest);
    if (mode_ == "MIN_FIRST" && step != 0)
      min = std::round(static_cast<float>(min) / static_cast<float>(step)) * step;
    return {step, min - lowest * step};
  }

  std::string mode_;
  bool is_narrow_;
  int64_t axis_;
};

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// Sets `sums` to [x, h] * weights. `size` is that of x's part, and h has `cells` columns.
void Project(od::Call& call, GemmSize size, const float* x, const float* h, int64_t cells,
             const float* weights, float* sums) {
  MultiplyBatch(call, OD_FLOAT32, 1, size, {x}, {weights}, sums);
  Gemm<float>({size.rows, size.columns, cells}, {h, cells},
              {weights + size.depth * size.columns, size.columns}, sums, size.columns,
              GemmMode::kAdd);
}

// BlockLSTM has the number of steps as one more input in front, and a time axis.
class Lstm {
 public:
  explicit Lstm(const od::Node& node)
      : first_(node.op() == "LSTMBlockCell" ? 0 : 1),
        forget_gate_(node.op().ends_with("V2") ? 1 : 2),
        forget_bias_(node.Has("forget_bias") ? node.Float("forget_bias") : 0),
        clip_(node.Float("cell_clip")),
        peeps_(node.Bool("use_peephole")) {}

  void operator()(od::Call& call) const {
    const auto input = [&](int index, od::Dims dims, std::string_view what) {
      RequireDims(call.input(first_ + index), dims, what);
      return ElementsAs<float>(call, call.input(first_ + index));
    };
    const od::Tensor sequence = call.input(first_);
    sequence.RequireRank(2 + first_, "x");
    call.input(first_ + 1).RequireRank(2, "cs_prev");
    const int64_t batch = sequence.dim(first_);
    const int64_t width = sequence.dims().back();
    const int64_t cells = call.input(first_ + 1).dim(1);
    const int64_t steps = first_ == 0 ? 1 : CountArgument(call.input(0), "seq_len_max");
    od::Require(first_ == 0 || steps <= sequence.dim(0), "seq_len_max ", steps,
                " exceeds the length of x");
    const float* x = ElementsAs<float>(call, sequence);
    const float* state = input(1, Sizes(batch, cells), "cs_prev");
    const float* hidden = input(2, Sizes(batch, cells), "h_prev");
    const float* weights = input(3, Sizes(width + cells, 4 * cells), "w");
    const float* bias = input(7, Sizes(4 * cells), "b");
    std::array<const float*, 3> peep{};
    for (int k = 0; k < 3; ++k)
      peep[k] = peeps_ ? input(4 + k, Sizes(cells), "each peephole")
                       : ZeroScratch<float>(call, cells).data();
    const auto output = [&](int index) {
      return ResultAs<float>(
          call, call.Output(index, JoinDims(sequence.dims().first(first_ + 1), Sizes(cells))));
    };
    const std::array results = {output(0), output(1), output(2), output(3),
                                output(4), output(5), output(6)};
    for (const ResultAs<float>& result : results) result.Zero();
    const auto& [i, cs, f, o, ci, co, h] = results;
    if (h.size() == 0) return;
    float* sums = call.Scratch<float>(batch * 4 * cells).data();
    for (int64_t t = 0, at = 0; t < steps; ++t) {
      call.CheckCancelled();
      Project(call, {batch, 4 * cells, width}, x + t * batch * width, hidden, cells, weights, sums);
      for (int64_t row = 0; row < batch; ++row) {
        for (int64_t k = 0; k < cells; ++k, ++at) {
          const auto gate = [&](int index) {
            return sums[(4 * row + index) * cells + k] + bias[index * cells + k];
          };
          const float before = state[row * cells + k];
          i[at] = Sigmoid(gate(0) + before * peep[0][k]);
          f[at] = Sigmoid(gate(forget_gate_) + forget_bias_ + before * peep[1][k]);
          ci[at] = std::tanh(gate(3 - forget_gate_));
          cs[at] = ci[at] * i[at] + before * f[at];
          if (clip_ > 0) cs[at] = std::clamp(cs[at], -clip_, clip_);
          o[at] = Sigmoid(gate(3) + cs[at] * peep[2][k]);
          co[at] = std::tanh(cs[at]);
          h[at] = co[at] * o[at];
        }
      }
      state = cs.data() + t * batch * cells;
      hidden = h.data() + t * batch * cells;
    }
    for (const ResultAs<float>& result : results) result.Finish();
  }

 private:
  int first_;
  int forget_gate_;  // the candidate is the other of gates 1 and 2
  float forget_bias_;
  float clip_;
  bool peeps_;
};

void Gru(od::Call& call, od::In<float> x, od::In<float> before, od::In<float> w_ru,
         od::In<float> w_c, od::In<float> b_ru, od::In<float> b_c) {
  x.RequireRank(2, "x");
  const int64_t cells = b_c.size();
  RequireDims(before, Sizes(x.dim(0), cells), "h_prev");
  RequireDims(w_ru, Sizes(x.dim(1) + cells, 2 * cells), "w_ru");
  RequireDims(w_c, Sizes(x.dim(1) + cells, cells), "w_c");
  RequireDims(b_ru, Sizes(2 * cells), "b_ru");
  const auto output = [&](int index) { return call.Output<float>(index, before.dims()); };
  const auto [r, u, c, h] = std::array{output(0), output(1), output(2), output(3)};
  if (h.size() == 0) return;
  float* sums = call.Scratch<float>(2 * before.size()).data();
  Project(call, {x.dim(0), 2 * cells, x.dim(1)}, x.data(), before.data(), cells, w_ru.data(), sums);
  for (int64_t at = 0; at < before.size(); ++at) {
    const int64_t k = at % cells;
    r[at] = Sigmoid(sums[2 * at - k] + b_ru[k]);
    u[at] = Sigmoid(sums[2 * at - k + cells] + b_ru[cells + k]);
    h[at] = before[at] * r[at];
  }
  Project(call, {x.dim(0), cells, x.dim(1)}, x.data(), h.data(), cells, w_c.data(), c.data());
  for (int64_t at = 0; at < before.size(); ++at) {
    c[at] = std::tanh(c[at] + b_c[at % cells]);
    h[at] = u[at] * (before[at] - c[at]) + c[at];
  }
}

class GlobalNormalization {
 public:
  explicit GlobalNormalization(const od::Node& node)
      : epsilon_(node.Float("variance_epsilon")), scales_(node.Bool("scale_after_normalization")) {}

  void operator()(od::Call& call, od::Tensor t) const {
    t.RequireRank(4, "t");
    const auto vector = [&](int input) {
      RequireDims(call.input(input), t.dims().last(1), "each of m, v, beta and gamma");
      return ElementsAs<double>(call, call.input(input));
    };
    const auto [mean, variance, beta, gamma] =
        std::array{vector(1), vector(2), vector(3), vector(4)};
    const std::span<double> scale = call.Scratch<double>(t.dim(3));
    for (size_t c = 0; c < scale.size(); ++c)
      scale[c] = (scales_ ? gamma[c] : 1) / std::sqrt(variance[c] + epsilon_);
    const od::MutableTensor y = call.Output(0, t.dims(), od::Reuse(0));
    Dispatch(t.dtype(), od::kFloats, [&]<class T>() {
      for (int64_t at = 0; at < t.size();) {
        for (size_t c = 0; c < scale.size(); ++c, ++at)
          MutableElements<T>(y)[at] =
              static_cast<T>((Elements<T>(t)[at] - mean[c]) * scale[c] + beta[c]);
      }
    });
  }

 private:
  double epsilon_;
  bool scales_;
};

}  // namespace

void RegisterLayers(od::Plugin& plugin) {
  plugin.Kernel<LocalResponse>("LRN");
  plugin.Kernel<LocalResponse>("LRNGrad");
  for (const char* range : {"Args", "Vars", "VarsPerChannel"}) {
    plugin.Kernel<FakeQuant>(od::Text("FakeQuantWithMinMax", range).c_str());
    plugin.Kernel<FakeQuant>(od::Text("FakeQuantWithMinMax", range, "Gradient").c_str());
  }
  for (const char* op : {"LSTMBlockCell", "BlockLSTM", "BlockLSTMV2"}) plugin.Kernel<Lstm>(op);
  plugin.Kernel<Dequantize>("Dequantize");
  plugin.Kernel<Gru>("GRUBlockCell");
  plugin.Kernel<GlobalNormalization>("BatchNormWithGlobalNormalization",
                                     {od::Where("T", od::kFloats)});
}

}  // namespace portable
