// An optimizer's count of steps, which is a scalar int64 variable. On the GPU it is held back with
// the weights when a run fails. All other integers stay on the host, where shapes and loops need
// them.
#include "fusion/fusions.h"

namespace gpu {
namespace {

using common::Op, common::Pattern, od::pattern::Any, od::pattern::Constant;

uint64_t* CountIn(od::Tensor tensor) {
  if (tensor.rank() != 0 || tensor.dtype() != OD_INT64) od::Decline("a count is no int64 scalar");
  return reinterpret_cast<uint64_t*>(Address(tensor));
}

struct AddCounts {
  void operator()(od::Call& call) const {
    CountArgs args{CountIn(call.input(0)), CountIn(call.input(1))};
    args.result = CountIn(call.Output(0, {}));
    Launch(call, CountKernel(), 1, args);
  }
};

struct AssignCount {
  void operator()(od::Call& call) const {
    const uint64_t* value = CountIn(call.input(1));
    const od::Record variable = LockVariable(call, od::Access::kWrite);
    if (!variable.Find(0)) od::Decline("the variable has no value yet");
    CountIn(variable.Read());
    uint64_t* count = CountIn(variable.Write());
    Launch(call, CountKernel(), 1,
           CountArgs{value, adds ? count : nullptr, count, StreamOf(call).fault_flag()});
  }

  bool adds;
};

bool IsCount(od::Info info) {
  return info.dtype() == OD_INT64 && info.shape().has_rank() && info.shape().rank() == 0;
}

Draft DraftOf(const od::Subgraph& graph, int node) {
  Draft draft(graph, {node});
  for (const int input : {0, 1}) draft.Input({node, input});
  if (graph.node(node).output_count() > 0) draft.Output({node, 0});
  return draft;
}

}  // namespace

void FuseCounters(Fuser& fuser) {
  static const Pattern kNext = Op("Add|AddV2", {Op("ReadVariableOp", {Any()}), Constant()});
  const od::Subgraph& graph = fuser.graph();
  const auto is_next = [&](int node) {
    return node >= 0 && IsCount(graph.node(node).output(0)) && !fuser.is_frozen(node) &&
           kNext.MatchAt(graph, node);
  };
  for (int node = 0; node < graph.size(); ++node) {
    const od::Node view = graph.node(node);
    if (!fuser.is_free(node) || view.input_count() != 2 || !IsCount(view.input(1))) continue;
    const bool adds = view.op() == "AssignAddVariableOp";
    if (adds || (view.op() == "AssignVariableOp" && is_next(graph.source(node, 1).node))) {
      fuser.Claim(DraftOf(graph, node), AssignCount{adds});
    } else if (view.output_count() == 1 && is_next(node)) {
      fuser.Claim(DraftOf(graph, node), AddCounts());
    }
  }
}

}  // namespace gpu
