// The CTC loss (Graves and others, 2006): minus the logarithm of the probability of all ways in
// which a sequence's steps can spell its labels.
//
// The states are the labels, with a blank before and after each. A forward pass sums the ways from
// the start to each state at each step, and a backward pass those from there to the end. Their
// product says how much of a step is spent in the state, which gives the gradient.
#include "drivers/cancellable.h"
#include "drivers/ctc.h"
#include "drivers/sparse_tensor.h"
#include "drivers/wide.h"

namespace portable {
namespace {

using Labels = std::span<const int64_t>;

class States {
 public:
  States(Labels labels, int64_t blank, bool merges)
      : labels_(labels), blank_(blank), merges_(merges) {}

  int64_t size() const { return 2 * std::ssize(labels_) + 1; }
  int64_t ClassOf(int64_t state) const { return state % 2 == 0 ? blank_ : labels_[state / 2]; }

  // The sum over the states that can come just before `state`, or with a `direction` of 1 after it.
  double SumOfNeighbours(const double* sums, int64_t state, int64_t direction) const {
    const auto exists = [&](int64_t other) { return other >= 0 && other < size(); };
    const bool is_label = state % 2 == 1;
    const int64_t next = state + direction;
    const int64_t beyond = next + direction;
    const bool can_skip =
        is_label && exists(beyond) && !(merges_ && ClassOf(beyond) == ClassOf(state));
    double largest = merges_ || !is_label ? sums[state] : kLogZero;
    double second = exists(next) ? sums[next] : kLogZero;
    double third = can_skip ? sums[beyond] : kLogZero;
    if (largest < second) std::swap(largest, second);
    if (largest < third) std::swap(largest, third);
    if (largest == kLogZero) return kLogZero;
    const auto share = [&](double term) { return term == kLogZero ? 0 : std::exp(term - largest); };
    return largest + std::log(1 + share(second) + share(third));
  }

 private:
  Labels labels_;
  int64_t blank_;
  bool merges_;
};

class Loss {
 public:
  explicit Loss(const od::Node& node)
      : is_blank_first_(node.op().ends_with("V2")),
        collapses_(node.Bool("preprocess_collapse_repeated")),
        merges_(node.Bool("ctc_merge_repeated")),
        skips_short_(node.Bool("ignore_longer_outputs_than_inputs")) {}

  void operator()(od::Call& call, od::Tensor inputs, od::Tensor /*indices*/, od::Tensor /*values*/,
                  od::Tensor sequence_length) const {
    const Logits logits(call, inputs, sequence_length);
    od::Require(inputs.dim(0) > 0, "inputs must have at least one step");
    const std::span<std::optional<Labels>> labels = ReadLabels(call, logits);
    int64_t room = 0;
    for (int64_t n = 0; n < logits.batch(); ++n) {
      if (!labels[n]) continue;
      room = std::max(room, CheckedMultiply(logits.length(n) + 2, 2 * std::ssize(*labels[n]) + 2));
    }
    const PerWorker<double> tables(call, room);
    const od::MutableTensor losses = ZeroOutput(call, 0, Sizes(logits.batch()));
    const od::MutableTensor gradient = ZeroOutput(call, 1, inputs.dims());
    const int64_t blank = is_blank_first_ ? 0 : logits.classes() - 1;
    Dispatch(inputs.dtype(), kWideFloats, [&]<class T>() {
      CancellableFor(call, logits.batch(), Grain(room * 8 * kFunctionCost),
                     [&](int64_t begin, int64_t end, int worker) {
                       for (int64_t n = begin; n < end; ++n) {
                         if (!labels[n]) continue;
                         MutableElements<T>(losses)[n] = Compute(
                             logits, n, States(*labels[n], blank, merges_), tables.Of(worker),
                             Elements<T>(inputs), MutableElements<T>(gradient));
                       }
                     });
    });
  }

