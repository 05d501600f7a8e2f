// Choosing who runs each node: by the config's rules first, and else by order of preference.

#include <fnmatch.h>

#include <set>

#include "base/errors.h"
#include "plan/claims.h"

namespace opdock::internal {
namespace {

constexpr size_t kMostProblemsShown = 20;

bool Matches(const std::vector<std::string>& patterns, const std::string& name) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
         });
}

bool Fits(const Kernel& kernel, const Node& node) {
  return std::ranges::all_of(kernel.constraints, [&](const auto& constraint) {
    const auto attr = node.attrs.find(constraint.first);
    return attr != node.attrs.end() && std::ranges::all_of(attr->second.types(), [&](DType dtype) {
             return SizeOf(dtype) != 0 && (constraint.second & OD_DTYPE_BIT(dtype)) != 0;
           });
  });
}

std::string TypesOf(const Node& node) {
  std::vector<std::string> types;
  for (const auto& [name, value] : node.attrs) {
    if (value.kind() == AttrKind::kType) types.push_back(name + "=" + value.ToString());
  }
  return Join(types);
}

class Placer {
 public:
  Placer(const Generation& generation, WorkGraph& graph, std::vector<Placement>* placements)
      : generation_(generation),
        graph_(graph),
        claims_(graph),
        placements_(placements),
        choices_(graph.items.size()) {}

  void Run() {
    for (int i = 0; i < size(); ++i) {
      if (graph_.items[i].kind == Kind::kKernel) choices_[i].rule = RuleFor(graph_.items[i]);
    }
    for (const auto& plugin : generation_.plugins()) {
      const auto is_free = [&](int item) {
        const PlacementRule* rule = choices_[item].rule;
        return IsOpen(item) && (rule == nullptr || rule->plugin == plugin->name());
      };
      claims_.Offer(*plugin, is_free);
      for (int i = 0; i < size(); ++i) {
        if (is_free(i)) Ask(*plugin, i);
      }
    }
    for (int i = 0; i < size(); ++i) {
      if (IsOpen(i) && choices_[i].rule != nullptr) FallBack(i);
    }
    placements_ != nullptr ? Report() : RequireAllPlaced();
    claims_.Apply();
  }

 private:
  struct Choice {
    const PlacementRule* rule = nullptr;
    std::vector<std::string> refusals;
    std::optional<Error> failure;
  };

  int size() const { return static_cast<int>(graph_.items.size()); }

  bool IsOpen(int item) const {
    return graph_.items[item].kind == Kind::kKernel && graph_.items[item].kernel == nullptr &&
           claims_.KernelOf(item) == nullptr && !choices_[item].failure;
  }

  const PlacementRule* RuleFor(const Item& item) const {
    for (const PlacementRule& rule : generation_.config().rules) {
      if (Matches(rule.ops, item.node->op_name) && Matches(rule.nodes, item.name)) return &rule;
    }
    return nullptr;
  }

  void Ask(const Plugin& plugin, int index) {
    Item& item = graph_.items[index];
    const std::span<const Kernel> kernels = plugin.KernelsOf(item.node->op_name);
    std::string refusal = kernels.empty() ? "" : "has no kernel for " + TypesOf(*item.node);
    for (const Kernel& kernel : kernels) {
      if (!Fits(kernel, *item.node)) continue;
      if (!kernel.device.empty()) {
        refusal = "needs device " + kernel.device + ", and this version runs nodes on the CPU only";
        continue;
      }
      try {
        item.instance = KernelInstance(kernel, *item.node, item.name);
        item.kernel = std::shared_ptr<const Kernel>(std::shared_ptr<void>(), &kernel);
        return;
      } catch (...) {
        const Error error = CurrentError();
        if (error.code() != Code::kUnimplemented) {
          choices_[index].failure = error;
          return;
        }
        refusal = fmt::format("declines it: {}", error.what());
        declined_.insert(index);
      }
    }
    if (!refusal.empty()) choices_[index].refusals.push_back(plugin.name() + " " + refusal);
  }

