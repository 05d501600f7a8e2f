// An accelerator's memory and its stream. Runs take turns on it, so that all work on a variable is
// ordered without events, and a plugin sees each run whole.
#pragma once

#include <opdock/runtime.h>

#include <atomic>
#include <thread>

#include "base/mutex.h"

namespace opdock::internal {

// A device as its plugin registered it.
struct DeviceSpec {
  DeviceInfo info;
  std::string plugin;
  od_device abi{};
  std::string build_id;  // the plugin's
};

// Each of its buffers keeps it alive. Thread-safe.
class Device : public std::enable_shared_from_this<Device> {
 public:
  // `owner` keeps `spec`, and the code that it points to, in memory.
  Device(const DeviceSpec& spec, std::shared_ptr<const void> owner)
      : spec_(spec), owner_(std::move(owner)) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const DeviceInfo& info() const { return spec_.info; }
  const std::string& plugin_name() const { return spec_.plugin; }
  const std::string& build_id() const { return spec_.build_id; }
  std::string label() const;  // such as "GPU:0"
  size_t bytes_in_use() const { return bytes_in_use_; }

  // On any thread, at any time.
  void Release(void* handle, size_t bytes) noexcept;
  // Waits for the work that is queued. A fault in it shows in a later run, if at all.
  void Drain() noexcept;

  // The rest needs the device's turn.
  void* stream() const { return stream_; }
  void* Allocate(size_t bytes);
  void Upload(void* handle, const void* source, size_t bytes) const;
  void Download(void* target, void* handle, size_t bytes) const;  // done after Synchronize
  void Copy(void* target, void* source, size_t bytes) const;
  void Synchronize() const;

 private:
  friend class DeviceTurns;

  // First come, first served: a training loop must not starve the runs that infer.
  void AwaitTurn();
  bool TryTurn();
  void PassTurn() noexcept;
  void BeginRun(uint64_t plan_id);
  void Checked(od_status* status) const;

  const DeviceSpec& spec_;
  const std::shared_ptr<const void> owner_;
  void* stream_ = nullptr;  // made in the first turn
  bool has_stream_ = false;
  std::atomic<size_t> bytes_in_use_ = 0;

  // A ticket lock: the turn is that of the ticket `serving_`, and free if that is the next one.
  Mutex mutex_;
  ConditionVariable turn_passed_;
  uint64_t next_ticket_ OPDOCK_GUARDED_BY(mutex_) = 0;
  uint64_t serving_ OPDOCK_GUARDED_BY(mutex_) = 0;
  std::thread::id holder_ OPDOCK_GUARDED_BY(mutex_);
  std::vector<void*> orphans_ OPDOCK_GUARDED_BY(mutex_);  // released during another thread's turn
};

// The turns that one run holds. A turn is taken before any record's lock, never under one.
class DeviceTurns {
 public:
  DeviceTurns() = default;
  DeviceTurns(const DeviceTurns&) = delete;
  DeviceTurns& operator=(const DeviceTurns&) = delete;
  ~DeviceTurns();

  // Null stands for the host, which needs no turn.
  bool Holds(const Device* device) const;
  void Take(Device* device) {
    if (!Holds(device)) TakeSlowly(*device);
  }
  // Gives all turns back. Throws a fault that a device reports late.
  void End() {
    if (!held_.empty()) EndSlowly();
  }

  uint64_t plan_id = 0;

 private:
  void TakeSlowly(Device& device);
  void Begin(const std::shared_ptr<Device>& device);
  void EndSlowly();

  std::vector<std::shared_ptr<Device>> held_;
};

}  // namespace opdock::internal
