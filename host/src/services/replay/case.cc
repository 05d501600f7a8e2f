#include "services/replay/case.h"

#include "base/errors.h"
#include "formats/graph_def.h"
#include "ir/export.h"
#include "ir/graph_state.h"

namespace opdock::internal {
namespace {

class CaseBuilder {
 public:
  CaseBuilder(GraphState& graph, std::span<const CaseInput> inputs)
      : graph_(graph), inputs_(inputs), edges_(inputs.size()) {}

  void Add(const Fusion::Part& part) {
    const Node& node = *part.node;
    NodeSpec spec{.op = node.op_name,
                  .name = graph_.nodes.UnusedName(node.op_name),
                  .producer = node.producer};
    for (const AttrSpec& attr : node.op->signature.attrs)
      spec.attrs.insert(*node.attrs.find(attr.name));
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      const Port source = part.inputs[i].source;
      const Tensor& constant = node.inputs[i].info().constant;
      if (source.item >= 0) {
        spec.inputs.push_back({parts_[source.item], source.index});
      } else if (source.item != Fusion::kOutside ||
                 (constant && constant.size() <= Tensor::kMaxRank)) {
        // A kernel may need to see a shape or an axis as a constant.
        Require(static_cast<bool>(constant), "an input is unknown");
        spec.inputs.push_back(
            Make("Const", {}, {{"dtype", constant.dtype()}, {"value", constant}}));
      } else {
        spec.inputs.push_back(InputEdge(source.index, node.takes_ref[i]));
      }
    }
    spec.controls = assignments_;
    spec.options.infers = false;
    parts_.push_back(&graph_.nodes.Add(std::move(spec)));
  }

  void Finish(Divergence& divergence) {
    divergence.graph_def = WriteGraphDef(ExportGraph(graph_.nodes), GraphFormat::kBinary);
    divergence.inputs = std::move(fed_);
  }

 private:
  Edge Make(const char* op, std::vector<Edge> inputs, Attrs attrs, std::string name = "") {
    return {&graph_.nodes.Add({op, std::move(name), std::move(inputs), std::move(attrs)}), 0};
  }

  Edge InputEdge(int index, bool is_ref) {
    if (edges_[index]) return edges_[index];
    const Tensor& value = inputs_[index].value;
    Require(value.dtype() != DType::kResource && value.dtype() != DType::kVariant,
            "a record cannot be fed");
    const Attrs type = {{"dtype", value.dtype()}, {"shape", value.shape()}};
    const Edge fed = Make("Placeholder", {}, type, fmt::format("input_{}", fed_.size()));
    fed_.push_back(value);
    if (!inputs_[index].is_variable) return edges_[index] = fed;
    if (is_ref) return edges_[index] = Make("Assign", {Make("VariableV2", {}, type), fed}, {});
    const Edge handle = Make("VarHandleOp", {}, type);
    assignments_.push_back(Make("AssignVariableOp", {handle, fed}, {}).node);
    return edges_[index] = handle;
  }

  GraphState& graph_;
  std::span<const CaseInput> inputs_;
  std::vector<Edge> edges_;
  std::vector<Tensor> fed_;
  std::vector<const Node*> parts_;
  std::vector<const Node*> assignments_;
};

}  // namespace

void WriteCase(const Library& library, const Step& step, std::span<const CaseInput> inputs,
               Divergence& divergence) {
  Fusion alone{{{step.node, step.name}}};
  for (int i = 0; i < std::ssize(inputs); ++i)
    alone.parts[0].inputs.push_back({{Fusion::kOutside, i}});
  try {
    GraphState graph(library.shared_registry());
    const MutexLock lock(graph.library.mutex);
    CaseBuilder builder(graph, inputs);
    const Fusion& nodes = step.fusion != nullptr ? *step.fusion : alone;
    for (const Fusion::Part& part : nodes.parts) builder.Add(part);
    builder.Finish(divergence);
  } catch (const Error& error) {
    Log(LogLevel::kDetail,
        fmt::format("no case can repeat node '{}': {}", step.name, error.what()));
  }
}

}  // namespace opdock::internal
