// Lowering ordered items to steps and slots.

#include "passes/plan.h"

#include "base/errors.h"

namespace opdock::internal {
namespace {

constexpr int kNone = -1;

bool Restores(const WorkGraph& graph) {
  bool reads_checkpoint = false;
  bool writes = false;
  for (const Item& item : graph.items) {
    reads_checkpoint |= item.kind == Kind::kKernel && item.node->op->Has(OD_OP_RESTORES);
    writes |= std::ranges::any_of(item.inputs, &Input::writes);
  }
  return reads_checkpoint && writes;
}

class Lowering {
 public:
  Lowering(const Planner& planner, WorkGraph& graph)
      : planner_(planner),
        graph_(graph),
        is_steady_(graph.items.size()),
        first_slots_(graph.items.size()),
        step_of_(graph.items.size(), kNone) {}

  Planned Run(const std::vector<int>& order) && {
    plan().reorders = std::ranges::any_of(graph_.items, [](const Item& item) {
      return item.kind == Kind::kKernel && item.node->op->Has(OD_OP_WAITS);
    });
    plan().restores = Restores(graph_);
    plan().feed_count = graph_.feed_count;
    plan().has_devices = !planner_.generation.devices().empty();
    if (optimize().fold && !planner_.rehearses) FindSteadyItems(order);
    for (int i = 0; i < std::ssize(graph_.items); ++i) AssignSlots(i);
    for (const int item : order) {
      if (NeedsStep(graph_.items[item])) AddStep(item);
    }
    for (const Port& fetch : graph_.fetches) {
      plan().fetches.push_back(SlotOf(fetch));
      slots_[SlotOf(fetch)].is_read = true;
      slots_[SlotOf(fetch)].lasts_the_run = true;
    }
    PlaceReleases();
    plan().bodies = std::move(graph_.bodies);
    return std::move(result_);
  }

 private:
  struct Slot {
    int producer;  // an item
    int last_reader = kNone;
    bool is_read = false;
    bool lasts_the_run = false;
  };

  Plan& plan() { return result_.plan; }
  int SlotOf(Port port) const { return first_slots_[port.item] + port.index; }

  const Optimizations& optimize() const { return planner_.generation.config().optimize; }

  static bool ReadsVariable(const Item& item) {
    return item.kind == Kind::kKernel && item.fusion == nullptr &&
           item.node->op_name == "ReadVariableOp" && item.inputs.size() == 1;
  }

  void FindSteadyItems(const std::vector<int>& order) {
    std::set<int> written;  // items that make handles
    for (const Item& item : graph_.items) {
      for (const Input& input : item.inputs) {
        if (input.writes && item.kind == Kind::kKernel) written.insert(input.source.item);
      }
    }
    const auto seldom_changes = [&](const Input& input) {
      const Item& source = graph_.items[input.source.item];
      if (input.reads_ref) return source.inputs.empty() && !written.contains(input.source.item);

      return source.kind == Kind::kConstant || is_steady_[input.source.item];
    };
    for (const int index : order) {
      const Item& item = graph_.items[index];
      if (item.may_be_dead) continue;
      is_steady_[index] =
          ReadsVariable(item)
              ? !written.contains(item.inputs[0].source.item)
              : item.is_pure() && (item.residence.reads_only_shapes ||
                                   std::ranges::all_of(item.inputs, seldom_changes));
    }
  }

  bool RunsOnce(const Item& item) const {
    return !planner_.rehearses && item.kind == Kind::kKernel && item.node->op->Has(OD_OP_HANDLE) &&
           item.inputs.empty() && !item.may_be_dead;
  }

  bool NeedsStep(const Item& item) const {
    if (item.kind == Kind::kJoin)
      return item.may_be_dead || !item.inputs.empty() || result_.plan.reorders;
    return item.kind != Kind::kFeed && item.kind != Kind::kConstant;
  }

  int NewSlot(int producer, bool is_lasting) {
    slots_.push_back({producer});
    plan().is_lasting.push_back(is_lasting);
    return plan().slot_count++;
  }

  void AssignSlots(int index) {
    const Item& item = graph_.items[index];
    first_slots_[index] = plan().slot_count;
    for (size_t i = 0; i < item.outputs.size(); ++i) {
      NewSlot(index, item.kind == Kind::kConstant || RunsOnce(item) || is_steady_[index]);
    }
    if (item.kind == Kind::kConstant) {
      plan().constants.emplace_back(first_slots_[index], item.node->outputs[0].constant);
    }
  }

  void AddInput(int index, const Input& input, Step& step) {
    const Item& producer = graph_.items[input.source.item];
    int slot = SlotOf(input.source);
    slots_[slot].last_reader = step_of_[index];
    slots_[slot].is_read = true;
    // Each iteration needs what comes from outside its loop.
    slots_[slot].lasts_the_run |= graph_.OutputLoop(input.source.item) != graph_.items[index].loop;
    if (producer.outputs_may_be_dead() || step.kind == Kind::kMerge) {
      step.watched_slots.push_back(slot);
    }
    if (input.reads_ref) {
      step.ref_reads.emplace_back(slot, NewSlot(index, false));
      slot = step.ref_reads.back().second;
      step.releases.push_back(slot);
      slots_[slot].producer = kNone;
    }
    step.uses_state |= input.is_handle || input.reads_ref;
    step.inputs.push_back(slot);
  }

