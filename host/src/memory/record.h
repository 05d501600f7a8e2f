// State that outlives kernels: variables, accumulators, random counters, variants.
#pragma once

#include <opdock/tensor.h>

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <shared_mutex>

#include "memory/tensor_access.h"

namespace opdock::internal {

// Wakes a session's blocked runs. A run reads `epoch` before it tries its waiting kernels, and
// sleeps only while that value stands, so no change is missed.
struct Signal {
  void Raise() {
    const MutexLock lock(mutex);
    ++epoch;
    changed.notify_all();
  }

  Mutex mutex;
  ConditionVariable changed;
  std::atomic<uint64_t> epoch = 0;  // changed under the mutex, and readable without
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
    device = source.device;
  }
  // A variable's value, or null.
  opdock::Tensor* value() {
    if (!is_variable || tensors.empty() || !tensors[0]) return nullptr;
    return &tensors.front();
  }

  const std::string type;
  const std::string name;
  const bool is_variable = type == OD_VARIABLE_TYPE;
  // The bundled plugins' variants, whose tensors may be on a device. A resource, which has a name,
  // is never one, since nothing would bring its tensors back for a kernel on the host.
  const bool is_container = name.empty() && (type == "list" || type == "optional");
  bool is_scratch = false;  // it belongs to a rehearsal, which may change no other

  std::atomic<uint64_t> version = 0;  // changed under the lock, and readable without

  // Guards the rest. A kernel picks the records to lock as it runs, which no compiler can check, so
  // Call::Change does.
  std::shared_mutex mutex;
  std::deque<opdock::Tensor> tensors;  // growing it moves none that a kernel points to
  // Of a container: the device that may hold some of its tensors.
  const opdock::internal::Device* device = nullptr;
  std::vector<std::max_align_t> storage;
  size_t byte_count = 0;
  std::vector<opdock::internal::Waiter> waiters;  // first come first
  std::optional<opdock::internal::MemoryCharge> charge;
};

namespace opdock::internal {

using Record = od_record;

// The record in a tensor of one handle or one variant, as `dtype` says. Null for any other tensor.
inline Record* RecordIn(const Tensor& tensor, DType dtype = DType::kResource) {
  if (tensor.dtype() != dtype || tensor.size() != 1) return nullptr;
  return *static_cast<Record* const*>(TensorAccess::Raw(tensor)->data);
}

// A session's named records. Thread-safe.
class RecordTable {
 public:
  explicit RecordTable(bool is_scratch = false) : is_scratch_(is_scratch) {}

  std::shared_ptr<Record> Open(const std::string& type, const std::string& container,
                               const std::string& name);
  // One that has no place in the table.
  std::shared_ptr<Record> New(const std::string& type, const std::string& name) const;
  std::vector<std::shared_ptr<Record>> All() const;
  // Adds copies of the records of `source` that this table lacks and for which `wanted`, if given,
  // holds. Tensors are shared until written.
  void CopyFrom(const RecordTable& source, bool (*wanted)(const Record&) = nullptr);
  using Map = std::map<std::array<std::string, 3>, std::shared_ptr<Record>>;
  Map Snapshot() const;

 private:
  const bool is_scratch_;
  mutable Mutex mutex_;
  Map records_ OPDOCK_GUARDED_BY(mutex_);  // by type, container and name
};

}  // namespace opdock::internal
