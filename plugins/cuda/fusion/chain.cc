#include "fusion/chain.h"

#include <numeric>

#include "common/find_updates.h"
#include "common/static_shapes.h"
#include "drivers/map.h"
#include "fusion/chain_kernel.h"

namespace gpu {
namespace {

bool IsNarrowFloat(od_dtype dtype) { return IsFloat(dtype) && dtype != OD_FLOAT64; }

bool IsInferenceBatchNorm(const Fuser& fuser, int node) {
  const od::Node view = fuser.graph().node(node);
  const bool is_batch_norm = view.op() == "FusedBatchNorm" || view.op() == "FusedBatchNormV2" ||
                             view.op() == "FusedBatchNormV3";
  if (!is_batch_norm || view.Bool("is_training") || !common::IsChannelsLast(view)) return false;
  for (int output = 1; output < view.output_count(); ++output) {
    if (fuser.graph().use_count({node, output}) > 0) return false;
  }
  return view.input(1).dtype() == OD_FLOAT32;
}

class ChainBuilder {
 public:
  ChainBuilder(Fuser& fuser, std::span<const int> nodes)
      : fuser_(fuser),
        graph_(fuser.graph()),
        nodes_(nodes),
        draft_(graph_, {nodes.begin(), nodes.end()}) {}

  bool Claim() {
    for (const int node : nodes_) {
      const od::Node view = graph_.node(node);
      if (common::IsAssignment(view)) {
        Assign(node);
        continue;
      }
      const Term result = common::IsRead(view) ? Read(node) : Compute(node);
      terms_.emplace(std::pair(node, 0), result);
      if (!IsReadOutside(node)) continue;
      formula_.Output(result.value);
      kernel_.outputs.push_back(result.rule);
      draft_.Output({node, 0});
    }
    for (const auto& [handle, variable] : variables_) {
      formula_.Output(variable.value);
      kernel_.variables.push_back(variable.rule);
    }
    const std::optional<Program> program = formula_.Compile();
    if (!program) return false;
    kernel_.program = *program;
    return fuser_.Claim(draft_, std::move(kernel_));
  }

 private:
  using Value = Formula::Value;
  struct Term {
    Value value;
    size_t rule;
  };

  bool IsReadOutside(int node) const {
    const auto is_inside = [&](int reader) { return std::ranges::binary_search(nodes_, reader); };
    const int uses = graph_.use_count({node, 0});
    return uses == 0 || std::ranges::count_if(fuser_.readers(node), is_inside) < uses;
  }

  size_t AddRule(ShapeRule rule) {
    kernel_.rules.push_back(std::move(rule));
    return kernel_.rules.size() - 1;
  }

  Value Load(size_t rule) {
    kernel_.inputs.push_back(rule);
    return formula_.Input();
  }

  Term Use(int node, int input) {
    const od_edge source = graph_.source(node, input);
    const auto [found, is_new] = terms_.try_emplace({source.node, source.index});
    if (!is_new) return found->second;
    const std::optional<od::Tensor> constant = graph_.node(node).input(input).constant();
    if (constant && constant->rank() == 0 && constant->dtype() == OD_FLOAT32)
      return found->second = {formula_.Constant(od::In<float>(*constant)[0]),
                              AddRule({ShapeRule::kScalar})};
    const size_t rule = AddRule({ShapeRule::kInput, {}, draft_.Input({node, input})});
    return found->second = {Load(rule), rule};
  }

  // Its value is loaded only when it is first read.
  Term& VariableOf(int node) {
    const auto [found, is_new] = variables_.try_emplace(draft_.Input({node, 0}));
    if (is_new) found->second.rule = AddRule({ShapeRule::kVariable, {}, found->first});
    return found->second;
  }

  Term Read(int node) {
    Term& variable = VariableOf(node);
    if (variable.value.formula == nullptr) variable.value = Load(variable.rule);
    return variable;
  }

