#include "passes/work_graph.h"

#include "base/errors.h"

namespace opdock::internal {

KernelInstance::KernelInstance(const Kernel& kernel, const NodeView& node) {
  void* instance = kernel.abi.data;
  Destroy destroy{nullptr};
  if (kernel.abi.create != nullptr) {
    Check(kernel.abi.create(kernel.abi.data, node.get(), &instance));
    destroy.function = kernel.abi.destroy;
  }
  instance_ = {instance, destroy};
}

bool Fusion::is_complete() const {
  const auto is_unknown = [](const Input& input) { return input.source.item == kUnknown; };
  return std::ranges::none_of(
      parts, [&](const Part& part) { return std::ranges::any_of(part.inputs, is_unknown); });
}

bool Item::reads_variable() const {
  return kind == Kind::kKernel && fusion == nullptr && node->op_name == "ReadVariableOp" &&
         inputs.size() == 1;
}

bool Item::is_pure() const {
  const auto has_effect = [](const Node* part) {
    return part->op->Has(OD_OP_STATEFUL | OD_OP_WRITES | OD_OP_WAITS | OD_OP_HANDLE);
  };
  const auto holds_records = [](DType dtype) {
    return dtype == DType::kResource || dtype == DType::kVariant;
  };
  return kind == Kind::kKernel && !has_effect(node) &&
         (fusion == nullptr ||
          std::ranges::none_of(fusion->parts, has_effect, &Fusion::Part::node)) &&
         std::ranges::none_of(inputs, &Input::is_handle) &&
         std::ranges::none_of(outputs, holds_records);
}

int WorkGraph::OutputLoop(int item) const {
  const Item& producer = items[item];
  if (producer.kind == Kind::kEnter) return producer.entered;
  if (producer.kind == Kind::kExit) return loops[producer.loop].parent;
  return producer.loop;
}

std::set<int> WorkGraph::WrittenHandles() const {
  std::set<int> written;
  for (const Item& item : items) {
    for (const Input& input : item.inputs) {
      if (input.writes && item.kind == Kind::kKernel) written.insert(input.source.item);
    }
  }
  return written;
}

void WorkGraph::Prune() {
  assert(order.empty());  // it would name the old numbers
  std::vector<bool> needed(items.size());
  std::fill_n(needed.begin(), feed_count, true);
  std::vector<int> pending = targets;
  for (const Port& fetch : fetches) pending.push_back(fetch.item);
  while (!pending.empty()) {
    const int item = pending.back();
    pending.pop_back();
    if (needed[item]) continue;
    needed[item] = true;
    items[item].ForEachPredecessor([&](int earlier) { pending.push_back(earlier); });
  }

  std::vector<int> renumbered(items.size());
  std::vector<Item> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    renumbered[i] = static_cast<int>(kept.size());
    if (needed[i]) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
  for (Item& item : items) {
    for (Input& input : item.inputs) input.source.item = renumbered[input.source.item];
    for (int& control : item.controls) control = renumbered[control];
    for (int& earlier : item.after) earlier = renumbered[earlier];
  }
  for (Port& fetch : fetches) fetch.item = renumbered[fetch.item];
  for (int& target : targets) target = renumbered[target];
}

}  // namespace opdock::internal
