#include "passes/compilation.h"

namespace opdock::internal {

Compilation::Compilation(Library& library, const Fusion& fusion, const Plugin& plugin,
                         std::span<const ValueInfo> inputs)
    : plugin_(plugin), outside_{.outputs = {inputs.begin(), inputs.end()}} {
  assert(fusion.is_complete());
  for (const Fusion::Part& part : fusion.parts) AddPart(library, fusion, part);
  for (const Port& output : fusion.outputs) {
    outputs_.push_back({output.item, output.index});
    ++entries_[output.item].use_counts[output.index];
  }
  graph_ = {sizeof graph_, nodes_.data(), static_cast<int32_t>(nodes_.size())};
  handle_ = {{.struct_size = sizeof(od_compilation),
              .graph = &graph_,
              .inputs = outside_view_.emplace(outside_).get()->outputs,
              .outputs = outputs_.data(),
              .input_count = static_cast<int32_t>(inputs.size()),
              .output_count = static_cast<int32_t>(outputs_.size())},
             this};
}

void Compilation::AddPart(Library& library, const Fusion& fusion, const Fusion::Part& part) {
  Entry& entry = entries_.emplace_back();
  Node& node = entry.node = *part.node;
  node.name = part.name;
  node.attrs.erase("_output_shapes");  // an exporter's word, which no feed is checked against
  for (size_t i = 0; i < part.inputs.size(); ++i) {
    const auto [item, index] = part.inputs[i].source;
    entry.frozen_inputs.push_back(part.inputs[i].is_frozen ? 1 : 0);
    if (item == Fusion::kConstant) {
      node.inputs[i] = {fusion.constants[index], 0};
      entry.inputs.push_back({-1, -1});
    } else if (item == Fusion::kOutside) {
      node.inputs[i] = {&outside_, index};
      entry.inputs.push_back({-1, index});
    } else {
      node.inputs[i] = {&entries_[item].node, index};
      entry.inputs.push_back({item, index});
      ++entries_[item].use_counts[index];
    }
  }
  for (ValueInfo& output : node.outputs) output = {.dtype = output.dtype, .is_ref = output.is_ref};
  InferOutputs(library, node);
  entry.use_counts.resize(node.outputs.size());
  entry.raw = {.struct_size = sizeof(od_subgraph_node),
               .node = entry.view.emplace(node).get(),
               .inputs = entry.inputs.data(),
               .use_counts = entry.use_counts.data(),
               .frozen_inputs = entry.frozen_inputs.data()};
  nodes_.push_back(&entry.raw);
}

bool Compilation::knows_all_shapes() const {
  return std::ranges::all_of(entries_, [](const Entry& entry) {
    return std::ranges::all_of(entry.node.outputs, &Shape::is_known, &ValueInfo::shape);
  });
}

}  // namespace opdock::internal
