// State that outlives kernels: variables, accumulators, random counters, variants.
#pragma once

#include <opdock/tensor.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <shared_mutex>

#include "memory/memory_budget.h"

namespace opdock::internal {

// Wakes a session's blocked runs. A run reads `epoch` before it tries its waiting kernels, and
// sleeps only while that value stands, so no change is missed.
struct Signal {
  void Raise() {
    {
      const std::lock_guard lock(mutex);
      ++epoch;
    }
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<uint64_t> epoch = 0;
};

struct Waiter {
  const void* call;  // identifies it across retries
  Signal* signal;
};

}  // namespace opdock::internal

struct od_record : std::enable_shared_from_this<od_record> {
  od_record(std::string record_type, std::string record_name)
      : type(std::move(record_type)), name(std::move(record_name)) {}
  ~od_record();

  // Comes before it takes on this size. Throws at the memory limit.
  void ChargeFor(size_t places, size_t bytes,
                 const std::shared_ptr<opdock::internal::MemoryBudget>& budget);
  void CopyContents(const od_record& source) {
    tensors = source.tensors;
    storage = source.storage;
    byte_count = source.byte_count;
  }
  // A variable's value, or null.
  opdock::Tensor* value() {
    return is_variable && !tensors.empty() && tensors[0] ? &tensors.front() : nullptr;
  }

  const std::string type;
  const std::string name;
  const bool is_variable = type == OD_VARIABLE_TYPE;
  bool is_scratch = false;  // it belongs to a rehearsal, which may change no other

  std::atomic<uint64_t> version = 0;   // changed under the lock, and readable without
  std::shared_mutex mutex;             // guards the rest
  std::deque<opdock::Tensor> tensors;  // growing it moves none that a kernel points to
  std::vector<std::max_align_t> storage;
  size_t byte_count = 0;
  std::vector<opdock::internal::Waiter> waiters;  // first come first
  std::optional<opdock::internal::MemoryCharge> charge;
};

namespace opdock::internal {

using Record = od_record;

// A session's named records. Thread-safe.
class RecordTable {
 public:
  explicit RecordTable(bool is_scratch = false) : is_scratch_(is_scratch) {}

  std::shared_ptr<Record> Open(const std::string& type, const std::string& container,
                               const std::string& name) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Record>& record = records_[{type, container, name}];
    if (record == nullptr) record = New(type, name);
    return record;
  }
  // One that has no place in the table.
  std::shared_ptr<Record> New(const std::string& type, const std::string& name) const {
    auto record = std::make_shared<Record>(type, name);
    record->is_scratch = is_scratch_;
    return record;
  }
  std::vector<std::shared_ptr<Record>> All() {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_ptr<Record>> all;
    all.reserve(records_.size());
    for (const auto& [key, record] : records_) all.push_back(record);
    return all;
  }
  // Adds copies of the records of `source` that this table lacks and for which `wanted` holds.
  // Tensors are shared until written.
  template <class Predicate>
  void CopyFrom(RecordTable& source, const Predicate& wanted) {
    std::unique_lock lock(source.mutex_);
    const auto originals = source.records_;
    lock.unlock();
    for (const auto& [key, original] : originals) {
      const std::shared_lock reading(original->mutex);
      if (records_.contains(key) || !wanted(*original)) continue;
      (records_[key] = New(original->type, original->name))->CopyContents(*original);
    }
  }

 private:
  const bool is_scratch_;
  std::mutex mutex_;
  std::map<std::array<std::string, 3>, std::shared_ptr<Record>> records_;
};

}  // namespace opdock::internal
