// Chooses who runs each node.
//
// Needs: expanded items. Gives: each kernel item a kernel, an instance of it and a residence, and
// one item for each set that a plugin claimed. Throws, with all that is wrong, if some item cannot
// run.
//
// The plugins are asked in order of preference, each first for its claims and then for single
// nodes. A node that a rule of the config matches is offered to that rule's plugin alone, and any
// other only to devices that its device string allows. What is left then falls back to whoever can
// run it.

#include <fnmatch.h>

#include <set>

#include "base/errors.h"
#include "passes/place/claims.h"
#include "passes/place/left_out.h"
#include "passes/place/residence.h"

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
  Placer(const Planner& planner, WorkGraph& graph)
      : planner_(planner),
        generation_(planner.generation),
        graph_(graph),
        claims_(graph),
        choices_(graph.items.size()) {}

  void Run() {
    for (int i = 0; i < size(); ++i) {
      if (graph_.items[i].kind != Kind::kKernel) continue;
      Choice& choice = choices_[i];
      choice.rule = RuleFor(graph_.items[i]);
      if (choice.rule != nullptr) {
        choice.wish.ordinal = choice.rule->device;
      } else {
        choice.wish = DeviceWish::Parse(graph_.items[i].node->device);
      }
    }
    for (const auto& plugin : generation_.plugins()) Offer(*plugin);
    for (int i = 0; i < size(); ++i) {
      if (IsOpen(i) && choices_[i].rule != nullptr) FallBack(i);
      if (IsOpen(i) && choices_[i].wish.names_accelerator()) PlaceSoftly(i);
    }
    if (graph_.explains) {
      Report();
    } else {
      RequireAllPlaced();
    }
    claims_.Apply();
  }

 private:
  struct Choice {
    const PlacementRule* rule = nullptr;
    DeviceWish wish;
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

  void Offer(const Plugin& plugin) {
    const auto is_free = [&](int item) {
      const PlacementRule* rule = choices_[item].rule;
      return IsOpen(item) && (rule == nullptr || rule->plugin == plugin.name());
    };
    const auto is_claimable = [&](int item) {
      const DeviceWish& wish = choices_[item].wish;
      if (!is_free(item) || UnknownAttr(plugin, item) != nullptr) return false;
      if (plugin.devices().empty()) return wish.Allows(nullptr);
      return FindDevice(planner_, plugin, "", wish) != nullptr;
    };
    const auto device_for = [&](const Kernel& kernel, int item) { return DeviceFor(kernel, item); };
    if (planner_.optimize().fuse && graph_.allows_claims) {
      claims_.Offer(plugin, is_claimable, device_for);
    }
    for (int i = 0; i < size(); ++i) {
      if (is_free(i)) Ask(plugin, i);
    }
  }

  const AttrSpec* UnknownAttr(const Plugin& plugin, int item) const {
    const Node& node = *graph_.items[item].node;
    return generation_.FindUnknownAttr(plugin, *node.op, node.attrs);
  }

  Device* DeviceFor(const Kernel& kernel, int item) const {
    if (kernel.device.empty()) return nullptr;
    return FindDevice(planner_, *kernel.plugin, kernel.device, choices_[item].wish);
  }

  void Ask(const Plugin& plugin, int index) {
    Item& item = graph_.items[index];
    const std::span<const Kernel> kernels = plugin.KernelsOf(item.node->op_name);
    if (kernels.empty()) return;
    if (const AttrSpec* unknown = UnknownAttr(plugin, index)) {
      choices_[index].refusals.push_back(fmt::format(
          "{} knows a definition of the op without this '{}'", plugin.name(), unknown->name));
      return;
    }
    std::string refusal = "has no kernel for " + TypesOf(*item.node);
    for (const Kernel& kernel : kernels) {
      if (!Fits(kernel, *item.node)) continue;
      Device* device = DeviceFor(kernel, index);
      if (device == nullptr && !kernel.device.empty()) {
        refusal = "has no " + kernel.device + " that the node and the session may use";
        continue;
      }
      if (!choices_[index].wish.Allows(device)) {
        refusal.clear();
        continue;
      }
      try {
        item.instance = KernelInstance(kernel, item.View());
        item.kernel = std::shared_ptr<const Kernel>(std::shared_ptr<void>(), &kernel);
        item.residence = ResidenceOf(item, device);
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
    choice.wish = {};
    for (const auto& plugin : generation_.plugins()) {
      if (IsOpen(index) && plugin->name() != wanted) Ask(*plugin, index);
    }
    if (item.kernel == nullptr || !NoteFallback(item, refusal)) return;
    if (generation_.config().fallback == Fallback::kWarn) {
      Log(LogLevel::kWarning,
          fmt::format("{} runs on {}, against a rule: {}", Label(item.name, item.node->op_name),
                      item.kernel->plugin->name(), refusal));
    }
  }

  // For a node that the device of its device string cannot run. Nodes that only handle shapes and
  // variables have no device kernels, so one that exists is enough even for strict placement.
  void PlaceSoftly(int index) {
    const Item& item = graph_.items[index];
    Choice& choice = choices_[index];
    const bool exists = std::ranges::any_of(generation_.plugins(), [&](const auto& plugin) {
      return FindDevice(planner_, *plugin, "", choice.wish) != nullptr;
    });
    if (!exists && !planner_.options.soft_placement) {
      choice.failure = Error(Code::kInvalidArgument,
                             fmt::format("it asks for device '{}', which the session does not "
                                         "have. Load a plugin for it, or allow soft placement",
                                         item.node->device));
      return;
    }
    choice.wish = {};
    choice.refusals.push_back(fmt::format("device '{}' {}", item.node->device,
                                          exists ? "cannot run it" : "is not there"));
    const std::string refusal = choice.refusals.back();
    for (const auto& plugin : generation_.plugins()) {
      if (IsOpen(index)) Ask(*plugin, index);
    }
    if (item.kernel != nullptr) NoteFallback(item, refusal);
  }

  // Whether this is the plan's first such fallback.
  bool NoteFallback(const Item& item, const std::string& refusal) {
    if (graph_.explains || planner_.rehearses) return false;
    graph_.fallbacks.push_back({item.node->op_name, item.kernel->plugin->name(), refusal});
    return warned_.insert(item.node->op_name + refusal).second;
  }

  // Why an item cannot run, if it cannot.
  std::optional<Error> Problem(int index) const {
    const Item& item = graph_.items[index];
    const Choice& choice = choices_[index];
    if (item.kind == Kind::kMissing && item.node->role() == Role::kOpaque) {
      return Error(Code::kNotFound, ExplainUnknownOp(item.node->op_name));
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
    std::string message = "no plugin can run it";
    if (const std::string types = TypesOf(*item.node); !types.empty()) message += " with " + types;
    message += ". Asked " + Join(asked);
    if (!choice.refusals.empty()) message += ": " + Join(choice.refusals, "; ");
    if (choice.refusals.empty()) message += SuggestAddOn(item.node->op_name, asked);
    return Error(declined_.contains(index) ? Code::kUnimplemented : Code::kNotFound, message);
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

  void Report() {
    for (int i = 0; i < size(); ++i) {
      Item& item = graph_.items[i];
      if (claims_.KernelOf(i) == nullptr) continue;
      const Memory memory = claims_.DeviceOf(i) != nullptr ? Memory::kDevice : Memory::kHost;
      item.residence = {claims_.DeviceOf(i), std::vector(item.inputs.size(), memory),
                        std::vector(item.outputs.size(), memory)};
    }
    std::vector<std::vector<Placement::Input>> inputs = DescribeInputs(graph_);
    for (int i = 0; i < size(); ++i) {
      const Item& item = graph_.items[i];
      const Kernel* kernel = item.kernel != nullptr ? item.kernel.get() : claims_.KernelOf(i);
      const auto add = [&](const std::string& plugin, const std::string& reason) {
        const Device* device = item.residence.device;
        graph_.placements.push_back({item.name, item.node->op_name, plugin, reason,
                                     device != nullptr ? device->label() : "",
                                     std::move(inputs[i])});
      };
      if (const std::optional<Error> problem = Problem(i)) {
        add("", problem->what());
      } else if (kernel != nullptr) {
        add(kernel->plugin->name(), Reason(i));
      } else if (item.kind >= Kind::kSwitch && item.node != nullptr) {
        add("host", "control flow");
      }
    }
  }

  const Planner& planner_;
  const Generation& generation_;
  WorkGraph& graph_;
  Claims claims_;
  std::vector<Choice> choices_;
  std::set<int> declined_;
  std::set<std::string> warned_;
};

}  // namespace

void Place(const Planner& planner, WorkGraph& graph) { Placer(planner, graph).Run(); }

}  // namespace opdock::internal
