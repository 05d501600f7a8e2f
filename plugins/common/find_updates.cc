// An update grows backwards from its last assignment. It takes the nodes that only it reads, and an
// earlier assignment if it holds the next access to that variable. So it gives no tensor, and the
// host can hold it back like the assignments themselves.

#include "common/find_updates.h"

#include <set>

namespace common {
namespace {

class Updates {
 public:
  Updates(const Fuser& fuser, const UpdateLimits& limits)
      : fuser_(fuser), limits_(limits), graph_(fuser.graph()), update_of_(graph_.size(), kNone) {
    for (int node = graph_.size(); node-- > 0;) {
      if (!fuser.is_free(node)) continue;
      const bool assigns = IsAssignment(graph_.node(node));
      int update = assigns ? UpdateOfNextAccess(node) : UpdateOfReaders(node);
      const int cost = limits.cost(graph_.node(node));
      if (update != kNone && updates_[update].cost + cost > limits.most_cost) update = kNone;
      if (update == kNone && !assigns) continue;
      if (update == kNone) {
        update = static_cast<int>(updates_.size());
        updates_.emplace_back();
      }
      update_of_[node] = update;
      updates_[update].nodes.insert(node);
      updates_[update].cost += cost;
    }
  }

  std::vector<std::vector<int>> All() const {
    std::vector<std::vector<int>> all;
    for (const Update& update : updates_) {
      std::vector<int> nodes;
      std::ranges::copy_if(update.nodes, std::back_inserter(nodes), [&](int node) {
        return !IsRead(graph_.node(node)) || Holds(update.nodes, node);
      });
      if (IsWorthFusing(nodes)) all.push_back(std::move(nodes));
    }
    return all;
  }

 private:
  struct Update {
    std::set<int> nodes;
    int cost = 0;
  };

  bool SharesHandle(int node, int other) const {
    const od::Node view = graph_.node(other);
    return (IsRead(view) || IsAssignment(view)) &&
           graph_.source(other, 0) == graph_.source(node, 0);
  }

  int UpdateOfNextAccess(int assignment) const {
    const std::vector<int>& followers = fuser_.followers(assignment);
    const bool has_next = !followers.empty() && SharesHandle(assignment, followers[0]);
    return has_next ? update_of_[followers[0]] : kNone;
  }

  int UpdateOfReaders(int node) const {
    const std::vector<int>& readers = fuser_.readers(node);
    if (readers.empty() || update_of_[readers[0]] == kNone) return kNone;
    const od::Node view = graph_.node(node);
    const auto is_inside = [&](int reader) { return update_of_[reader] == update_of_[readers[0]]; };
    const bool fits = IsRead(view) || limits_.computes(node);
    const bool joins = fits && !fuser_.is_frozen(node) && fuser_.IsReadOnlyByNodes(node) &&
                       std::ranges::all_of(readers, is_inside);
    return joins ? update_of_[readers[0]] : kNone;
  }

  // A read stays outside if the update does not assign its variable. So it does if no edge puts it
  // after the assignment before it, since the host would then let it see the old value.
  bool Holds(const std::set<int>& nodes, int read) const {
    int before = kNone;
    bool is_assigned = false;
    for (const int node : nodes) {
      if (!IsAssignment(graph_.node(node)) || !SharesHandle(read, node)) continue;
      is_assigned = true;
      if (node < read) before = node;
    }
    return before == kNone ? is_assigned : std::ranges::count(graph_.controls(read), before) > 0;
  }

  bool IsWorthFusing(std::span<const int> nodes) const {
    bool computes = false;
    bool needs_old_value = false;  // else an assignment may as well share its operand's memory
    for (const int node : nodes) {
      const od::Node view = graph_.node(node);
      const bool is_access = IsAssignment(view) || IsRead(view);
      computes |= !is_access;
      needs_old_value |= is_access && view.op() != "AssignVariableOp";
    }
    return computes && needs_old_value;
  }

  const Fuser& fuser_;
  const UpdateLimits& limits_;
  const od::Subgraph& graph_;
  std::vector<int> update_of_;
  std::vector<Update> updates_;
};

}  // namespace

bool IsAssignment(const od::Node& node) {
  const std::string_view op = node.op();
  return (op == "AssignVariableOp" || op == "AssignAddVariableOp" || op == "AssignSubVariableOp") &&
         node.Type("dtype") == OD_FLOAT32;
}

bool IsRead(const od::Node& node) { return node.op() == "ReadVariableOp" && GivesFloats(node); }

std::vector<std::vector<int>> FindUpdates(const Fuser& fuser, const UpdateLimits& limits) {
  return Updates(fuser, limits).All();
}

}  // namespace common
