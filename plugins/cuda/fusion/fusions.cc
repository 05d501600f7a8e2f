#include "fusion/fusions.h"

namespace gpu {
namespace {

od_status* Inspect(void* settings, od_subgraph* raw) noexcept {
  return od::Guard([&] {
    Fuser fuser(od::Subgraph(raw), *static_cast<const Settings*>(settings));
    // In order of precedence.
    FuseLayerNorms(fuser);
    FuseReductions(fuser);
    FuseUpdates(fuser);
    FuseCounters(fuser);
    FuseFormulas(fuser);
    FuseListSums(fuser);
  });
}

}  // namespace

Fuser::Fuser(od::Subgraph graph, const Settings& settings)
    : common::Fuser(graph, kDeviceName), settings_(settings), makes_mask_(graph.size()) {
  for (int node = 0; node < graph.size(); ++node) {
    const od::Node view = graph.node(node);
    if (!is_free(node) || view.output_count() != 1 || view.output(0).dtype() != OD_BOOL) continue;
    const bool passes_on =
        view.op().starts_with("Logical") || view.op() == "Any" || view.op() == "All";
    for (int i = 0; i < view.input_count(); ++i) {
      const bool compares = MapOpOf(view) && IsFloat(view.input(i).dtype());
      if (compares || (passes_on && MakesMask(graph.source(node, i).node)))
        makes_mask_[node] = true;
    }
  }
}

std::optional<MapOp> Fuser::MapOpOf(const od::Node& node) const {
  const auto found = settings_.map_ops->find(node.op());
  if (found == settings_.map_ops->end()) return std::nullopt;
  return found->second;
}

void RegisterFusions(od::Plugin& plugin, const Settings& settings) {
  plugin.Claimer(Inspect, const_cast<Settings*>(&settings));
}

}  // namespace gpu
