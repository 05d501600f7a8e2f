// Runs sets of nodes as one kernel, which saves a pass over memory for each node absorbed:
//
//   MatMul, or [Pad and] a convolution, with its epilogue
//   [AvgPoolGrad], ReluGrad, BiasAddGrad
//   any connected element-wise nodes, as a Formula

#include <opdock/plugin/subgraph.hpp>

#include <map>
#include <numeric>

#include "fusion/relu_backprop.h"
#include "ops/convolution.h"
#include "ops/matmul/matmul.h"

namespace tuned {
namespace {

constexpr int kNone = -1;

template <class Kernel>
class Fused {
 public:
  // A claim's kernel is shown only its last node, so each instance copies one made beforehand.
  Fused(const od::Node& /*last*/, const Kernel& prototype) : kernel_(prototype) {}
  void operator()(od::Call& call) { kernel_(call); }

 private:
  Kernel kernel_;
};

bool IsChannelsLast(const od::Node& node) {
  return !node.Has("data_format") || node.Str("data_format") == "NHWC";
}

// A formula under construction, with the claim that goes with it.
struct Candidate {
  void Add(const od::Subgraph& graph, int index) {
    const od::Node node = graph.node(index);
    if (Formula::IsSelect(node)) Add(graph, graph.source(index, 0).node);
    std::vector<int> operands;
    for (int i = 0; i < node.input_count(); ++i) {
      const od_edge source = graph.source(index, i);
      const auto known = values.find({source.node, source.index});
      if (known != values.end()) {
        operands.push_back(known->second);
        ++inner_uses[source.node];
        continue;
      }
      operands.push_back(values[{source.node, source.index}] =
                             formula.AddInput(static_cast<int>(selection.inputs.size())));
      selection.inputs.push_back({index, i});
    }
    values[{index, 0}] = formula.Add(node, operands);
    selection.nodes.push_back(index);
  }

  // Its outputs are the results that are read outside, or not at all.
  void Finish(const od::Subgraph& graph) {
    for (const int node : selection.nodes) {
      if (inner_uses[node] > 0 && inner_uses[node] == graph.use_count({node, 0})) continue;
      selection.outputs.push_back({node, 0});
      formula.outputs.push_back(values[{node, 0}]);
    }
  }

  Formula formula;
  od::Subgraph::Selection selection;
  std::map<std::pair<int, int>, int> values;  // by source
  std::map<int, int> inner_uses;
};

class Fuser {
 public:
  Fuser(od::Subgraph graph, const Context& context)
      : graph_(graph),
        context_(context),
        is_free_(graph.size()),
        is_weights_(graph.size()),
        last_reader_(graph.size(), kNone) {
    for (int index = 0; index < graph.size(); ++index) {
      const od::Node node = graph.node(index);
      is_free_[index] = graph.claimable(index);
      bool only_weights = node.input_count() > 0;
      for (int i = 0; i < node.input_count(); ++i) {
        const int source = graph.source(index, i).node;
        only_weights &= source >= 0 && is_weights_[source];
        if (source >= 0) last_reader_[source] = index;
      }
      is_weights_[index] = only_weights || node.op() == "Const" || node.op() == "ReadVariableOp" ||
                           node.op().starts_with("Variable");
    }
  }

  void Run() {
    for (int node = 0; node < graph_.size(); ++node) {
      if (is_free_[node]) FuseEpilogue(node);
      if (is_free_[node]) FuseBackward(node);
    }
    for (const std::vector<int>& cluster : FindClusters()) FuseFormulas(cluster);
  }

 private:
  template <class Kernel>
  bool Claim(const od::Subgraph::Selection& selection, Kernel kernel) {
    constexpr size_t kMostNamed = 6;
    std::string label;
    for (const int node :
         std::span(selection.nodes).first(std::min(kMostNamed, selection.nodes.size()))) {
      label += od::Text(label.empty() ? "" : "+", graph_.node(node).op());
    }
    if (selection.nodes.size() > kMostNamed)
      label += od::Text("+", selection.nodes.size() - kMostNamed, " more");
    if (!graph_.Claim<Fused<Kernel>>(label.c_str(), selection, std::move(kernel))) return false;
    for (const int node : selection.nodes) is_free_[node] = false;
    return true;
  }

  bool HasFormula(int index) const {
    const od::Node node = graph_.node(index);
    for (int output = 1; output < node.output_count(); ++output) {
      if (graph_.use_count({index, output}) > 0) return false;
    }
    return is_free_[index] && (Formula::Covers(node) || OwnsComparison(index));
  }

