// Stochastic dual coordinate ascent (Shalev-Shwartz and Zhang, 2013) for linear models.
//
// Each example has a dual variable, and the weights are a sum of the examples' features, scaled by
// those. A call visits each example once, sets its dual variable to the best value given all
// others, and adds the effect of that to the changes of the weights.
#include <cmath>
#include <random>
#include <unordered_map>

#include "drivers/rows.h"
#include "drivers/scratch_memory.h"

namespace portable {
namespace {

constexpr double kInfeasible = std::numeric_limits<double>::infinity();
constexpr int kNewtonSteps = 10;

// `curvature` is by how much the prediction moves with the dual variable.
struct Example {
  double label;
  double dual;
  double prediction;
  double curvature;
};

struct Loss {
  std::string_view name;
  bool is_binary;  // its labels 0 and 1 become -1 and 1
  double (*primal)(double label, double prediction);
  double (*dual)(double label, double dual);
  double (*best_dual)(const Example&);
};

double XLogX(double x) { return x > 0 ? x * std::log(x) : 0; }

// The hinge's corner is rounded over a width of kSmoothing, which is 0 or 1.
template <int kSmoothing>
constexpr Loss Hinge(std::string_view name) {
  return {name, true,
          [](double label, double prediction) {
            const double gap = std::max(1 - label * prediction, 0.0);
            return gap >= kSmoothing ? gap - kSmoothing * 0.5 : gap * gap / 2;
          },
          [](double label, double dual) {
            const double share = label * dual;
            return share < 0 || share > 1 ? kInfeasible : kSmoothing * dual * dual / 2 - share;
          },
          [](const Example& e) {
            const double step =
                (e.label - e.prediction - kSmoothing * e.dual) / (e.curvature + kSmoothing);
            return e.label * std::clamp(e.label * (e.dual + step), 0.0, 1.0);
          }};
}

// Newton's method runs on x, where the dual variable is label * (1 + tanh(x)) / 2.
double BestLogisticDual(const Example& e) {
  double x = 0;
  for (int step = 0; step < kNewtonSteps; ++step) {
    const double tanh = std::tanh(x);
    const double dual = e.label * (1 + tanh) / 2;
    x -= (2 * e.label * x + e.prediction + e.curvature * (dual - e.dual)) /
         (e.label * (2 + e.curvature * (1 - tanh * tanh) / 2));
  }
  return e.label * (1 + std::tanh(x)) / 2;
}

// The same, where the dual variable is label - exp(x).
double BestPoissonDual(const Example& e) {
  const double rate = e.label - e.dual;
  double x = rate > 0 ? std::log(rate) : 0;
  for (int step = 0; step < kNewtonSteps; ++step)
    x -= (x - e.prediction - e.curvature * (rate - std::exp(x))) / (1 + e.curvature * std::exp(x));
  return e.label - std::exp(x);
}

constexpr std::array kLosses = {
    Hinge<0>("hinge_loss"), Hinge<1>("smooth_hinge_loss"),
    Loss{"squared_loss", false,
         [](double label, double prediction) { return std::pow(prediction - label, 2) / 2; },
         [](double label, double dual) { return dual * (dual / 2 - label); },
         [](const Example& e) {
           return e.dual + (e.label - e.dual - e.prediction) / (1 + e.curvature);
         }},
    Loss{"logistic_loss", true,
         [](double label, double prediction) {
           const double margin = label * prediction;
           return std::log1p(std::exp(-std::abs(margin))) - std::min(margin, 0.0);
         },
         [](double label, double dual) { return XLogX(label * dual) + XLogX(1 - label * dual); },
         BestLogisticDual},
    Loss{"poisson_loss", false,
         [](double label, double prediction) { return std::exp(prediction) - prediction * label; },
         [](double label, double dual) {
           return label < dual ? kInfeasible : XLogX(label - dual) - (label - dual);
         },
         BestPoissonDual}};

// The features of one input, with their weights and the changes to those.
struct Group {
  // Calls `visit(value, place of the weight)` for each feature of an example.
  template <class Visit>
  void ForEach(int64_t example, const Visit& visit) const {
    const int64_t first = splits != nullptr ? splits[example] : example * width;
    const int64_t end = splits != nullptr ? splits[example + 1] : first + width;
    for (int64_t i = first; i < end; ++i)
      visit(values != nullptr ? values[i] : 1.F, splits != nullptr ? places[i] : i - first);
  }

  const float* weights;
  float* changes;
  int64_t width;
  const float* values = nullptr;    // all are 1 without these
  const int64_t* splits = nullptr;  // this and the next are for a sparse group
  const int64_t* places = nullptr;
};

class Sdca {
 public:
  explicit Sdca(const od::Node& node)
      : loss_(*std::ranges::find(kLosses, node.Str("loss_type"), &Loss::name)),
        sparse_(static_cast<int>(node.Int("num_sparse_features"))),
        valued_(static_cast<int>(node.Int("num_sparse_features_with_values"))),
        dense_(static_cast<int>(node.Int("num_dense_features"))),
        labels_input_(2 * sparse_ + valued_ + dense_ + 1),
        l2_(node.Float("l2")),
        threshold_(node.Float("l1") / l2_),
        partitions_(static_cast<double>(node.Int("num_loss_partitions"))) {
    od::Require(sparse_ + dense_ > 0, "there must be at least one feature");
    od::Require(valued_ <= sparse_, "more sparse features have values than there are");
  }

