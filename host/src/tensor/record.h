// State that outlives kernels: variables, accumulators, random counters, variants.
#pragma once

#include <opdock/tensor.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <shared_mutex>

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

  const std::string type;
  const std::string name;

  std::shared_mutex mutex;  // guards the rest
  uint64_t version = 0;
  std::deque<opdock::Tensor> tensors;  // growing it moves none that a kernel points to
  std::vector<std::max_align_t> storage;
  size_t byte_count = 0;
  std::vector<opdock::internal::Waiter> waiters;  // first come first
};

namespace opdock::internal {

using Record = od_record;

// A session's named records. Thread-safe.
class RecordTable {
 public:
  std::shared_ptr<Record> Open(const std::string& type, const std::string& container,
                               const std::string& name) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Record>& record = records_[{type, container, name}];
    if (record == nullptr) record = std::make_shared<Record>(type, name);
    return record;
  }

 private:
  std::mutex mutex_;
  std::map<std::array<std::string, 3>, std::shared_ptr<Record>> records_;
};

}  // namespace opdock::internal
