#include "exec/folded_values.h"

namespace opdock::internal {

// Addresses tell the nodes apart. Whoever holds the outputs also holds a plan that has these nodes.
FoldedValues::Key FoldedValues::KeyOf(const Step& step, std::span<const int64_t> inputs) {
  Key key(inputs.begin(), inputs.end());
  const auto add = [&](const void* address) { key.push_back(reinterpret_cast<intptr_t>(address)); };
  add(step.node);
  add(step.kernel->plugin);
  key.insert(key.end(), step.output_is_read.begin(), step.output_is_read.end());
  if (step.fusion == nullptr) return key;
  for (const Fusion::Part& part : step.fusion->parts) {
    add(part.node);
    for (const Input& input : part.inputs)
      key.insert(key.end(), {input.source.item, input.source.index});
  }
  std::ranges::for_each(step.fusion->constants, add);
  for (const Port& output : step.fusion->outputs)
    key.insert(key.end(), {output.item, output.index});
  return key;
}

FoldedValues::Outputs FoldedValues::Find(const Key& key) const {
  const MutexLock lock(mutex_);
  const auto found = values_.find(key);
  return found != values_.end() ? found->second.lock() : nullptr;
}

FoldedValues::Outputs FoldedValues::Add(Key key, std::span<const Tensor> outputs) {
  const MutexLock lock(mutex_);
  if (values_.size() >= next_sweep_) {
    std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * values_.size() + 16;
  }
  auto& entry = values_[std::move(key)];
  if (Outputs earlier = entry.lock()) return earlier;
  const auto added = std::make_shared<const std::vector<Tensor>>(outputs.begin(), outputs.end());
  entry = added;
  return added;
}

}  // namespace opdock::internal
