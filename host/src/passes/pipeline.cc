#include "passes/pipeline.h"

#include "passes/print.h"

namespace opdock::internal {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(const Planner&, WorkGraph&);
  bool Optimizations::* option = nullptr;  // the key of the config that turns it off, if any

  bool IsOn(const Planner& planner) const {
    return option == nullptr || planner.optimize().*option;
  }
};

// In order. A pass that rewrites items goes before Place, which makes their kernels.
constexpr auto kPasses = std::to_array<Pass>({
    {"expand", Expand},
    {"log_softmax", FoldLogOfSoftmax},
    {"merge", MergeEqualItems, &Optimizations::merge},
    {"implied_controls", DropImpliedControls, &Optimizations::merge},
    {"frozen", MarkFrozen},
    {"place", Place},
    {"bracket_loops", BracketLoops},
    {"order", Order},
    {"invariants", MarkInvariants, &Optimizations::fold},
});

void AddPlacements(const Planner& planner, const Request& request,
                   std::set<std::string>& functions_seen, std::vector<Placement>& placements) {
  WorkGraph graph{.request = request, .explains = true};
  for (const Pass& pass : kPasses) {
    if (pass.IsOn(planner)) pass.run(planner, graph);
    if (pass.run == Place) break;
  }
  std::ranges::move(graph.placements, std::back_inserter(placements));
  for (const Item& item : graph.items) {
    if (item.kind != Kind::kBranch && item.kind != Kind::kWhile) continue;
    for (const FunctionRef& function : CalleesOf(*item.node)) {
      if (!functions_seen.insert(AttrValue(function).ToString()).second) continue;
      const std::shared_ptr<const Body> body =
          InstantiateCallee(planner.library, *item.node, function);
      AddPlacements(planner, RequestFor(*body), functions_seen, placements);
    }
  }
}

Planned Finish(const Planner& planner, WorkGraph graph, std::span<const Pass> passes) {
  for (const Pass& pass : passes) {
    if (pass.IsOn(planner)) pass.run(planner, graph);
  }
  Planned planned = Lower(planner, graph);
  planned.plan.id = planner.library.registry().NewPlanId();
  return planned;
}

}  // namespace

Planned MakePlan(const Planner& planner, const Request& request) {
  return Finish(planner, {.request = request}, kPasses);
}

Planned MakePlan(const Planner& planner, const Fusion& fusion) {
  return Finish(planner, PlainNodesOf(fusion),
                {std::ranges::find(kPasses, &Place, &Pass::run), kPasses.end()});
}

std::vector<Placement> ExplainPlacements(const Planner& planner, const Request& request) {
  std::set<std::string> functions_seen;
  std::vector<Placement> placements;
  AddPlacements(planner, request, functions_seen, placements);
  return placements;
}

std::vector<PassOutput> ExplainPasses(const Planner& planner, const Request& request) {
  std::vector<PassOutput> outputs;
  WorkGraph graph{.request = request, .explains = true};
  for (const Pass& pass : kPasses) {
    if (!pass.IsOn(planner)) continue;
    pass.run(planner, graph);
    outputs.push_back({std::string(pass.name), Print(graph)});
  }
  outputs.push_back({"lower", Print(Lower(planner, graph).plan)});
  return outputs;
}

}  // namespace opdock::internal
