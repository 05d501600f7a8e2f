// A claimer does not say which ops it takes, so it is shown graphs around each op, and those in
// which it takes that op are checked. Their other nodes are mostly of ops that it was seen to take,
// so that its claims grow large. The graphs of a case grow too, so even a crash, which cannot be
// shrunk, comes with a small one.

#include "conform/claims.h"

#include <fmt/core.h>

#include <set>

#include "conform/graph_check.h"
#include "conform/random_graph.h"

namespace opdock::conform {
namespace {

constexpr int kLargestGraph = 8;

std::set<std::string> ClaimedOps(const Harness& harness, const Case& test) {
  std::set<std::string> ops;
  for (const Placement& placement : Trial(*harness.tested, test).Placements()) {
    if (IsClaimed(placement)) ops.insert(placement.op);
  }
  return ops;
}

// It depends on the seed alone, so that a case repeats on its own.
std::vector<std::string> FindClaimedLayers(const Harness& harness, const Announce& announce) {
  constexpr int kTriesForEach = 8;
  const std::vector<std::string> layers = LayerOps();
  Random random(harness.options.seed, "claimed layers");
  std::set<std::string> claimed;
  for (const std::string& op : layers) {
    for (int i = 0; i < kTriesForEach && !claimed.contains(op); ++i) {
      const Case test = RandomGraph({op, {}, 1 + i / 2, {claimed.begin(), claimed.end()}}, random,
                                    harness.reference);
      announce(test.ToString());
      claimed.merge(ClaimedOps(harness, test));
    }
  }
  return {claimed.begin(), claimed.end()};
}

// Floats go in and come out.
bool MayBeClaimed(const OpInfo& op) {
  const auto is_open = [](const ArgSpec& arg) {
    return !arg.type_attr.empty() || arg.dtype == DType::kFloat32;
  };
  return !op.is_stateful && std::ranges::any_of(op.signature.inputs, is_open) &&
         std::ranges::none_of(op.signature.inputs, &ArgSpec::is_ref) &&
         !op.signature.outputs.empty();
}

class GraphCases {
 public:
  GraphCases(Harness& harness, const std::vector<Recipe>& recipes)
      : harness_(harness), recipes_(recipes), layers_(LayerOps()) {}

  Verdict Around(const std::string& op, const Announce& announce) {
    const bool is_layer = std::ranges::count(layers_, op) > 0;
    const std::vector<Recipe> recipes = RecipesOf(op);
    // Attributes and operands make for many forms. Most other ops are taken by no claimer.
    const bool is_rich = harness_.ops.at(op).signature.attrs.size() > 2 ||
                         harness_.ops.at(op).signature.inputs.size() > 1;
    const int most = harness_.options.graphs;
    int wanted = (most + 3) / 4;
    if (is_layer) wanted = is_rich ? most : most - most / 3;
    const int patience = is_layer ? 24 : 3;

    Random random(harness_.options.seed, op);
    int checked = 0;
    bool has_gone_large = false;
    for (int tries = 0; checked < wanted && tries < patience + 4 * checked; ++tries) {
      GraphSpec spec{op, {}, 1 + tries / 2 % kLargestGraph, Favored(announce)};
      if (tries % 8 == 5) spec.dtype = DType::kFloat64;
      if (!is_layer) spec.size = 1 + tries % 4;
      const std::optional<Case> test = Draw(spec, !is_layer || tries % 4 == 3, recipes, random);
      if (!test) continue;
      announce(test->ToString());
      if (!ClaimedOps(harness_, *test).contains(op)) continue;
      const GraphCheck check{random, /*fences=*/checked % 4 != 2, /*goes_large=*/!has_gone_large};
      has_gone_large |= CanGoLarge(*test);
      if (Verdict verdict = Check(*test, check, announce); verdict.kind == Verdict::Kind::kFailed)
        return verdict;
      if (++checked != std::min(2, wanted)) continue;
      if (const std::string race = FindRace(harness_, *test, random); !race.empty())
        return Verdict::Failed(race);
      if (Verdict leaks = CheckLeaks(harness_, kClaims, *test);
          leaks.kind == Verdict::Kind::kFailed)
        return leaks;
    }
    if (checked == 0) return Verdict::Skipped(kClaimsNothing);
    return {Verdict::Kind::kPassed, fmt::format("{} graphs", checked)};
  }