 private:
  // Nothing for a sequence that is left out.
  std::span<std::optional<Labels>> ReadLabels(od::Call& call, const Logits& logits) const {
    const SparseIndices entries(call, call.input(1));
    od::Require(entries.rank() == 2, "labels_indices must have 2 columns");
    RequireDims(call.input(2), Sizes(entries.size()), "labels_values");
    entries.RequireOrdered();
    const std::span<const int64_t> values = AllIndices(call, call.input(2));
    const std::span<int64_t> kept = call.Scratch<int64_t>(values.size());
    const auto labels = ZeroScratch<std::optional<Labels>>(call, logits.batch());
    int64_t end = 0;
    for (int64_t n = 0; n < logits.batch(); ++n) {
      const int64_t begin = end;
      while (end < entries.size() && entries[end][0] == n) ++end;
      const int64_t count = end - begin;
      od::Require(count > 0, "sequence ", n, " has no labels");
      const Labels own = Clean(values.subspan(begin, count), logits.classes(), &kept[begin]);
      const bool is_short = count > logits.length(n);
      od::Require(!is_short || skips_short_, "sequence ", n, " has ", count, " labels but only ",
                  logits.length(n), " steps; ignore_longer_outputs_than_inputs leaves such out");
      if (!is_short) labels[n] = own;
    }
    od::Require(end == entries.size(), "labels_indices name a sequence outside the batch");
    return labels;
  }

  // Labels from the last class on are padding, unless the blank comes first.
  Labels Clean(Labels given, int64_t classes, int64_t* kept) const {
    const int64_t lowest = is_blank_first_ ? 1 : 0;
    const int64_t limit = lowest + classes - 1;
    size_t count = 0;
    bool has_ended = false;
    for (size_t i = 0; i < given.size(); ++i) {
      if (collapses_ && i > 0 && given[i] == given[i - 1]) continue;
      const bool is_padding = !is_blank_first_ && given[i] >= limit;
      od::Require(is_padding || (given[i] >= lowest && given[i] < limit), "label ", given[i],
                  " is not in [", lowest, ", ", limit, ")");
      od::Require(is_padding || !has_ended, "label ", given[i], " follows a blank");
      has_ended |= is_padding;
      if (!is_padding) kept[count++] = given[i];
    }
    return {kept, count};
  }

  // Returns the loss of sequence `n`. If its labels cannot be spelled, that is infinite, and the
  // gradient is the softmax.
  template <class T>
  static T Compute(const Logits& logits, int64_t n, const States& states, double* table,
                   const T* inputs, T* gradient) {
    const int64_t steps = logits.length(n);
    const int64_t width = states.size();
    double* forward = table;
    double* backward = forward + steps * width;
    double* later = backward + width;
    double* excess = later + width;
    const auto log_probability = [&](int64_t t, int64_t state) {
      return inputs[logits.Offset(t, n) + states.ClassOf(state)] - excess[t];
    };
    for (int64_t t = 0; t < steps; ++t) {
      excess[t] = logits.Softmax(t, n, gradient + logits.Offset(t, n));
      double* row = forward + t * width;
      for (int64_t s = 0; s < width; ++s) {
        const double start = s < 2 ? 0 : kLogZero;
        row[s] =
            (t == 0 ? start : states.SumOfNeighbours(row - width, s, -1)) + log_probability(t, s);
      }
    }
    const double* last = backward - 1;
    const double total = LogAdd(*last, width > 1 ? last[-1] : kLogZero);
    for (int64_t t = steps - 1; t >= 0 && total != kLogZero; --t) {
      for (int64_t s = 0; s < width; ++s) {
        const double finish = s >= width - 2 ? 0 : kLogZero;
        const double rest = t == steps - 1 ? finish : states.SumOfNeighbours(later, s, 1);
        const double share = forward[t * width + s] + rest - total;
        // A share this small changes no gradient, and is slow to compute.
        if (!(share < -80))
          gradient[logits.Offset(t, n) + states.ClassOf(s)] -= static_cast<T>(std::exp(share));
        backward[s] = rest + log_probability(t, s);
      }
      std::swap(backward, later);
    }
    return static_cast<T>(-total);
  }

  bool is_blank_first_;
  bool collapses_;
  bool merges_;
  bool skips_short_;
};

}  // namespace

void RegisterSequencesCtcLoss(od::Plugin& plugin) {
  plugin.Kernel<Loss>("CTCLoss");
  plugin.Kernel<Loss>("CTCLossV2");
}

}  // namespace portable
