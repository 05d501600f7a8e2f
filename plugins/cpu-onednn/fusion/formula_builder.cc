#include "fusion/formula_builder.h"

#include <numbers>
#include <set>

#include "common/static_shapes.h"
#include "fusion/summaries.h"

namespace tuned {
namespace {

// Activations that are one operation, as Keras and tf.nn spell them. Other spellings, such as the
// GELU with Tanh and hard swish, run as their several operations.
struct Activation {
  Pattern pattern;
  Operation operation;
};

std::span<const Activation> Activations() {
  static const Pattern kX = Any("x");
  static const Pattern kScaled = Times(Op("Neg", {kX}), Scalar(std::numbers::sqrt2_v<float> / 2));
  static const std::array kActivations = {
      Activation{Times(kX, Op("Sigmoid", {OneOf({kX, Times(Scalar(1), kX)})})), Operation::kSwish},
      Activation{Times(Times(Scalar(0.5F), kX), Op("Erfc", {kScaled})), Operation::kGelu},
  };
  return kActivations;
}

// Whether this is a Select that alone reads a comparison. The first form of the op broadcasts in
// its own way, so it must compare one of its branches with a scalar, as a PReLU does.
bool OwnsComparison(const Fuser& fuser, int select) {
  const od::Subgraph& graph = fuser.graph();
  if (!Formula::IsSelect(graph.node(select))) return false;
  const od_edge mask = graph.source(select, 0);
  if (!fuser.is_free(mask.node) || graph.use_count(mask) != 1 ||
      !Formula::IsComparison(graph.node(mask.node)))
    return false;
  const auto is_compared = [&](int branch) {
    return graph.source(select, branch) == graph.source(mask.node, 0);
  };
  const std::optional<od::Tensor> threshold = graph.node(mask.node).input(1).constant();
  return graph.node(select).op() == "SelectV2" ||
         (threshold && threshold->rank() == 0 && (is_compared(1) || is_compared(2)));
}

}  // namespace

bool HasFormula(const Fuser& fuser, int node) {
  if (!fuser.is_free(node)) return false;
  const od::Node view = fuser.graph().node(node);
  for (int output = 1; output < view.output_count(); ++output) {
    if (fuser.graph().use_count({node, output}) > 0) return false;
  }
  return Formula::Covers(view) || OwnsComparison(fuser, node);
}

int SelectOf(const Fuser& fuser, int comparison) {
  if (!Formula::IsComparison(fuser.graph().node(comparison))) return kNone;
  const int reader = fuser.SoleReader(comparison);
  const bool is_owned = reader != kNone && fuser.graph().source(reader, 0).node == comparison &&
                        OwnsComparison(fuser, reader);
  return is_owned ? reader : kNone;
}

bool SplitsForFormulas(const Fuser& fuser, int node) {
  constexpr int64_t kNarrowestPart = 32;  // each row of a part costs a call
  const od::Node split = fuser.graph().node(node);
  if (split.op() != "Split" || !fuser.is_free(node) || !GivesFloats(split) || !fuser.Uses("split"))
    return false;
  const std::optional<od::Tensor> axis = split.input(0).constant();
  const od::Shape part = split.output(0).shape();
  if (!axis || axis->size() != 1 || split.output_count() < 2 ||
      split.output_count() > Formula::kMostValuesOfNode)
    return false;
  if (part.rank() > 0 && part.dims().back() != od::kUnknown && part.dims().back() < kNarrowestPart)
    return false;
  const bool may_be_last =
      axis->Index(0) == -1 || axis->Index(0) == (part.has_rank() ? part.rank() - 1 : 1);
  return may_be_last && fuser.IsReadOnlyByNodes(node) &&
         std::ranges::all_of(fuser.readers(node),
                             [&](int reader) { return HasFormula(fuser, reader); });
}

bool BroadcastsForFormulas(const Fuser& fuser, int node) {
  const od::Node view = fuser.graph().node(node);
  return view.op() == "BroadcastTo" && fuser.is_free(node) && GivesFloats(view) &&
         fuser.Uses("broadcast") && fuser.IsReadOnlyByNodes(node) &&
         std::ranges::all_of(fuser.readers(node),
                             [&](int reader) { return HasFormula(fuser, reader); });
}

void FormulaBuilder::SetExtraInput(od_edge source) {
  int value = formula_.AddInput(Formula::kExtraInput);
  if (source.node >= 0)
    value = formula_.RoundTo(fuser_.graph().node(source.node).output(source.index).dtype(), value);
  values_[{source.node, source.index}] = value;
}

int FormulaBuilder::ValueOf(od_edge reader) {
  const od_edge source = fuser_.graph().source(reader.node, reader.index);
  const auto [found, is_new] = values_.try_emplace({source.node, source.index});
  if (!is_new) return found->second;
  const std::optional<od::Tensor> constant =
      fuser_.graph().node(reader.node).input(reader.index).constant();
  const bool is_literal = constant && constant->rank() == 0;
  return found->second = is_literal ? formula_.Literal(ScalarOf(*constant))
                                    : formula_.AddInput(draft_.Input(reader));
}

int FormulaBuilder::Use(od_edge reader) {
  ++inner_uses_[fuser_.graph().source(reader.node, reader.index).node];
  return ValueOf(reader);
}

// The operations that it replaces are dropped in the end, unless something else reads them.
std::optional<int> FormulaBuilder::AddActivation(int node) {
  if (!GivesFloats(fuser_.graph().node(node))) return std::nullopt;  // each step is rounded
  for (const auto& [pattern, operation] : Activations()) {
    const std::optional<Match> match =
        fuser_.Uses("activation") ? pattern.MatchAt(fuser_.graph(), node) : std::nullopt;
    if (!match) continue;
    const auto x = values_.find({match->edge("x").node, match->edge("x").index});
    if (x != values_.end()) return formula_.Apply(operation, x->second, x->second);
  }
  return std::nullopt;
}

void FormulaBuilder::Add(int node) {
  const od::Node view = fuser_.graph().node(node);
  if (view.op() == "BroadcastTo") {
    const int small = Use({node, 0});
    values_[{node, 0}] = formula_.BroadcastTo(small, draft_.Input({node, 1}));
  } else {
    std::vector<int> operands;
    for (int i = 0; i < view.input_count(); ++i) {
      if (view.input(i).dtype() == OD_BOOL) Add(fuser_.graph().source(node, i).node);
      operands.push_back(Use({node, i}));
    }
    const std::optional<int> activation = AddActivation(node);
    values_[{node, 0}] = activation ? *activation : formula_.Add(view, operands);
  }
  nodes_.push_back(node);
  draft_.Take(node);
}

void FormulaBuilder::AddSplit(int node) {
  const od::Node split = fuser_.graph().node(node);
  const int input = draft_.Input({node, 1});
  const auto axis = static_cast<int>(split.input(0).constant()->Index(0));
  for (int i = 0; i < split.output_count(); ++i)
    values_[{node, i}] = formula_.AddPart(input, {axis, split.output_count(), i});
  draft_.Take(node);
}

void FormulaBuilder::AddSummary(int node) {
  Formula::Summary summary = SummaryOf(fuser_.graph().node(node));
  if (summary.kind == Formula::Summary::kAny) Add(fuser_.graph().source(node, 0).node);
  summary.value = Use({node, 0});
  formula_.AddSummary(std::move(summary));
  summarizers_.push_back(node);
  draft_.Take(node);
}

int& FormulaBuilder::VariableOf(int node) {
  const auto [found, is_new] = variables_.try_emplace(draft_.Input({node, 0}));
  if (is_new) found->second = formula_.Load(found->first);
  return found->second;
}

void FormulaBuilder::AddRead(int node) {
  values_[{node, 0}] = VariableOf(node);
  nodes_.push_back(node);
  draft_.Take(node);
}

void FormulaBuilder::AddAssignment(int node) {
  const std::string_view op = fuser_.graph().node(node).op();
  int& value = VariableOf(node);
  const int operand = Use({node, 1});
  const Operation change = op == "AssignAddVariableOp" ? Operation::kAdd : Operation::kSubtract;
  // With a plain assignment, the copy checks that the shape stays.
  value = op == "AssignVariableOp"
              ? formula_.Apply(Operation::kCopy, operand, value, Formula::Rule::kSameShape)
              : formula_.Apply(change, value, operand, Formula::Rule::kSameShape);
  draft_.Take(node);
}

Formula FormulaBuilder::Finish() && {
  for (const auto& [input, value] : variables_) formula_.stores.push_back({input, value});
  for (const int node : nodes_) {
    if (inner_uses_[node] > 0 && inner_uses_[node] == fuser_.graph().use_count({node, 0})) continue;
    draft_.Output({node, 0});
    formula_.AddOutput(values_[{node, 0}]);
  }
  for (const int node : summarizers_) draft_.Output({node, 0});
  formula_.Prune();
  return std::move(formula_);
}

Formula FormulaBuilder::FinishChain() && {
  formula_.AddOutput(values_[{nodes_.back(), 0}]);
  formula_.Prune();
  return std::move(formula_);
}

BlockFormula MakeBlockFormula(const Fuser& fuser, Draft& draft, od_edge source,
                              std::span<const int> nodes) {
  if (nodes.empty()) return {};
  FormulaBuilder builder(fuser, draft);
  builder.SetExtraInput(source);
  for (const int node : nodes) builder.Add(node);
  return {std::move(builder).FinishChain(), fuser.context()};
}

// Takes the readers of what it has in their order, and remembers the last point at which nothing
// but the newest result was still wanted elsewhere.
std::vector<int> FindEpilogue(const Fuser& fuser, int node, const std::vector<bool>& is_taken) {
  constexpr size_t kMostNodes = 24;
  const od::Subgraph& graph = fuser.graph();
  std::set<int> taken = {node};
  std::set<int> readers(fuser.readers(node).begin(), fuser.readers(node).end());
  int open_reads = graph.use_count({node, 0});
  int values = 0;
  std::vector<int> nodes;
  size_t closed = 0;
  while (!readers.empty() && nodes.size() < kMostNodes) {
    const int next = readers.extract(readers.begin()).value();
    if (!is_taken.empty() && is_taken[next]) break;
    const od::Node view = graph.node(next);
    const bool is_comparison = SelectOf(fuser, next) != kNone;
    values += Formula::MostValuesOf(view);
    if (!(is_comparison || HasFormula(fuser, next)) || values >= Formula::kMostValues) break;
    if (Formula::IsSelect(view) && !taken.contains(graph.source(next, 0).node)) break;
    bool is_enlarged = false;
    for (int i = 0; i < view.input_count(); ++i) {
      if (!taken.contains(graph.source(next, i).node)) continue;
      --open_reads;
      is_enlarged |= common::LooksEnlarged(view, i);
    }
    if (is_enlarged) break;
    if (!is_comparison) nodes.push_back(next);
    if (!is_comparison && open_reads == 0) closed = nodes.size();
    taken.insert(next);
    open_reads += graph.use_count({next, 0});
    readers.insert(fuser.readers(next).begin(), fuser.readers(next).end());
  }
  nodes.resize(closed);
  return nodes;
}

}  // namespace tuned
