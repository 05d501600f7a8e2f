// AddN and ZerosLike of lists, which the gradient of a loop needs. They are claims because only a
// call shows whether a variant is a list of floats, and only a claim may decline then.
#include "drivers/lists.h"

#include "drivers/map.h"
#include "fusion/fusions.h"

namespace gpu {
namespace {

std::vector<List> ListsOfFloats(od::Call& call) {
  std::vector<List> lists = common::InputLists(call);
  if (std::ssize(lists) != call.input_count() || !IsFloat(lists[0].dtype()))
    od::Decline("the inputs are no lists of floats");
  return lists;
}

// A claim may decline only before it has changed anything, so this checks all that the sum will.
// Its time does not depend on the fullest list.
void RequireAddable(std::span<const List> lists) {
  const List* fullest = &*std::ranges::max_element(lists, {}, &List::window_size);
  common::PartialShape shape;
  for (const List& list : lists) {
    od::Require(list.dtype() == fullest->dtype() && list.size() == fullest->size(),
                "the lists differ");
    if (const auto own = list.element_shape()) common::Refine(shape, *own, "a list's");
    for (int64_t i = list.window_begin(); &list != fullest && i < list.window_end(); ++i) {
      const std::optional<od::Tensor> addend = list.Find(i);
      for (const List& other : lists) {
        const std::optional<od::Tensor> element = other.Find(i);
        if (addend && element) RequireDims(*addend, element->dims(), "each addend");
      }
    }
  }
}

struct AddLists {
  void operator()(od::Call& call) const {
    const std::vector<List> lists = ListsOfFloats(call);
    RequireAddable(lists);
    common::OutputSum(call, lists, [&](const List& sum, int64_t index, od::Tensor addend) {
      const od::Tensor old = sum.Find(index).value();
      const od::Tensor total = call.Temporary(addend.dtype(), addend.dims());
      Map(call, MapOp::kAdd, {OnDevice(call, old), OnDevice(call, addend)}, total);
      sum.Store(index, total);
    });
  }
};

struct ZerosLikeList {
  void operator()(od::Call& call) const {
    const List list = ListsOfFloats(call)[0];
    const List zeros = List::New(call, list.dtype(), list.element_shape());
    zeros.Resize(list.size());
    std::optional<od::Tensor> shared;  // by neighbours of one shape
    for (int64_t i = list.window_begin(); i < list.window_end(); ++i) {
      const std::optional<od::Tensor> element = list.Find(i);
      if (!element) continue;
      if (!shared || !od::SameDims(shared->dims(), element->dims())) {
        shared = call.Temporary(list.dtype(), element->dims());
        Zero(call, *shared);
      }
      zeros.Store(i, *shared);
    }
    call.OutputHandle(0, zeros.record());
  }
};

}  // namespace

void FuseListSums(Fuser& fuser) {
  const od::Subgraph& graph = fuser.graph();
  for (int node = 0; node < graph.size(); ++node) {
    const od::Node view = graph.node(node);
    if (!fuser.is_free(node) || (view.op() != "AddN" && view.op() != "ZerosLike") ||
        view.output(0).dtype() != OD_VARIANT)
      continue;
    Draft draft(graph, {node});
    for (int i = 0; i < view.input_count(); ++i) draft.Input({node, i});
    draft.Output({node, 0});
    if (std::ssize(draft.selection().inputs) != view.input_count()) continue;  // one comes twice
    if (view.op() == "AddN") {
      fuser.Claim(draft, AddLists());
    } else {
      fuser.Claim(draft, ZerosLikeList());
    }
  }
}

}  // namespace gpu