  void Assign(int node) {
    const std::string_view op = graph_.node(node).op();
    const Term operand = Use(node, 1);
    Value value = operand.value;
    if (op == "AssignAddVariableOp") value = Read(node).value + value;
    if (op == "AssignSubVariableOp") value = Read(node).value - value;
    Term& variable = VariableOf(node);
    variable.value = value;
    AddRule({ShapeRule::kSame, {variable.rule, operand.rule}});
  }

  Term Compute(int node) {
    const od::Node view = graph_.node(node);
    if (view.op() == "BroadcastTo") {
      const Term small = Use(node, 0);
      return {small.value,
              AddRule({ShapeRule::kBroadcastTo, {small.rule}, draft_.HostInput({node, 1})})};
    }
    std::vector<Value> inputs;
    ShapeRule rule{RuleOf(view)};
    for (int i = 0; i < view.input_count(); ++i) {
      const Term input = Use(node, i);
      inputs.push_back(input.value);
      rule.operands.push_back(input.rule);
    }
    return {formula_.RoundTo(view.output(0).dtype(), Apply(view, inputs)),
            AddRule(std::move(rule))};
  }

  static ShapeRule::Kind RuleOf(const od::Node& node) {
    if (node.op() == "Select") return ShapeRule::kSelect;
    if (node.op() == "BiasAdd") return ShapeRule::kBias;
    if (node.op().starts_with("FusedBatchNorm")) return ShapeRule::kBatchNorm;
    return node.op() != "AddN" && Broadcasts(node) ? ShapeRule::kBroadcast : ShapeRule::kSame;
  }

  // A bool is 0 or 1.
  Value Apply(const od::Node& node, std::span<const Value> x) {
    if (const std::optional<MapOp> op = fuser_.MapOpOf(node))
      return ApplyNode(formula_, *op, node, x);
    const std::string_view op = node.op();
    if (op.starts_with("Select")) return formula_.Apply(MapOp::kSelect, x[0], x[1], x[2]);
    if (op == "LogicalAnd") return x[0] * x[1];
    if (op == "LogicalOr") return formula_.Apply(MapOp::kMaximum, x[0], x[1]);
    if (op == "LogicalNot") return formula_.Constant(1) - x[0];
    if (op.starts_with("FusedBatchNorm")) {
      const Value variance = x[4] + formula_.Constant(node.Float("epsilon"));
      const Value gain = formula_.Apply(MapOp::kRsqrt, variance) * x[1];
      return (x[0] - x[3]) * gain + x[2];
    }
    // What is left is AddN, BiasAdd, and Cast, which only rounds.
    return std::accumulate(x.begin() + 1, x.end(), x[0]);
  }

  Fuser& fuser_;
  const od::Subgraph& graph_;
  std::span<const int> nodes_;
  Draft draft_;
  Formula formula_;
  ChainKernel kernel_;
  std::map<std::pair<int, int>, Term> terms_;  // by their source
  std::map<int, Term> variables_;              // by the input that has their handle
};

}  // namespace

bool FitsChain(const Fuser& fuser, int node) {
  if (!fuser.is_free(node)) return false;
  const od::Node view = fuser.graph().node(node);
  const std::string_view op = view.op();
  if (view.input_count() == 0 || view.output_count() == 0) return false;
  if (op == "LogicalAnd" || op == "LogicalOr" || op == "LogicalNot") return fuser.MakesMask(node);
  const od_dtype from = view.input(0).dtype();
  if (fuser.MapOpOf(view)) return IsNarrowFloat(from) && !IgnoresBadShapes(view);
  if (!IsNarrowFloat(view.output(0).dtype())) return false;
  if (op == "Cast") return (IsNarrowFloat(from) || from == OD_BOOL) && !view.Bool("Truncate");
  if (op == "BiasAdd") return common::IsChannelsLast(view);
  if (op == "Select") return !common::LooksEnlarged(view, 0);
  return op == "SelectV2" || op == "AddN" || op == "BroadcastTo" ||
         IsInferenceBatchNorm(fuser, node);
}

bool ClaimChain(Fuser& fuser, std::span<const int> nodes) {
  return ChainBuilder(fuser, nodes).Claim();
}

}  // namespace gpu
