// What a claimer works with: it reads a plan's nodes, and takes some to run as one kernel.
#pragma once

#include <opdock/plugin/kernel.hpp>

inline bool operator==(od_edge a, od_edge b) { return a.node == b.node && a.index == b.index; }

namespace od {

class Subgraph {
 public:
  explicit Subgraph(od_subgraph* raw) : raw_(raw) {}

  int size() const { return raw_->node_count; }
  Node node(int index) const { return Node(entry(index).node); }
  bool claimable(int index) const { return entry(index).claimable != 0; }
  // Where an input comes from. Its `node` is negative for a feed.
  od_edge source(int index, int input) const { return entry(index).inputs[input]; }
  int use_count(od_edge output) const { return entry(output.node).use_counts[output.index]; }

  // See od_subgraph_node for these three. A host of ABI 1.0 knows only constants, and no controls.
  bool is_frozen(int index, int input) const {
    if (!IsRecent(index)) return node(index).input(input).constant().has_value();
    return entry(index).frozen_inputs[input] != 0;
  }
  std::span<const int32_t> controls(int index) const {
    if (!IsRecent(index)) return {};
    return {entry(index).controls, static_cast<size_t>(entry(index).control_count)};
  }
  int phase(int index) const { return IsRecent(index) ? entry(index).phase : 0; }

  struct Selection {
    std::vector<int32_t> nodes;
    std::vector<od_edge> inputs;  // {claimed node, index of its input}
    std::vector<od_edge> outputs;
  };

  // Runs the selection as a `Class`, built from its last node and `data`. Returns false if those
  // nodes cannot run as one. `flags` are OD_CLAIM_*.
  template <class Class, class Data>
  bool Claim(const char* label, const Selection& selection, Data data, uint32_t flags = 0) const {
    od_kernel kernel = detail::ClassKernel<Class, Data>();
    kernel.op = label;
    kernel.data = new Data(std::move(data));
    od_claim claim{};
    claim.kernel = &kernel;
    claim.release = [](void* owned) { delete static_cast<Data*>(owned); };
    claim.flags = flags;
    return Claim(selection, claim);
  }

  // The same for a claim that has all but its nodes, inputs and outputs.
  bool Claim(const Selection& selection, od_claim claim) const {
    claim.struct_size = sizeof claim;
    claim.nodes = selection.nodes.data();
    claim.node_count = static_cast<int32_t>(selection.nodes.size());
    claim.inputs = selection.inputs.data();
    claim.input_count = static_cast<int32_t>(selection.inputs.size());
    claim.outputs = selection.outputs.data();
    claim.output_count = static_cast<int32_t>(selection.outputs.size());
    od_status* status = Host().claim(raw_, &claim);
    if (status == nullptr) return true;
    if (Host().status_code(status) != OD_FAILED_PRECONDITION) Check(status);
    Host().free_status(status);
    return false;
  }

 private:
  const od_subgraph_node& entry(int index) const { return *raw_->nodes[index]; }
  bool IsRecent(int index) const { return OD_HAS(&entry(index), od_subgraph_node, phase); }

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