  // Whether this is a Select that alone reads a comparison. The first form of the op broadcasts in
  // its own way, so it must compare one of its branches with a scalar, as a PReLU does.
  bool OwnsComparison(int select) const {
    if (!Formula::IsSelect(graph_.node(select))) return false;
    const od_edge mask = graph_.source(select, 0);
    if (mask.node < 0 || !is_free_[mask.node] || graph_.use_count(mask) != 1 ||
        !Formula::IsComparison(graph_.node(mask.node)))
      return false;
    const auto is_compared = [&](int branch) {
      const od_edge a = graph_.source(select, branch);
      const od_edge b = graph_.source(mask.node, 0);
      return a.node == b.node && a.index == b.index;
    };
    const std::optional<od::Tensor> threshold = graph_.node(mask.node).input(1).constant();
    return graph_.node(select).op() == "SelectV2" ||
           (threshold && threshold->rank() == 0 && (is_compared(1) || is_compared(2)));
  }

  // A guess from static shapes. The kernel is right either way.
  bool LooksPerChannel(int node, int input) const {
    const od::Shape shape = graph_.node(node).input(input).shape();
    const int source = graph_.source(node, input).node;
    if (shape.rank() == 0 || shape.rank() == 1) return true;
    return source >= 0 && is_weights_[source] &&
           std::ranges::count(shape.dims(), 1) + 1 >= shape.rank();
  }

  // The node that alone reads `last`, if it only scales, shifts or clamps each channel. A division
  // is left to a formula, since the product with a reciprocal is another number.
  int NextInEpilogue(int last) const {
    const int next = last_reader_[last];
    if (next == kNone || graph_.use_count({last, 0}) != 1 || !HasFormula(next) ||
        graph_.node(last).op().starts_with("Relu"))
      return kNone;
    const std::string_view op = graph_.node(next).op();
    const bool is_first = graph_.source(next, 0).node == last;
    if (op == "Add" || op == "AddV2" || op == "Mul")
      return LooksPerChannel(next, is_first ? 1 : 0) ? next : kNone;
    if (op == "Sub") return is_first && LooksPerChannel(next, 1) ? next : kNone;
    const bool is_per_channel = op == "Relu" || op == "Relu6" || op.starts_with("BiasAdd") ||
                                op.starts_with("FusedBatchNorm");
    return is_first && is_per_channel ? next : kNone;
  }

