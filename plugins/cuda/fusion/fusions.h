// The fusions, which run sets of nodes as one kernel, or keep a node with the tensors that it
// reads.
#pragma once

#include "common/fuser.h"
#include "drivers/basics.h"

namespace gpu {

using common::Draft, common::kNone;

class Fuser : public common::Fuser {
 public:
  Fuser(od::Subgraph graph, const Settings& settings);

  // Of a node that is nothing but a MapOp.
  std::optional<MapOp> MapOpOf(const od::Node& node) const;
  // Whether this node makes bools from floats, which are on the GPU. Bools from integers, such as
  // a loop's condition, are on the host and must stay there.
  bool MakesMask(int node) const { return node >= 0 && makes_mask_[node]; }

 private:
  const Settings& settings_;
  std::vector<bool> makes_mask_;
};

void FuseLayerNorms(Fuser& fuser);
void FuseReductions(Fuser& fuser);
void FuseUpdates(Fuser& fuser);
void FuseCounters(Fuser& fuser);
void FuseFormulas(Fuser& fuser);
void FuseListSums(Fuser& fuser);

void RegisterFusions(od::Plugin& plugin, const Settings& settings);

}  // namespace gpu
