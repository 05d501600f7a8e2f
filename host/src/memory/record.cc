#include "memory/record.h"

using opdock::Tensor;

// Variants may nest to any depth, so the outermost frees the contents of the others in a loop.
od_record::~od_record() {
  thread_local std::vector<std::deque<Tensor>>* postponed = nullptr;
  if (postponed != nullptr) {
    postponed->push_back(std::move(tensors));
    return;
  }
  std::vector<std::deque<Tensor>> contents;
  postponed = &contents;
  tensors.clear();
  while (!contents.empty()) {
    const std::deque<Tensor> last = std::move(contents.back());
    contents.pop_back();
  }
  postponed = nullptr;
}

void od_record::ChargeFor(size_t places, size_t bytes,
                          const std::shared_ptr<opdock::internal::MemoryBudget>& budget) {
  constexpr size_t kUncountedBytes = 4096;
  const size_t total = places * sizeof(Tensor) + std::min(bytes, SIZE_MAX / 2);
  if (!charge && total < kUncountedBytes) return;
  if (!charge) charge.emplace(budget);
  charge->Set(total);
}
