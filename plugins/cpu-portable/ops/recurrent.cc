// Fused recurrent cells, and decoding the sequences that they give.
#include <cmath>

#include "drivers/product.h"
#include "drivers/rows.h"

namespace portable {
namespace {

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

// Sets `sums` to [x, h] * weights. `size` is that of x's part, and h has `cells` columns.
void Project(od::Call& call, GemmSize size, const float* x, const float* h, int64_t cells,
             const float* weights, float* sums) {
  MultiplyBatch(call, OD_FLOAT32, 1, size, {x}, {weights}, sums);
  Gemm<float>({size.rows, size.columns, cells}, {h, cells},
              {weights + size.depth * size.columns, size.columns}, sums, size.columns,
              GemmMode::kAdd);
}

// The weights with which the input, forget and output gates see the state.
using Peepholes = std::array<const float*, 3>;

Peepholes ReadPeepholes(od::Call& call, int first_input, int64_t cells, bool are_used) {
  Peepholes peep{};
  if (!are_used) {
    peep.fill(ZeroScratch<float>(call, cells).data());
    return peep;
  }
  for (int k = 0; k < 3; ++k) {
    RequireDims(call.input(first_input + k), Sizes(cells), "each peephole");
    peep[k] = ElementsAs<float>(call, call.input(first_input + k));
  }
  return peep;
}

void Multiply(od::Call& call, GemmSize size, Factors a, Factors b, float* c) {
  MultiplyBatch(call, OD_FLOAT32, 1, size, a, b, c);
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
    const Peepholes peep = ReadPeepholes(call, first_ + 4, cells, peeps_);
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

// What one step of an LSTM had and gave for one element of its state.
struct CellValues {
  float before, i, f, o, ci, co;
};
// The gradients by the state before the step, and by the sums of its gates.
struct CellGradients {
  float before, i, f, o, ci;
};

// `d_state` and `d_h` arrive at the step's results. `k` is the element's column.
CellGradients BackThroughCell(const CellValues& values, const Peepholes& peep, int64_t k,
                              float d_state, float d_h) {
  const auto [before, i, f, o, ci, co] = values;
  const float d_o = d_h * co * o * (1 - o);
  const float d_cs = d_state + d_h * o * (1 - co * co) + d_o * peep[2][k];
  const float d_i = d_cs * ci * i * (1 - i);
  const float d_f = d_cs * before * f * (1 - f);
  return {d_cs * f + d_i * peep[0][k] + d_f * peep[1][k], d_i, d_f, d_o, d_cs * i * (1 - ci * ci)};
}

// It stops at the gates' sums, and leaves the products to the graph.
class LstmCellGrad {
 public:
  explicit LstmCellGrad(const od::Node& node) : peeps_(node.Bool("use_peephole")) {}

  void operator()(od::Call& call) const {
    call.input(0).RequireRank(2, "x");
    call.input(1).RequireRank(2, "cs_prev");
    const int64_t batch = call.input(0).dim(0);
    const int64_t cells = call.input(1).dim(1);
    const int64_t gates = CheckedMultiply(cells, 4);
    const auto input = [&](int index) {
      RequireDims(call.input(index), Sizes(batch, cells), "each state, result and gradient");
      return ElementsAs<float>(call, call.input(index));
    };
    const float* before = input(1);
    RequireDims(call.input(2), Sizes(batch, cells), "h_prev");
    RequireDims(call.input(3), Sizes(call.input(0).dim(1) + cells, gates), "w");
    const Peepholes peep = ReadPeepholes(call, 4, cells, peeps_);
    RequireDims(call.input(7), Sizes(gates), "b");
    const auto [i, cs, f, o, ci, co, cs_grad, h_grad] = std::array{
        input(8), input(9), input(10), input(11), input(12), input(13), input(14), input(15)};

    const auto output = [&](int index, od::Dims dims) {
      return ResultAs<float>(call, call.Output(index, dims));
    };
    const std::array results = {output(0, Sizes(batch, cells)), output(1, Sizes(batch, gates)),
                                output(2, call.input(4).dims()), output(3, call.input(5).dims()),
                                output(4, call.input(6).dims())};
    for (const ResultAs<float>& result : results) result.Zero();
    const auto& [d_before, d_sums, d_wci, d_wcf, d_wco] = results;
    for (int64_t row = 0, at = 0; at < d_before.size(); ++row) {
      float* d_row = d_sums.data() + row * gates;
      for (int64_t k = 0; k < cells; ++k, ++at) {
        const CellGradients d = BackThroughCell({before[at], i[at], f[at], o[at], ci[at], co[at]},
                                                peep, k, cs_grad[at], h_grad[at]);
        d_before[at] = d.before;
        d_row[k] = d.i;
        d_row[cells + k] = d.ci;
        d_row[2 * cells + k] = d.f;
        d_row[3 * cells + k] = d.o;
        if (!peeps_) continue;
        d_wci[k] += d.i * before[at];
        d_wcf[k] += d.f * before[at];
        d_wco[k] += d.o * cs[at];
      }
    }
    for (const ResultAs<float>& result : results) result.Finish();
  }

 private:
  bool peeps_;
};

// Goes back through the steps to find the gradients of the gates' sums. Those of x and of the
// weights are then products over all steps at once.
class LstmGrad {
 public:
  explicit LstmGrad(const od::Node& node)
      : forget_gate_(node.op().ends_with("V2") ? 1 : 2), peeps_(node.Bool("use_peephole")) {}

  void operator()(od::Call& call) const {
    const od::Tensor sequence = call.input(1);
    sequence.RequireRank(3, "x");
    call.input(2).RequireRank(2, "cs_prev");
    const int64_t steps = CountArgument(call.input(0), "seq_len_max");
    od::Require(steps <= sequence.dim(0), "seq_len_max ", steps, " exceeds the length of x");
    const int64_t batch = sequence.dim(1);
    const int64_t width = sequence.dim(2);
    const int64_t cells = call.input(2).dim(1);
    const int64_t gates = CheckedMultiply(cells, 4);
    const auto input = [&](int index, od::Dims dims, std::string_view what) {
      RequireDims(call.input(index), dims, what);
      return ElementsAs<float>(call, call.input(index));
    };
    const auto series = [&](int index) {
      return input(index, Sizes(sequence.dim(0), batch, cells), "each result and its gradient");
    };
    const float* x = ElementsAs<float>(call, sequence);
    const float* first_state = input(2, Sizes(batch, cells), "cs_prev");
    const float* first_hidden = input(3, Sizes(batch, cells), "h_prev");
    const float* weights = input(4, Sizes(width + cells, gates), "w");
    RequireDims(call.input(8), Sizes(gates), "b");
    const Peepholes peep = ReadPeepholes(call, 5, cells, peeps_);
    const auto [i, cs, f, o, ci, co, h] = std::array{series(9),  series(10), series(11), series(12),
                                                     series(13), series(14), series(15)};
    const float* cs_grad = series(16);
    const float* h_grad = series(17);

    const auto output = [&](int index) {
      return ResultAs<float>(call, call.Output(index, call.input(1 + index).dims()));
    };
    const std::array results = {output(0), output(1), output(2), output(3),
                                output(4), output(5), output(6), output(7)};
    for (const ResultAs<float>& result : results) result.Zero();
    const auto& [d_x, d_state, d_hidden, d_w, d_wci, d_wcf, d_wco, d_b] = results;
    const int64_t rows = d_state.size() == 0 ? 0 : steps * batch;
    float* d_sums = call.Scratch<float>(rows * gates).data();
    for (int64_t first = rows - batch; rows > 0 && first >= 0; first -= batch) {
      call.CheckCancelled();
      const float* state = first == 0 ? first_state : cs + (first - batch) * cells;
      for (int64_t row = 0; row < batch; ++row) {
        float* d_row = d_sums + (first + row) * gates;
        for (int64_t k = 0; k < cells; ++k) {
          const int64_t cell = row * cells + k;
          const int64_t at = first * cells + cell;
          const CellGradients d =
              BackThroughCell({state[cell], i[at], f[at], o[at], ci[at], co[at]}, peep, k,
                              d_state[cell] + cs_grad[at], d_hidden[cell] + h_grad[at]);
          d_state[cell] = d.before;
          d_row[k] = d.i;
          d_row[forget_gate_ * cells + k] = d.f;
          d_row[(3 - forget_gate_) * cells + k] = d.ci;
          d_row[3 * cells + k] = d.o;
          if (!peeps_) continue;
          d_wci[k] += d.i * state[cell];
          d_wcf[k] += d.f * state[cell];
          d_wco[k] += d.o * cs[at];
        }
        for (int64_t k = 0; k < gates; ++k) d_b[k] += d_row[k];
      }
      Multiply(call, {batch, cells, gates}, {d_sums + first * gates},
               {weights + width * gates, true}, d_hidden.data());
    }
    if (rows > 0) {
      Multiply(call, {rows, width, gates}, {d_sums}, {weights, true}, d_x.data());
      Multiply(call, {width, gates, rows}, {x, true}, {d_sums}, d_w.data());
      // Each step's hidden input is the result of the step before.
      float* hidden = call.Scratch<float>(rows * cells).data();
      std::copy_n(h, (rows - batch) * cells, std::copy_n(first_hidden, batch * cells, hidden));
      Multiply(call, {cells, gates, rows}, {hidden, true}, {d_sums}, d_w.data() + width * gates);
    }
    for (const ResultAs<float>& result : results) result.Finish();
  }

 private:
  int forget_gate_;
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

// It gives the gradients by x, by the state before, and by the sums of the candidate and the gates.
void GruGrad(od::Call& call) {
  const od::Tensor x = call.input(0);
  x.RequireRank(2, "x");
  const int64_t batch = x.dim(0);
  const int64_t width = x.dim(1);
  const int64_t cells = call.input(5).size();
  const auto input = [&](int index, od::Dims dims, std::string_view what) {
    RequireDims(call.input(index), dims, what);
    return Elements<float>(call.input(index));
  };
  const auto state = [&](int index) {
    return input(index, Sizes(batch, cells), "each state, result and gradient");
  };
  const float* w_ru = input(2, Sizes(width + cells, 2 * cells), "w_ru");
  const float* w_c = input(3, Sizes(width + cells, cells), "w_c");
  RequireDims(call.input(4), Sizes(2 * cells), "b_ru");
  const auto [before, r, u, c, d_h] = std::array{state(1), state(6), state(7), state(8), state(9)};
  const od::Out<float> d_x = ZeroOutput(call, 0, x.dims());
  const od::Out<float> d_before = call.Output<float>(1, Sizes(batch, cells));
  const od::Out<float> d_c = call.Output<float>(2, Sizes(batch, cells));
  const od::Out<float> d_ru = call.Output<float>(3, Sizes(batch, 2 * cells));
  if (d_c.size() == 0) return;

  for (int64_t at = 0; at < d_c.size(); ++at) d_c[at] = d_h[at] * (1 - u[at]) * (1 - c[at] * c[at]);
  float* d_reset = call.Scratch<float>(d_c.size()).data();  // by the state times r
  Multiply(call, {batch, cells, cells}, {d_c.data()}, {w_c + width * cells, true}, d_reset);
  for (int64_t at = 0; at < d_c.size(); ++at) {
    float* gates = d_ru.data() + 2 * at - at % cells;
    gates[0] = d_reset[at] * before[at] * r[at] * (1 - r[at]);
    gates[cells] = d_h[at] * (before[at] - c[at]) * u[at] * (1 - u[at]);
  }
  Multiply(call, {batch, cells, 2 * cells}, {d_ru.data()}, {w_ru + width * 2 * cells, true},
           d_before.data());
  for (int64_t at = 0; at < d_c.size(); ++at) d_before[at] += d_reset[at] * r[at] + d_h[at] * u[at];
  Multiply(call, {batch, width, 2 * cells}, {d_ru.data()}, {w_ru, true}, d_x.data());
  Gemm<float>({batch, width, cells}, {d_c.data(), cells}, Matrix<float>{w_c, cells}.Transposed(),
              d_x.data(), width, GemmMode::kAdd);
}

class GreedyDecoder {
 public:
  explicit GreedyDecoder(const od::Node& node)
      : merges_(node.Bool("merge_repeated")), blank_(node.Int("blank_index")) {}

  void operator()(od::Call& call, od::Tensor inputs, od::Tensor sequence_length) const {
    inputs.RequireRank(3, "inputs");
    const int64_t batch = inputs.dim(1);
    const int64_t classes = inputs.dim(2);
    const int blank = Axis(blank_, static_cast<int>(classes), "blank_index");
    RequireDims(sequence_length, Sizes(batch), "sequence_length");
    const std::span<const int64_t> lengths =
        IndicesBelow(call, sequence_length, inputs.dim(0) + 1, "sequence_length");
    const double* logits = ElementsAs<double>(call, inputs);
    const std::span<int64_t> labels = call.Scratch<int64_t>(inputs.dim(0) * batch);
    const std::span<int64_t> indices = call.Scratch<int64_t>(2 * labels.size());
    const ResultAs<double> costs(call, call.Output(3, Sizes(batch, 1)));
    costs.Zero();
    int64_t count = 0;
    int64_t longest = 0;
    for (int64_t row = 0; row < batch; ++row) {
      for (int64_t t = 0, previous = -1, length = 0; t < lengths[row]; ++t) {
        const double* step = logits + (t * batch + row) * classes;
        const int64_t best = std::max_element(step, step + classes) - step;
        costs[row] -= step[best];
        if ((std::exchange(previous, best) == best && merges_) || best == blank) continue;
        std::ranges::copy(Sizes(row, length++), &indices[2 * count]);
        labels[count++] = best;
        longest = std::max(longest, length);
      }
    }
    costs.Finish();
    OutputIndices(call, 0, Sizes(count, 2), indices.first(2 * count));
    OutputIndices(call, 1, Sizes(count), labels.first(count));
    OutputIndices(call, 2, Sizes(2), Sizes(batch, longest));
  }

 private:
  bool merges_;
  int64_t blank_;
};

}  // namespace

void RegisterRecurrent(od::Plugin& plugin) {
  for (const char* op : {"LSTMBlockCell", "BlockLSTM", "BlockLSTMV2"}) plugin.Kernel<Lstm>(op);
  for (const char* op : {"BlockLSTMGrad", "BlockLSTMGradV2"}) plugin.Kernel<LstmGrad>(op);
  plugin.Kernel<LstmCellGrad>("LSTMBlockCellGrad");
  plugin.Kernel<Gru>("GRUBlockCell");
  plugin.Kernel<GruGrad>("GRUBlockCellGrad");
  plugin.Kernel<GreedyDecoder>("CTCGreedyDecoder");
}

}  // namespace portable
