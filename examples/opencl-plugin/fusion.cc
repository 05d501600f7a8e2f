// A graph compiler in small: it claims chains of element-wise ops, and runs each as one kernel.
#include <opdock/plugin/subgraph.hpp>

#include "elementwise.h"

namespace opencl {
namespace {

// OpenCL 1.2 promises only 1,024 bytes of kernel arguments, and an input takes 152.
constexpr size_t kMaxInputs = 6;
constexpr size_t kMaxNodes = 32;

bool CanFuse(const od::Subgraph& graph, int node) {
  return node >= 0 && graph.claimable(node) && FindElementwiseOp(graph.node(node).op()) &&
         graph.node(node).Type("T") == OD_FLOAT32;
}

// Grows a formula backwards from its last node, through results that nothing else reads.
struct Chain {
  Formula Take(int node) {
    const int operands = graph.node(node).input_count();
    leaves += operands - 1;
    ++size;
    Formula formula{.op = FindElementwiseOp(graph.node(node).op())};
    for (int i = 0; i < operands; ++i) {
      const od_edge source = graph.source(node, i);
      if (leaves < kMaxInputs && size < kMaxNodes && CanFuse(graph, source.node) &&
          graph.use_count(source) == 1) {
        formula.operands.push_back(Take(source.node));
      } else {
        formula.operands.push_back({.input = static_cast<int>(inputs.size())});
        inputs.push_back({node, i});
      }
    }
    nodes.push_back(node);
    return formula;
  }

  const od::Subgraph& graph;
  size_t leaves = 1;
  size_t size = 0;
  std::vector<int32_t> nodes;  // producers first
  std::vector<od_edge> inputs;
};

// Without a `create`, the instance is the kernel's `data`.
od_status* RunFormula(void* formula, od_call* call) {
  return od::Guard([&] { Evaluate(od::Call(call), *static_cast<const Formula*>(formula)); });
}

// False if the nodes cannot run as one, as when a control edge leaves the chain and comes back.
bool Claim(od_subgraph* graph, const Chain& chain, Formula formula) {
  const od_kernel kernel{.struct_size = sizeof(od_kernel),
                         .op = "FusedElementwise",
                         .device = kDeviceName,
                         .data = new Formula(std::move(formula)),
                         .compute = RunFormula};
  const od_edge output{chain.nodes.back(), 0};
  const od_claim claim{.struct_size = sizeof(od_claim),
                       .nodes = chain.nodes.data(),
                       .node_count = static_cast<int32_t>(chain.nodes.size()),
                       .inputs = chain.inputs.data(),
                       .input_count = static_cast<int32_t>(chain.inputs.size()),
                       .outputs = &output,
                       .output_count = 1,
                       .kernel = &kernel,
                       .release = [](void* data) { delete static_cast<Formula*>(data); }};
  od_status* status = od::Host().claim(graph, &claim);
  if (status == nullptr) return true;
  if (od::Host().status_code(status) != OD_FAILED_PRECONDITION) od::Check(status);
  od::Host().free_status(status);
  return false;
}

od_status* Inspect(void* /*data*/, od_subgraph* raw) {
  return od::Guard([&] {
    const od::Subgraph graph(raw);
    std::vector<bool> taken(graph.size());
    for (int last = graph.size() - 1; last >= 0; --last) {
      if (taken[last] || !CanFuse(graph, last)) continue;
      Chain chain{graph};
      Formula formula = chain.Take(last);
      if (chain.nodes.size() == 1 || !Claim(raw, chain, std::move(formula))) continue;
      for (const int node : chain.nodes) taken[node] = true;
    }
  });
}

}  // namespace

void RegisterFusion(od::Plugin& plugin) { plugin.Claimer(Inspect); }

}  // namespace opencl
