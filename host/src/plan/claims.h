// Lets plugins take sets of items, and replaces each set by one item.
#pragma once

#include <functional>

#include "plan/work_graph.h"

namespace opdock::internal {

class Claims {
 public:
  explicit Claims(WorkGraph& graph);

  // Shows the graph to the plugin's claimers. They may take the items for which `is_free` holds.
  void Offer(const Plugin& plugin, const std::function<bool(int item)>& is_free);
  // The kernel that runs this item together with others, if any.
  const Kernel* KernelOf(int item) const;
  // Rewrites the graph, which renumbers its items.
  void Apply();

 private:
  struct View;
  struct Group {
    std::vector<int> members;
    std::vector<Port> outputs;
    Item item;
  };

  friend void AddClaimEntries(od_host& host);
  void Accept(const View& view, const od_claim& claim, std::shared_ptr<const Kernel> kernel);
  bool LeavesAndReturns(const std::vector<int>& members) const;

  WorkGraph& graph_;
  std::vector<std::vector<int32_t>> use_counts_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;  // for each item; negative for none
  // For each item, the lowest member of any group that spans it. No path leads further back.
  std::vector<int> reach_;
};

}  // namespace opdock::internal