  // If a Pad that only `convolution` reads puts a few rows and columns of zeros around its images.
  std::optional<Convolution::Margins> MarginsOf(int convolution) const {
    constexpr int64_t kWidest = 64;
    const od_edge pad = graph_.source(convolution, 0);
    if (pad.node < 0 || !is_free_[pad.node] || graph_.node(pad.node).op() != "Pad" ||
        graph_.use_count(pad) != 1)
      return std::nullopt;
    const std::optional<od::Tensor> paddings = graph_.node(pad.node).input(1).constant();
    if (!paddings || !od::SameDims(paddings->dims(), od::DimVector{4, 2})) return std::nullopt;
    const od::DimVector sizes = paddings->Indices();
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] < 0 || sizes[i] > (i >= 2 && i < 6 ? kWidest : 0)) return std::nullopt;
    }
    return Convolution::Margins{sizes[2], sizes[3], sizes[4], sizes[5]};
  }

  void FuseEpilogue(int head) {
    const od::Node node = graph_.node(head);
    const bool is_product = node.op() == "MatMul" || node.op() == "BatchMatMulV2";
    if (!is_product && node.op() != "Conv2D" && node.op() != "DepthwiseConv2dNative") return;
    if (node.output(0).dtype() != OD_FLOAT32 || !IsChannelsLast(node)) return;
    Candidate candidate{.selection = {{head}, {{head, 0}, {head, 1}}}};
    const auto margins = is_product ? std::nullopt : MarginsOf(head);
    if (const int pad = graph_.source(head, 0).node; margins)
      candidate.selection = {{pad, head}, {{pad, 0}, {head, 1}}};
    candidate.values[{head, 0}] = candidate.formula.AddInput(Evaluator::kExtraInput);
    for (int next = NextInEpilogue(head); next != kNone && HasRoom(candidate);
         next = NextInEpilogue(next))
      candidate.Add(graph_, next);
    if (candidate.selection.nodes.size() == 1) return;
    const int last = candidate.selection.nodes.back();
    candidate.selection.outputs = {{last, 0}};
    candidate.formula.outputs = {candidate.values[{last, 0}]};
    FusedEpilogue epilogue;
    if (last != head) epilogue = FusedEpilogue(std::move(candidate.formula), context_);
    if (is_product) {
      Claim(candidate.selection, MatMul(node, context_, std::move(epilogue)));
    } else {
      const Convolution::Margins zeros = margins.value_or(Convolution::Margins());
      Claim(candidate.selection, Convolution(node, context_, std::move(epilogue), zeros));
    }
  }

  void FuseBackward(int last) {
    const od::Node node = graph_.node(last);
    if (node.op() != "BiasAddGrad" || node.Type("T") != OD_FLOAT32 || !IsChannelsLast(node)) return;
    const int relu = graph_.source(last, 0).node;
    if (relu < 0 || !is_free_[relu] || graph_.node(relu).op() != "ReluGrad") return;
    const int pool = graph_.source(relu, 0).node;
    if (pool >= 0 && is_free_[pool] && graph_.node(pool).op() == "AvgPoolGrad" &&
        graph_.use_count({pool, 0}) == 1 && IsChannelsLast(graph_.node(pool))) {
      Claim({{pool, relu, last}, {{pool, 0}, {pool, 1}, {relu, 1}}, {{relu, 0}, {last, 0}}},
            ReluBackprop(context_, common::Window(graph_.node(pool))));
    } else {
      Claim({{relu, last}, {{relu, 0}, {relu, 1}}, {{relu, 0}, {last, 0}}},
            ReluBackprop(context_, std::nullopt));
    }
  }

  // Connected element-wise nodes that have equally many other nodes on their longest way back, so
  // that no path leaves a cluster and returns. What derives from weights alone stays apart, for the
  // host to compute once.
  std::vector<std::vector<int>> FindClusters() const {
    std::vector<int> depth(graph_.size());
    std::vector<bool> has_formula(graph_.size());
    std::vector<int> parent(graph_.size());
    std::iota(parent.begin(), parent.end(), 0);
    const auto root = [&](int node) {
      while (parent[node] != node) node = parent[node] = parent[parent[node]];
      return node;
    };
    for (int node = 0; node < graph_.size(); ++node) {
      const int reader = last_reader_[node];
      has_formula[node] =
          HasFormula(node) || (reader != kNone && graph_.source(reader, 0).node == node &&
                               HasFormula(reader) && OwnsComparison(reader));
      const auto joins = [&](int source) {
        return has_formula[node] && has_formula[source] && is_weights_[node] == is_weights_[source];
      };
      const auto for_each_source = [&](const auto& visit) {
        for (int i = 0; i < graph_.node(node).input_count(); ++i) {
          if (const int source = graph_.source(node, i).node; source >= 0) visit(source);
        }
      };
      for_each_source([&](int source) {
        if (is_weights_[source] == is_weights_[node])
          depth[node] = std::max(depth[node], depth[source] + (joins(source) ? 0 : 1));
      });
      for_each_source([&](int source) {
        if (joins(source) && depth[source] == depth[node]) parent[root(source)] = root(node);
      });
    }
    std::vector<std::vector<int>> clusters(graph_.size());
    for (int node = 0; node < graph_.size(); ++node) {
      if (has_formula[node] && !Formula::IsComparison(graph_.node(node)))
        clusters[root(node)].push_back(node);
    }
    return clusters;
  }

  static bool HasRoom(const Candidate& candidate) {
    return std::ssize(candidate.formula.values) + Formula::kMostValuesOfNode <=
           Formula::kMostValues;
  }

  void FuseFormulas(std::span<const int> nodes) {
    while (!nodes.empty()) {
      Candidate candidate;
      size_t count = 0;
      for (; count < nodes.size() && HasRoom(candidate); ++count)
        candidate.Add(graph_, nodes[count]);
      candidate.Finish(graph_);
      // One node with one operation has a kernel of its own.
      const std::string_view op = graph_.node(nodes[0]).op();
      const bool is_worthwhile =
          candidate.selection.nodes.size() > 1 || op == "Pow" || op.starts_with("FusedBatchNorm");
      // The host may know of control edges that keep these nodes apart.
      if (is_worthwhile &&
          !Claim(candidate.selection, Evaluator(std::move(candidate.formula), context_)) &&
          count > 1) {
        FuseFormulas(nodes.first(count / 2));
        count /= 2;
      }
      nodes = nodes.subspan(count);
    }
  }

  od::Subgraph graph_;
  const Context& context_;
  std::vector<bool> is_free_;
  std::vector<bool> is_weights_;  // it derives from constants and variables alone
  std::vector<int> last_reader_;
};

od_status* Inspect(void* context, od_subgraph* raw) noexcept {
  return od::Guard([&] { Fuser(od::Subgraph(raw), *static_cast<const Context*>(context)).Run(); });
}

}  // namespace

void RegisterFusions(od::Plugin& plugin, const Context& context) {
  plugin.Claimer(Inspect, const_cast<Context*>(&context));
}

}  // namespace tuned
