// A claim's nodes as its `compile` sees them, with the shapes that one call's inputs give them.
#pragma once

#include "passes/work_graph.h"

namespace opdock::internal {

class Compilation {
 public:
  // Throws if a shape function refuses these inputs. The fusion must be complete.
  Compilation(Library& library, const Fusion& fusion, const Plugin& plugin,
              std::span<const ValueInfo> inputs);
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;

  static const Compilation& Of(const od_compilation* raw) {
    return *reinterpret_cast<const Handle*>(raw)->compilation;
  }
  const od_compilation* get() const { return &handle_.raw; }
  const Plugin& plugin() const { return plugin_; }
  bool knows_all_shapes() const;
  // See hash_compilation in <opdock/plugin.h>.
  const std::string& Hash() const;

 private:
  struct Handle {
    od_compilation raw;
    const Compilation* compilation;
  };
  struct Entry {
    Node node;
    std::optional<NodeView> view;
    std::vector<od_edge> inputs;
    std::vector<uint8_t> frozen_inputs;
    std::vector<int32_t> use_counts;
    od_subgraph_node raw{};
  };

  void AddPart(Library& library, const Fusion& fusion, const Fusion::Part& part);

  const Plugin& plugin_;
  Node outside_;  // its outputs are the kernel's inputs
  std::optional<NodeView> outside_view_;
  std::deque<Entry> entries_;
  std::vector<const od_subgraph_node*> nodes_;
  std::vector<od_edge> outputs_;
  od_subgraph graph_{};
  Handle handle_{};
  mutable std::string hash_;  // once it was asked for
};

void AddCompilationEntries(od_host& host);

}  // namespace opdock::internal