  Verdict Long(const Announce& announce) {
    Random random(harness_.options.seed, "long");
    for (const char* op : {"AddV2", "Mul", "Maximum"}) {
      const Case test = LongChain(op, random);
      announce(fmt::format("a chain of {} nodes of {}", test.nodes.size(), op));
      if (!ClaimedOps(harness_, test).empty()) return Check(test, {random}, announce);
    }
    return Verdict::Skipped(kClaimsNothing);
  }

 private:
  const std::vector<std::string>& Favored(const Announce& announce) {
    if (!favored_) favored_ = FindClaimedLayers(harness_, announce);
    return *favored_;
  }

  std::vector<Recipe> RecipesOf(const std::string& op) const {
    std::vector<Recipe> found;
    std::ranges::copy_if(recipes_, std::back_inserter(found), [&](const Recipe& recipe) {
      return !recipe.is_script && recipe.Serves(op);
    });
    if (found.empty()) found = GuessRecipes(harness_.ops.at(op).signature).elementwise;
    return found;
  }

  // Nothing if this draw gives no graph.
  std::optional<Case> Draw(GraphSpec spec, bool uses_recipe, const std::vector<Recipe>& recipes,
                           Random& random) const try {
    if (uses_recipe) {
      if (recipes.empty()) return std::nullopt;
      const Recipe& recipe = recipes[random.Below(std::ssize(recipes))];
      const Types types = TypeChoices(harness_.ops.at(spec.op).signature, recipe).at(0);
      const CaseSpec first{&recipe, spec.op, types, spec.op,
                           static_cast<uint64_t>(random.Below(1 << 30))};
      spec.start = Generate(first, harness_.ops, harness_.reference).test;
      const auto is_state = [](const Case::Input& input) {
        return input.role > Case::Role::kConstant;
      };
      if (spec.start->nodes.size() != 1 || std::ranges::any_of(spec.start->inputs, is_state))
        return std::nullopt;
    }
    Case test = RandomGraph(spec, random, harness_.reference);
    if (test.nodes.empty()) return std::nullopt;
    return test;
  } catch (const Error&) {
    return std::nullopt;
  }

  Verdict Check(const Case& test, const GraphCheck& check, const Announce& announce) {
    std::string fault = FindFault(harness_, test, check);
    if (fault.empty()) return {};
    const Case smallest = Shrink(test, harness_.reference, [&](const Case& smaller) {
      announce(smaller.ToString());
      const std::string found = FindFault(harness_, smaller, check);
      if (!found.empty()) fault = found;
      return !found.empty();
    });
    announce(smallest.ToString());
    return Verdict::Failed(fault);
  }

  Harness& harness_;
  const std::vector<Recipe>& recipes_;
  const std::vector<std::string> layers_;
  std::optional<std::vector<std::string>> favored_;
};

}  // namespace

std::vector<Job> RandomGraphJobs(Harness& harness, const std::vector<Recipe>& recipes) {
  const auto cases = std::make_shared<GraphCases>(harness, recipes);
  std::vector<Job> jobs;
  for (const auto& [name, op] : harness.ops) {
    if (!MayBeClaimed(op)) continue;
    jobs.push_back(
        {fmt::format("{}/{}/graphs", kClaims, name),
         [cases, op = name](const Announce& announce) { return cases->Around(op, announce); }});
  }
  jobs.push_back({fmt::format("{}/long/graphs", kClaims),
                  [cases](const Announce& announce) { return cases->Long(announce); }});
  return jobs;
}

}  // namespace opdock::conform
