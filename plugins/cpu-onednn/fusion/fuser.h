// The fusions of this plugin, and what they share beyond common/fuser.h.
#pragma once

#include "common/fuser.h"
#include "narrow/widening.h"

namespace tuned {

using common::Draft, common::kNone, common::Plus, common::Times;
using common::GivesFloats, common::IsChannelsLast;
using od::pattern::Any, od::pattern::Constant, od::pattern::OneOf, od::pattern::Op;
using od::pattern::Match, od::pattern::Pattern, od::pattern::Scalar;

inline bool GivesAnyFloats(const od::Node& node) { return IsAnyFloat(node.output(0).dtype()); }

class Fuser : public common::Fuser {
 public:
  Fuser(od::Subgraph graph, const Context& context) : common::Fuser(graph), context_(context) {}

  const Context& context() const { return context_; }
  // Whether the config leaves the fusion of this name on.
  bool Uses(std::string_view fusion) const {
    return std::ranges::count(context_.unfused, fusion) == 0;
  }

 private:
  const Context& context_;
};

// Each of these claims all that it finds. fusions.cc gives their order.
void FuseAttention(Fuser& fuser);
void FuseLayerNorms(Fuser& fuser);
void FuseLoopInputs(Fuser& fuser);
void FuseLayers(Fuser& fuser);
void FuseIntegerLayers(Fuser& fuser);
void FuseRowFolds(Fuser& fuser);
void FuseReluBackprops(Fuser& fuser);
void FuseUpdates(Fuser& fuser);
void FuseFormulas(Fuser& fuser);

}  // namespace tuned
