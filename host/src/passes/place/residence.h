// Which device runs a kernel, and in which memory its arguments are.
#pragma once

#include "passes/passes.h"

namespace opdock::internal {

// What a node's device string, such as "/job:worker/device:GPU:1" or "/cpu:0", or a rule asks for.
struct DeviceWish {
  static DeviceWish Parse(std::string_view text);

  bool names_accelerator() const { return !name.empty() && name != "CPU"; }
  // Null stands for the CPU.
  bool Allows(const Device* device) const;

  std::string name;  // in capitals; empty for any
  int ordinal = -1;
};

// The first device that the session may use and the wish allows: one with this name, where the
// plugin's own come first; or with no name, one of the plugin's own.
Device* FindDevice(const Planner& planner, const Plugin& plugin, std::string_view name,
                   const DeviceWish& wish);

// For an item that has its kernel.
Residence ResidenceOf(const Item& item, Device* device);

// For each item, its inputs with the copies that they are expected to need. A variable counts as
// being where the plan's kernels leave it.
std::vector<std::vector<Placement::Input>> DescribeInputs(const WorkGraph& graph);

}  // namespace opdock::internal
