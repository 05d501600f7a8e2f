// Chooses the order of execution.
//
// Needs: bracketed loops. Gives: `order`, which follows every edge but a loop's back edges, and in
// which each loop's items stand together between its start and its end.
//
// This is a topological sort that prefers the order in which the nodes were added. But it holds an
// in-place update back until the variable's other readers have run, where the edges allow that.
// Those readers then see the old value, and the update need not copy it.

#include <numeric>
#include <queue>
#include <set>
#include <utility>

#include "base/errors.h"
#include "passes/passes.h"

namespace opdock::internal {
namespace {

class Scheduler {
 public:
  explicit Scheduler(const WorkGraph& graph)
      : items_(graph.items),
        loops_(graph.loops),
        states_(items_.size()),
        variables_(items_.size()),
        variable_of_(items_.size()) {
    std::iota(variable_of_.begin(), variable_of_.end(), 0);
    for (int i = 0; i < std::ssize(items_); ++i) {
      items_[i].ForEachPredecessor([&](int earlier) {
        const bool is_back_edge = items_[i].kind == Kind::kMerge && earlier > i &&
                                  items_[earlier].kind == Kind::kNextIteration;
        if (is_back_edge) return;
        states_[earlier].successors.push_back(i);
        ++states_[i].pending;
      });
      FindAccesses(i);
    }
  }

  std::vector<int> Run() {
    for (int i = 0; i < std::ssize(items_); ++i) {
      if (states_[i].pending == 0) ready_.push(i);
    }
    while (!ready_.empty() || !held_.empty()) {
      if (ready_.empty()) {
        const int forced = PickHeld();
        held_.erase(forced);
        Schedule(forced);
        continue;
      }
      const int item = ready_.top();
      ready_.pop();
      if (const int variable = AwaitedVariable(item); variable != kNone) {
        variables_[variable].held_writers.push_back(item);
        held_.insert(item);
      } else {
        Schedule(item);
      }
    }
    for (int i = 0; i < std::ssize(items_); ++i) {
      Require(states_[i].pending == 0 || items_[i].name.empty(),
              "node '{}' cannot run: a loop needs its own result to start", items_[i].name);
    }
    return std::move(order_);
  }

 private:
  struct State {
    std::vector<int> successors;
    int pending = 0;
    std::set<int> reads;  // variables, each named by the item that made its handle
    std::set<int> writes;
  };
  struct Variable {
    std::set<int> pending_readers;
    std::vector<int> held_writers;
  };

  // An item whose only input is a handle, like ReadVariableOp, may give the variable's own memory.
  static bool SharesVariable(const Item& item) {
    return item.inputs.size() == 1 && item.inputs[0].is_handle && !item.inputs[0].writes;
  }

  // A list counts as a variable, since only its last reader can edit it without a copy.
  bool IsList(Port port) const {
    const std::vector<DType>& outputs = items_[port.item].outputs;
    return outputs.size() == 1 && outputs[0] == DType::kVariant;
  }

  void FindAccesses(int index) {
    const Item& item = items_[index];
    State& state = states_[index];
    const bool passes_handle =
        !item.inputs.empty() && item.inputs[0].is_handle && item.inputs[0].source.item < index;
    if (passes_handle) variable_of_[index] = variable_of_[item.inputs[0].source.item];
    for (const Input& input : item.inputs) {
      if (input.is_handle || input.reads_ref || SharesVariable(items_[input.source.item])) {
        std::set<int>& accessed = input.writes ? state.writes : state.reads;
        accessed.insert(variable_of_[input.source.item]);
      } else if (IsList(input.source) && item.loop == kNoLoop && item.kind == Kind::kKernel) {
        const bool edits = &input == item.inputs.data() && !item.outputs.empty() &&
                           item.outputs[0] == DType::kVariant;
        (edits ? state.writes : state.reads).insert(input.source.item);
      }
    }
    for (const int variable : state.writes) state.reads.erase(variable);
    for (const int variable : state.reads) variables_[variable].pending_readers.insert(index);
    // A loop will run where its end falls, so an update outside must wait for that.
    for (int loop = item.loop; loop != kNoLoop; loop = loops_[loop].parent) {
      for (const int variable : state.reads) {
        states_[loops_[loop].end].reads.insert(variable);
        variables_[variable].pending_readers.insert(loops_[loop].end);
      }
    }
  }

  int AwaitedVariable(int item) const {
    for (const int variable : states_[item].writes) {
      if (!variables_[variable].pending_readers.empty()) return variable;
    }
    return kNone;
  }

  // Whether the readers that the writer is held for come after it anyway. Items depend on lower
  // ones, so the search goes upwards, and a reader that it passes does not depend on the writer.
  bool PrecedesItsReaders(int writer) const {
    constexpr size_t kLongestSearch = 256;  // bounds the planning time
    std::set<int> reached = {writer};
    auto next = reached.begin();
    for (const int variable : states_[writer].writes) {
      for (const int reader : variables_[variable].pending_readers) {
        for (; next != reached.end() && *next < reader; ++next) {
          if (reached.size() > kLongestSearch) return true;
          reached.insert(states_[*next].successors.begin(), states_[*next].successors.end());
        }
        if (!reached.contains(reader)) return false;
      }
    }
    return true;
  }

  // Only held writers are left, so one must go before some reader.
  int PickHeld() const {
    constexpr int kMostTries = 32;  // bounds the planning time
    if (held_.size() == 1) return *held_.begin();
    int tries = 0;
    for (auto writer = held_.begin(); writer != held_.end() && tries++ < kMostTries; ++writer) {
      if (PrecedesItsReaders(*writer)) return *writer;
    }
    return *held_.begin();
  }

  void Schedule(int item) {
    assert(states_[item].pending == 0);
    order_.push_back(item);
    for (const int read : states_[item].reads) {
      Variable& variable = variables_[read];
      variable.pending_readers.erase(item);
      if (!variable.pending_readers.empty()) continue;
      for (const int writer : std::exchange(variable.held_writers, {})) {
        if (held_.erase(writer) > 0) ready_.push(writer);
      }
    }
    for (const int successor : states_[item].successors) {
      if (--states_[successor].pending == 0) ready_.push(successor);
    }
  }

  const std::vector<Item>& items_;
  const std::vector<Loop>& loops_;
  std::vector<State> states_;
  std::vector<Variable> variables_;
  std::vector<int> variable_of_;  // for each item, the one that made the handle that it passes on
  std::priority_queue<int, std::vector<int>, std::greater<>> ready_;
  std::set<int> held_;
  std::vector<int> order_;
};

// Appends the items of `loop`, with those of each inner loop at the place of that loop's end.
void Nest(const WorkGraph& graph, const std::vector<std::vector<int>>& by_loop, int loop,
          std::vector<int>& order) {
  for (const int item : by_loop[loop]) {
    if (graph.items[item].kind == Kind::kLoopStart) continue;
    if (graph.items[item].kind == Kind::kLoopEnd) {
      order.push_back(graph.loops[graph.items[item].entered].start);
      Nest(graph, by_loop, graph.items[item].entered, order);
    }
    order.push_back(item);
  }
}

}  // namespace

void Order(const Planner& /*planner*/, WorkGraph& graph) {
  std::vector<std::vector<int>> by_loop(graph.loops.size());
  for (const int item : Scheduler(graph).Run()) by_loop[graph.items[item].loop].push_back(item);
  Nest(graph, by_loop, kNoLoop, graph.order);
}

}  // namespace opdock::internal