  void AddStep(int index) {
    Item& item = graph_.items[index];
    step_of_[index] = static_cast<int>(plan().steps.size());
    Step step{.kind = item.kind,
              .may_be_dead = item.may_be_dead,
              .runs_once = RunsOnce(item),
              .is_steady = is_steady_[index],
              .reads_variable = is_steady_[index] && ReadsVariable(item),
              .first_output = first_slots_[index],
              .outputs = item.outputs,
              .kernel = item.kernel,
              .residence = item.residence,
              .fusion = item.fusion,
              .node = item.node,
              .name = item.name,
              .overridden = item.overridden};
    // A variable may still be on the device of an earlier config, and this plan cannot fetch from
    // it.
    step.residence.carries_records &= plan().has_devices;
    for (const Input& input : item.inputs) AddInput(index, input, step);
    for (const int control : item.controls) {
      if (graph_.items[control].may_be_dead) step.watched_steps.push_back(step_of_[control]);
    }
    if (item.kind == Kind::kLoopEnd) {
      step.other_end = step_of_[graph_.loops[item.entered].start];
      plan().steps[step.other_end].other_end = step_of_[index];
      for (const int member : item.after) {
        if (graph_.items[member].kind == Kind::kNextIteration) {
          step.watched_steps.push_back(step_of_[member]);
        }
      }
    }
    if (plan().reorders) {
      item.ForEachPredecessor([&](int earlier) {
        if (step_of_[earlier] != kNone) step.predecessors.push_back(step_of_[earlier]);
      });
    }
    if (item.kernel != nullptr) {
      plan().plugins.insert(item.kernel->plugin);
      plan().needs_others |= item.node->op->Has(OD_OP_WAITS | OD_OP_EXTERNAL);
    }
    plan().steps.push_back(std::move(step));
    result_.instances.push_back(std::move(item.instance));
  }

  // The step after which a slot is emptied, or kNone for the end of the run.
  int ReleaseStep(const Slot& slot) const {
    const Item& producer = graph_.items[slot.producer];
    if (slot.lasts_the_run) return kNone;
    if (result_.plan.reorders && graph_.OutputLoop(slot.producer) == kNoLoop) return kNone;
    if (producer.kind == Kind::kEnter && IsLoopConstant(*producer.node)) {
      return step_of_[graph_.loops[producer.entered].end];
    }
    return slot.is_read ? slot.last_reader : step_of_[slot.producer];
  }

  void PlaceReleases() {
    for (int id = 0; id < plan().slot_count; ++id) {
      if (plan().is_lasting[id] || slots_[id].producer == kNone) continue;
      const int step = ReleaseStep(slots_[id]);
      (step == kNone ? plan().final_releases : plan().steps[step].releases).push_back(id);
    }
    for (Step& step : plan().steps) {
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        step.output_is_read.push_back(slots_[step.first_output + i].is_read);
      }
      if (!optimize().reuse || step.is_steady) continue;
      for (size_t i = 0; i < std::min<size_t>(step.inputs.size(), 64); ++i) {
        if (std::ranges::count(step.releases, step.inputs[i]) > 0 &&
            std::ranges::count(step.inputs, step.inputs[i]) == 1) {
          step.last_reads |= uint64_t{1} << i;
        }
      }
    }
  }

  const Planner& planner_;
  WorkGraph& graph_;
  std::vector<bool> is_steady_;
  std::vector<int> first_slots_;
  std::vector<int> step_of_;
  std::vector<Slot> slots_;
  Planned result_;
};

WorkGraph ExpandAndPlace(const Planner& planner, const Request& request) {
  WorkGraph graph = Expand(planner.library, request);
  FoldLogOfSoftmax(planner.library, graph);
  if (planner.generation.config().optimize.merge)
    MergeEqualItems(graph, request.placements != nullptr);
  Place(planner, graph, request.placements);
  return graph;
}

void Explain(const Planner& planner, const Request& request,
             std::set<std::string>& functions_seen) {
  const WorkGraph graph = ExpandAndPlace(planner, request);
  for (const Item& item : graph.items) {
    if (item.kind != Kind::kBranch && item.kind != Kind::kWhile) continue;
    for (const FunctionRef& function : CalleesOf(*item.node)) {
      if (!functions_seen.insert(AttrValue(function).ToString()).second) continue;
      const std::shared_ptr<const Body> body =
          InstantiateCallee(planner.library, *item.node, function);
      Request inner = RequestFor(*body);
      inner.placements = request.placements;
      Explain(planner, inner, functions_seen);
    }
  }
}

}  // namespace

Planned MakePlan(const Planner& planner, const Request& request) {
  WorkGraph graph = ExpandAndPlace(planner, request);
  const std::vector<int> order = Order(graph);
  Planned planned = Lowering(planner, graph).Run(order);
  planned.plan.id = planner.library.runtime().journal().CountPlan();
  for (const Edge& fetch : request.fetches) planned.plan.fetch_names.push_back(fetch.name());
  return planned;
}

void ExplainPlan(const Planner& planner, const Request& request) {
  std::set<std::string> functions_seen;
  Explain(planner, request, functions_seen);
}

std::vector<FunctionRef> CalleesOf(const Node& node) {
  if (node.role() != Role::kWhile) return BranchesOf(node);
  return {node.FunctionAttr("cond"), node.FunctionAttr("body")};
}

std::shared_ptr<const Body> InstantiateCallee(Library& library, const Node& caller,
                                              const FunctionRef& function) {
  std::vector<ValueInfo> arguments = caller.InputInfos(caller.role() == Role::kWhile ? 0 : 1);
  for (ValueInfo& argument : arguments) {
    argument.shape = Shape::Unknown();
    argument.held_shape = Shape::Unknown();
    argument.values.reset();
  }
  return library.Instantiate(function, arguments);
}

}  // namespace opdock::internal
