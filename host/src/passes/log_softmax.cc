// Turns Log(Softmax(x)) into LogSoftmax(x), which stays finite where a probability underflows.
// TensorFlow does so and models rely on it, so no config turns this off.
//
// Needs: no kernels yet. Gives: the Log's item with a new node. The Softmax stays if others read
// it.

#include "passes/passes.h"

namespace opdock::internal {
namespace {

bool Runs(const Item& item, std::string_view op) {
  return item.kind == Kind::kKernel && item.node->op_name == op && item.inputs.size() == 1;
}

}  // namespace

void FoldLogOfSoftmax(const Planner& planner, WorkGraph& graph) {
  std::shared_ptr<Body> added;
  for (Item& log : graph.items) {
    if (!Runs(log, "Log")) continue;
    const Item& softmax = graph.items[log.inputs[0].source.item];
    if (!Runs(softmax, "Softmax")) continue;

    if (added == nullptr) added = std::make_shared<Body>(planner.library, "");
    const ValueInfo& logits = softmax.node->inputs[0].info();
    const Node& argument = added->nodes.AddArgument({.dtype = logits.dtype, .shape = logits.shape});
    log.node = &added->nodes.Add(
        {.op = "LogSoftmax", .inputs = {{&argument, 0}}, .device = log.node->device});
    log.inputs = softmax.inputs;
    log.controls.insert(log.controls.end(), softmax.controls.begin(), softmax.controls.end());
  }
  if (added == nullptr) return;
  graph.bodies.push_back(std::move(added));
  graph.Prune();
}

}  // namespace opdock::internal
