// Lets plugins take sets of items, and replaces each set by one item.
#pragma once

#include <functional>

#include "passes/place/liveness.h"

namespace opdock::internal {

class Claims {
 public:
  explicit Claims(WorkGraph& graph);

  // Shows the graph to the plugin's claimers. They may take the items for which `is_free` holds. A
  // claim runs on the device that `device_for` gives its kernel and all its items.
  using DeviceFor = std::function<Device*(const Kernel& kernel, int item)>;
  void Offer(const Plugin& plugin, const std::function<bool(int item)>& is_free,
             const DeviceFor& device_for);
  // The kernel that runs this item together with others, if any.
  const Kernel* KernelOf(int item) const;
  Device* DeviceOf(int claimed_item) const {
    return groups_[group_of_[claimed_item]].item.residence.device;
  }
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
  Fusion Describe(const Group& group, const od_claim& claim) const;
  bool LiveTogether(const Group& group) const;
  bool LeavesAndReturns(const std::vector<int>& members) const;

  WorkGraph& graph_;
  std::vector<std::vector<int32_t>> use_counts_;
  std::vector<Conditions> conditions_;
  std::vector<int32_t> phases_;
  std::vector<bool> is_awaited_;  // by a control edge, or as a target
  std::vector<Group> groups_;
  std::vector<int> group_of_;  // for each item; negative for none
  // For each item, the lowest member of any group that spans it. No path leads further back.
  std::vector<int> reach_;
};

// Fills in the ABI's function with which a claimer takes nodes.
void AddClaimEntries(od_host& host);

}  // namespace opdock::internal
