// Runs chains of nodes as one kernel, which saves a pass over memory for each node absorbed:
//
//   MatMul or a convolution, BiasAdd, [Relu]
//   [AvgPoolGrad], ReluGrad, BiasAddGrad

#include <opdock/plugin/subgraph.hpp>

#include "convolution.h"
#include "matmul.h"
#include "relu_backprop.h"

namespace tuned {
namespace {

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

// The node that feeds input 0 of `consumer` and nothing else, or -1.
int SoleProducer(const od::Subgraph& graph, int consumer) {
  const od_edge source = graph.source(consumer, 0);
  const bool fits =
      source.node >= 0 && graph.claimable(source.node) && graph.use_count(source) == 1;
  return fits ? source.node : -1;
}

// These claim the chain that ends at `last`, if there is one.
void FuseForward(const od::Subgraph& graph, int last, const Context& context) {
  const Fusion fusion{.bias = true, .relu = graph.node(last).op() == "Relu"};
  const int bias = fusion.relu ? SoleProducer(graph, last) : last;
  if (bias < 0 || graph.node(bias).op() != "BiasAdd" || !IsChannelsLast(graph.node(bias))) {
    return;
  }
  const int head = SoleProducer(graph, bias);
  if (head < 0) return;
  const od::Node node = graph.node(head);
  if (node.output(0).dtype() != OD_FLOAT32 || !IsChannelsLast(node)) return;

  od::Subgraph::Selection selection{{head, bias}, {{head, 0}, {head, 1}, {bias, 1}}, {{last, 0}}};
  if (fusion.relu) selection.nodes.push_back(last);
  const std::string label = od::Text(node.op(), "+BiasAdd", fusion.relu ? "+Relu" : "");
  if (node.op() == "MatMul") {
    graph.Claim<Fused<MatMul>>(label.c_str(), selection, MatMul(node, context, fusion));
  } else if (node.op() == "Conv2D" || node.op() == "DepthwiseConv2dNative") {
    graph.Claim<Fused<Convolution>>(label.c_str(), selection, Convolution(node, context, fusion));
  }
}

void FuseBackward(const od::Subgraph& graph, int last, const Context& context) {
  const od::Node node = graph.node(last);
  if (node.op() != "BiasAddGrad" || node.Type("T") != OD_FLOAT32 || !IsChannelsLast(node)) return;
  const int relu = graph.source(last, 0).node;
  if (relu < 0 || !graph.claimable(relu) || graph.node(relu).op() != "ReluGrad") return;
  const int pool = SoleProducer(graph, relu);
  if (pool >= 0 && graph.node(pool).op() == "AvgPoolGrad" && IsChannelsLast(graph.node(pool))) {
    graph.Claim<Fused<ReluBackprop>>(
        "AvgPoolGrad+ReluGrad+BiasAddGrad",
        {{pool, relu, last}, {{pool, 0}, {pool, 1}, {relu, 1}}, {{relu, 0}, {last, 0}}},
        ReluBackprop(context, common::Window(graph.node(pool))));
  } else {
    graph.Claim<Fused<ReluBackprop>>("ReluGrad+BiasAddGrad",
                                     {{relu, last}, {{relu, 0}, {relu, 1}}, {{relu, 0}, {last, 0}}},
                                     ReluBackprop(context, std::nullopt));
  }
}

od_status* Inspect(void* context, od_subgraph* raw) noexcept {
  return od::Guard([&] {
    const od::Subgraph graph(raw);
    // Backwards, so that a Relu has its turn before its BiasAdd.
    for (int node = graph.size() - 1; node >= 0; --node) {
      if (!graph.claimable(node)) continue;
      FuseForward(graph, node, *static_cast<const Context*>(context));
      FuseBackward(graph, node, *static_cast<const Context*>(context));
    }
  });
}

}  // namespace

void RegisterFusions(od::Plugin& plugin, const Context& context) {
  plugin.Claimer(Inspect, const_cast<Context*>(&context));
}

}  // namespace tuned
