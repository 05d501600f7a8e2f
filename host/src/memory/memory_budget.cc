#include "memory/memory_budget.h"

#include "base/errors.h"

namespace opdock::internal {

bool MemoryBudget::TryCharge(size_t bytes) {
  size_t used = used_;
  do {
    if (bytes > limit_ || used > limit_ - bytes) return false;
  } while (!used_.compare_exchange_weak(used, used + bytes));
  for (size_t peak = peak_; peak < used + bytes;) peak_.compare_exchange_weak(peak, used + bytes);
  return true;
}

void MemoryBudget::Charge(size_t bytes) {
  if (TryCharge(bytes)) return;
  if (bytes <= limit_) {
    const MutexLock lock(mutex_);
    for (const auto drop : {&IdleMemory::DropIdle, &IdleMemory::DropPlans}) {
      for (IdleMemory* holder : holders_) {
        (holder->*drop)();
        if (TryCharge(bytes)) return;
      }
    }
  }
  Fail(
      Code::kResourceExhausted,
      "cannot allocate {} bytes: {} are in use, and the limit is {}. Use smaller batches, or raise "
      "`memory_limit` in the config",
      bytes, used(), limit());
}

void MemoryBudget::Add(IdleMemory& holder) {
  const MutexLock lock(mutex_);
  holders_.insert(&holder);
}

void MemoryBudget::Remove(IdleMemory& holder) {
  const MutexLock lock(mutex_);
  holders_.erase(&holder);
}

}  // namespace opdock::internal