  void operator()(od::Call& call) const {
    const od::In<float> importances = call.input(labels_input_ - 1);
    const od::In<float> labels = call.input(labels_input_);
    const od::In<float> old_states = call.input(call.input_count() - 1);
    const int64_t count = labels.size();
    labels.RequireRank(1, "example_labels");
    RequireDims(importances, labels.dims(), "example_weights");
    RequireDims(old_states, Sizes(count, 4), "example_state_data");
    const std::span<Group> groups = call.Scratch<Group>(sparse_ + dense_);
    for (int i = 0; i < sparse_ + dense_; ++i) groups[i] = ReadGroup(call, i, count);

    const od::Out<float> states = call.Output(0, old_states.dims());
    const std::span<int64_t> order = Iota(call, count);
    std::shuffle(order.begin(), order.end(), std::minstd_rand(count));
    for (const int64_t i : order) {
      const double importance = importances[i];
      Example example{.label = LabelOf(labels[i]), .dual = old_states[4 * i]};
      double old_prediction = 0;
      for (const Group& group : groups) {
        group.ForEach(i, [&](double value, int64_t at) {
          old_prediction += value * Shrink(group.weights[at]);
          example.prediction += value * Shrink(group.weights[at] + group.changes[at] * partitions_);
          example.curvature += value * value;
        });
      }
      example.curvature *= partitions_ * importance / l2_;
      const double dual = loss_.best_dual(example);
      const double step = (dual - example.dual) * importance / l2_;
      for (const Group& group : groups) {
        group.ForEach(i, [&](double value, int64_t at) {
          group.changes[at] += static_cast<float>(value * step);
        });
      }
      states[4 * i] = static_cast<float>(dual);
      states[4 * i + 1] =
          static_cast<float>(loss_.primal(example.label, old_prediction) * importance);
      states[4 * i + 2] = static_cast<float>(loss_.dual(example.label, example.dual) * importance);
      states[4 * i + 3] = importances[i];
    }
  }

 private:
  double Shrink(double weight) const {
    return std::copysign(std::max(std::abs(weight) - threshold_, 0.0), weight);
  }

  double LabelOf(double label) const {
    od::Require(!loss_.is_binary || label == 0 || label == 1, loss_.name,
                " needs labels of 0 or 1, but one is ", label);
    od::Require(loss_.best_dual != BestPoissonDual || !(label < 0), "label ", label,
                " is negative");
    return loss_.is_binary ? 2 * label - 1 : label;
  }

  // The sparse groups come first.
  Group ReadGroup(od::Call& call, int index, int64_t examples) const {
    const od::In<float> weights = call.input(labels_input_ + 1 + sparse_ + index);
    weights.RequireRank(1, "each list of weights");
    Group group{weights.data(), MutableElements<float>(ZeroOutput(call, 1 + index, weights.dims())),
                weights.size()};
    if (index >= sparse_) {
      const od::In<float> features = call.input(sparse_ + valued_ + index);
      RequireDims(features, Sizes(examples, weights.size()), "a dense feature");
      group.values = features.data();
      return group;
    }
    const od::Dims rows = IndicesBelow(call, call.input(index), examples, "sparse_example_indices");
    od::Require(std::ranges::is_sorted(rows), "sparse_example_indices must be sorted");
    const std::span<int64_t> splits = call.Scratch<int64_t>(examples + 1);
    for (int64_t i = 0; i <= examples; ++i)
      splits[i] = std::ranges::lower_bound(rows, i) - rows.begin();
    group.splits = splits.data();
    RequireDims(call.input(sparse_ + index), Sizes(rows.size()), "sparse_feature_indices");
    RequireDims(call.input(labels_input_ + 1 + index), weights.dims(), "sparse_indices");
    group.places = Places(call, call.input(sparse_ + index), call.input(labels_input_ + 1 + index));
    if (index < valued_) {
      RequireDims(call.input(2 * sparse_ + index), Sizes(rows.size()), "sparse_feature_values");
      group.values = Elements<float>(call.input(2 * sparse_ + index));
    }
    return group;
  }

  // Where each of `features` is among `known`.
  static const int64_t* Places(od::Call& call, od::In<int64_t> features, od::In<int64_t> known) {
    ScratchMemory memory(call);
    std::pmr::monotonic_buffer_resource nodes(&memory);
    std::pmr::unordered_map<int64_t, int64_t> place_of(known.size(), &nodes);
    for (int64_t i = 0; i < known.size(); ++i) place_of[known[i]] = i;
    int64_t* places = call.Scratch<int64_t>(features.size()).data();
    std::ranges::transform(features, places, [&](int64_t feature) {
      const auto found = place_of.find(feature);
      od::Require(found != place_of.end(), "feature ", feature, " is not in sparse_indices");
      return found->second;
    });
    return places;
  }

  const Loss& loss_;
  int sparse_;
  int valued_;
  int dense_;
  int labels_input_;
  double l2_;
  double threshold_;
  double partitions_;
};

}  // namespace

void RegisterSdca(od::Plugin& plugin) {
  plugin.Kernel<Sdca>("SdcaOptimizer");
  plugin.Kernel<Sdca>("SdcaOptimizerV2");
}

}  // namespace portable
