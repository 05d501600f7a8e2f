// The fusions, which run sets of nodes as one kernel. That saves a pass over memory for each node.

#include "fusion/fuser.h"

namespace tuned {
namespace {

struct Fusion {
  std::string_view name;  // for the option `unfuse`
  void (*fuse)(Fuser&);   // null for a part of another
};

// In order of precedence.
constexpr auto kFusions = std::to_array<Fusion>({
    {"layer_norm", FuseLayerNorms}, {"attention", FuseAttention},
    {"loop_input", FuseLoopInputs}, {"layer", FuseLayers},
    {"prologue", nullptr},          {"pad", nullptr},
    {"transpose", nullptr},         {"epilogue", nullptr},
    {"concatenation", nullptr},     {"subsampling", nullptr},
    {"expansion", nullptr},         {"integer_layer", FuseIntegerLayers},
    {"row_fold", FuseRowFolds},     {"relu_backprop", FuseReluBackprops},
    {"update", FuseUpdates},        {"formula", FuseFormulas},
    {"broadcast", nullptr},         {"summary", nullptr},
    {"activation", nullptr},        {"split", nullptr},
});

od_status* Inspect(void* context, od_subgraph* raw) noexcept {
  return od::Guard([&] {
    Fuser fuser(od::Subgraph(raw), *static_cast<const Context*>(context));
    for (const auto& [name, fuse] : kFusions) {
      if (fuse != nullptr && fuser.Uses(name)) fuse(fuser);
    }
  });
}

}  // namespace

void RegisterFusions(od::Plugin& plugin, const Context& context) {
  std::string names;
  for (const Fusion& fusion : kFusions) names += od::Text(names.empty() ? "" : ", ", fusion.name);
  for (const std::string& name : context.unfused) {
    od::Require(std::ranges::count(kFusions, name, &Fusion::name) > 0, "option 'unfuse' names '",
                name, "', but the fusions are ", names);
  }
  plugin.Claimer(Inspect, const_cast<Context*>(&context));
}

}  // namespace tuned
