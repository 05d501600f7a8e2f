// An optimizer that is spelled as element-wise nodes and assignments, as Keras 3 does, in one pass
// and in place.
//
// An update grows backwards from its last assignment. It takes the nodes that only it reads, and an
// earlier assignment if it holds the next access to that variable. So it gives no tensor, and the
// host can hold it back like the assignments themselves.

#include <set>

#include "fusion/formula_builder.h"

namespace tuned {
namespace {

bool IsAssignment(const od::Node& node) {
  const std::string_view op = node.op();
  return (op == "AssignVariableOp" || op == "AssignAddVariableOp" || op == "AssignSubVariableOp") &&
         node.Type("dtype") == OD_FLOAT32;
}

bool IsRead(const od::Node& node) { return node.op() == "ReadVariableOp" && GivesFloats(node); }

class Updates {
 public:
  explicit Updates(Fuser& fuser)
      : fuser_(fuser), graph_(fuser.graph()), update_of_(graph_.size(), kNone) {
    for (int node = graph_.size(); node-- > 0;) {
      if (!fuser.is_free(node)) continue;
      const bool assigns = IsAssignment(graph_.node(node));
      int update = assigns ? UpdateOfNextAccess(node) : UpdateOfReaders(node);
      const int values = Formula::MostValuesOf(graph_.node(node));
      if (update != kNone && updates_[update].values + values > Formula::kMostValues)
        update = kNone;
      if (update == kNone && !assigns) continue;
      if (update == kNone) {
        update = static_cast<int>(updates_.size());
        updates_.emplace_back();
      }
      update_of_[node] = update;
      updates_[update].nodes.insert(node);
      updates_[update].values += values;
    }
  }

  void ClaimAll() {
    for (const Update& update : updates_) Claim(update.nodes);
  }

 private:
  struct Update {
    std::set<int> nodes;
    int values = 0;  // at most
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
    const bool fits = IsRead(view) || (HasFormula(fuser_, node) && !Formula::IsSelect(view));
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

  void Claim(const std::set<int>& nodes) {
    Draft draft(graph_);
    FormulaBuilder builder(fuser_, draft);
    bool computes = false;
    bool needs_old_value = false;  // else an assignment may as well share its operand's memory
    for (const int node : nodes) {
      const od::Node view = graph_.node(node);
      if (IsAssignment(view)) {
        builder.AddAssignment(node);
        needs_old_value |= view.op() != "AssignVariableOp";
      } else if (!IsRead(view)) {
        builder.Add(node);
        computes = true;
      } else if (Holds(nodes, node)) {
        builder.AddRead(node);
        needs_old_value = true;
      }
    }
    if (computes && needs_old_value)
      fuser_.Claim(draft, Evaluator(std::move(builder).Finish(), fuser_.context()));
  }

  Fuser& fuser_;
  const od::Subgraph& graph_;
  std::vector<int> update_of_;
  std::vector<Update> updates_;
};

}  // namespace

void FuseUpdates(Fuser& fuser) { Updates(fuser).ClaimAll(); }

}  // namespace tuned
