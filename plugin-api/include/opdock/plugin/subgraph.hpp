// What a claimer works with: it reads a plan's nodes, and takes some to run as one kernel.
#pragma once

#include <opdock/plugin/kernel.hpp>

namespace od {

class Subgraph {
 public:
  explicit Subgraph(od_subgraph* raw) : raw_(raw) {}

  int size() const { return raw_->node_count; }
  Node node(int index) const { return Node(raw_->nodes[index]->node); }
  bool claimable(int index) const { return raw_->nodes[index]->claimable != 0; }
  // Where an input comes from. Its `node` is negative for a feed.
  od_edge source(int index, int input) const { return raw_->nodes[index]->inputs[input]; }
  int use_count(od_edge output) const { return raw_->nodes[output.node]->use_counts[output.index]; }

  struct Selection {
    std::vector<int32_t> nodes;
    std::vector<od_edge> inputs;  // {claimed node, index of its input}
    std::vector<od_edge> outputs;
  };

  // Runs the selection as a `Class`, built from its last node and `data`. Returns false if those
  // nodes cannot run as one.
  template <class Class, class Data>
  bool Claim(const char* label, const Selection& selection, Data data) const {
    od_kernel kernel = detail::ClassKernel<Class, Data>();
    kernel.op = label;
    kernel.data = new Data(std::move(data));
    const od_claim claim{
        .struct_size = sizeof(od_claim),
        .nodes = selection.nodes.data(),
        .node_count = static_cast<int32_t>(selection.nodes.size()),
        .inputs = selection.inputs.data(),
        .input_count = static_cast<int32_t>(selection.inputs.size()),
        .outputs = selection.outputs.data(),
        .output_count = static_cast<int32_t>(selection.outputs.size()),
        .kernel = &kernel,
        .release = [](void* owned) { delete static_cast<Data*>(owned); },
    };
    od_status* status = Host().claim(raw_, &claim);
    if (status == nullptr) return true;
    if (Host().status_code(status) != OD_FAILED_PRECONDITION) Check(status);
    Host().free_status(status);
    return false;
  }

 private:
  od_subgraph* raw_;
};

// The argument of Plugin::Claimer for `void Inspect(od::Subgraph&)`.
template <auto kInspect>
od_status* Inspector(void* /*data*/, od_subgraph* raw) noexcept {
  return Guard([&] {
    Subgraph graph(raw);
    kInspect(graph);
  });
}

}  // namespace od
