// Turns ordered items into a plan.
//
// Needs: `order`. Gives: a slot for each output, and a step for each item that has work to do at
// run time. Each slot is emptied by its last reader, which may then write into its tensor. A slot
// lives longer if a later iteration, a later run or the caller needs it.

#include "base/errors.h"
#include "passes/passes.h"

namespace opdock::internal {
namespace {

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
        first_slots_(graph.items.size()),
        step_of_(graph.items.size(), kNone) {}

  Planned Run() && {
    plan().reorders = std::ranges::any_of(graph_.items, [](const Item& item) {
      return item.kind == Kind::kKernel && item.node->op->Has(OD_OP_WAITS);
    });
    plan().restores = Restores(graph_);
    plan().feed_count = graph_.feed_count;
    plan().has_devices = !planner_.generation.devices().empty();
    plan().gets_programs = planner_.optimize().programs && !planner_.rehearses && !plan().reorders;
    plan().forks = planner_.optimize().branches && !plan().has_devices;
    for (int i = 0; i < std::ssize(graph_.items); ++i) AssignSlots(i);
    for (const int item : graph_.order) {
      if (NeedsStep(graph_.items[item])) AddStep(item);
    }
    for (const Port& fetch : graph_.fetches) {
      plan().fetches.push_back(SlotOf(fetch));
      slots_[SlotOf(fetch)].is_read = true;
      slots_[SlotOf(fetch)].lasts_the_run = true;
    }
    PlaceReleases();
    for (const Edge& fetch : graph_.request.fetches) plan().fetch_names.push_back(fetch.name());
    plan().bodies = std::move(graph_.bodies);
    result_.fallbacks = std::move(graph_.fallbacks);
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
      NewSlot(index, item.kind == Kind::kConstant || RunsOnce(item) || item.is_invariant);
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
              .is_invariant = item.is_invariant,
              .reads_variable = item.is_invariant && item.reads_variable(),
              .is_frozen = item.is_invariant && item.is_pure() &&
                           std::ranges::all_of(item.inputs, &Input::is_frozen),
              .is_pure = item.is_pure(),
              .first_output = first_slots_[index],
              .outputs = item.outputs,
              .kernel = item.kernel,
              .residence = item.residence,
              .fusion = item.fusion,
              .node = item.node,
              .name = item.name,
              .overridden = item.overridden};
    // A variable may still be on a device of an earlier config, which this plan cannot fetch from.
    step.residence.carries_records &= plan().has_devices;
    for (const Input& input : item.inputs) AddInput(index, input, step);
    for (const int control : item.controls) {
      if (!graph_.items[control].may_be_dead) continue;
      assert(step_of_[control] != kNone);
      step.watched_steps.push_back(step_of_[control]);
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
    if (slot.is_read) return slot.last_reader;
    return step_of_[slot.producer];
  }

  void PlaceReleases() {
    for (int id = 0; id < plan().slot_count; ++id) {
      if (plan().is_lasting[id] || slots_[id].producer == kNone) continue;
      const int step = ReleaseStep(slots_[id]);
      if (step == kNone) {
        plan().final_releases.push_back(id);
      } else {
        plan().steps[step].releases.push_back(id);
      }
    }
    for (Step& step : plan().steps) {
      for (size_t i = 0; i < step.outputs.size(); ++i) {
        step.output_is_read.push_back(slots_[step.first_output + i].is_read);
      }
      if (!planner_.optimize().reuse || step.is_invariant) continue;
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
  std::vector<int> first_slots_;
  std::vector<int> step_of_;
  std::vector<Slot> slots_;
  Planned result_;
};

}  // namespace

Planned Lower(const Planner& planner, WorkGraph& graph) { return Lowering(planner, graph).Run(); }

}  // namespace opdock::internal