  void FallBack(int index) {
    const Item& item = graph_.items[index];
    Choice& choice = choices_[index];
    const std::string& wanted = choice.rule->plugin;
    if (choice.refusals.empty()) {
      const bool loaded = std::ranges::count(generation_.plugins(), wanted, &Plugin::name) > 0;
      choice.refusals.push_back(wanted +
                                (loaded ? " has no kernel for this op" : " is not loaded"));
    }
    const std::string refusal = choice.refusals[0];
    if (generation_.config().fallback == Fallback::kError) {
      choice.failure =
          Error(Code::kFailedPrecondition,
                fmt::format(R"(a rule sends it to {0}, but {1}. Narrow the rule, or set )"
                            R"(fallback = "warn")",
                            wanted, refusal));
      return;
    }
    for (const auto& plugin : generation_.plugins()) {
      if (IsOpen(index) && plugin->name() != wanted) Ask(*plugin, index);
    }
    if (item.kernel != nullptr && generation_.config().fallback == Fallback::kWarn &&
        placements_ == nullptr && warned_.insert(item.node->op_name + refusal).second) {
      Log(OD_LOG_WARNING,
          fmt::format("{} runs on {}, against a rule: {}", Label(item.name, item.node->op_name),
                      item.kernel->plugin->name(), refusal));
    }
  }

  // Why an item cannot run, if it cannot.
  std::optional<Error> Problem(int index) const {
    const Item& item = graph_.items[index];
    const Choice& choice = choices_[index];
    if (item.kind == Kind::kMissing && item.node->role() == Role::kOpaque) {
      return Error(Code::kNotFound, "no loaded plugin defines this op");
    }
    if (item.kind == Kind::kMissing) {
      const ValueInfo& output = item.node->outputs[0];
      return Error(Code::kInvalidArgument,
                   fmt::format("it must be fed, with {} of shape {}", NameOf(output.dtype),
                               output.shape.ToString()));
    }
    if (!IsOpen(index)) return choice.failure;
    std::vector<std::string> asked;
    for (const auto& plugin : generation_.plugins()) asked.push_back(plugin->name());
    const std::string types = TypesOf(*item.node);
    return Error(
        declined_.contains(index) ? Code::kUnimplemented : Code::kNotFound,
        fmt::format("no plugin can run it{}{}. Asked {}{}{}", types.empty() ? "" : " with ", types,
                    Join(asked), choice.refusals.empty() ? "" : ": ", Join(choice.refusals, "; ")));
  }

  void RequireAllPlaced() const {
    std::vector<std::string> lines;
    Code code = Code::kOk;
    for (int i = 0; i < size(); ++i) {
      const std::optional<Error> problem = Problem(i);
      if (!problem) continue;
      // A missing op matters more than the placeholder in front of it.
      if (code == Code::kOk || problem->code() == Code::kNotFound) code = problem->code();
      const Item& item = graph_.items[i];
      lines.push_back(Label(item.name, item.node->op_name) + ": " + problem->what());
    }
    if (lines.size() > kMostProblemsShown) {
      const size_t more = lines.size() - kMostProblemsShown;
      lines.resize(kMostProblemsShown);
      lines.push_back(fmt::format("and {} more nodes, which `opdock explain` lists", more));
    }
    if (code != Code::kOk) throw Error(code, Join(lines, "\n"));
  }

  std::string Reason(int index) const {
    const Choice& choice = choices_[index];
    if (const Kernel* claimed = claims_.KernelOf(index)) return "claimed as part of " + claimed->op;
    if (!choice.refusals.empty()) return Join(choice.refusals, "; ");
    if (choice.rule == nullptr) return "the first plugin with a kernel for it";
    return fmt::format("rule {} of the config",
                       choice.rule - generation_.config().rules.data() + 1);
  }

  void Report() const {
    std::ranges::copy(graph_.elided, std::back_inserter(*placements_));
    for (int i = 0; i < size(); ++i) {
      const Item& item = graph_.items[i];
      const Kernel* kernel = item.kernel != nullptr ? item.kernel.get() : claims_.KernelOf(i);
      if (const std::optional<Error> problem = Problem(i)) {
        placements_->push_back({item.name, item.node->op_name, "", problem->what()});
      } else if (kernel != nullptr) {
        placements_->push_back({item.name, item.node->op_name, kernel->plugin->name(), Reason(i)});
      } else if (item.kind >= Kind::kSwitch) {
        placements_->push_back({item.name, item.node->op_name, "host", "control flow"});
      }
    }
  }

  const Generation& generation_;
  WorkGraph& graph_;
  Claims claims_;
  std::vector<Placement>* placements_;
  std::vector<Choice> choices_;
  std::set<int> declined_;
  std::set<std::string> warned_;
};

}  // namespace

void Place(const Generation& generation, WorkGraph& graph, std::vector<Placement>* placements) {
  Placer(generation, graph, placements).Run();
}

}  // namespace opdock::internal
