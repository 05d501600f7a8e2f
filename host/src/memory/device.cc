#include "memory/device.h"

#include <utility>

#include "base/errors.h"

namespace opdock::internal {

Device::~Device() {
  if (!has_stream_) return;
  FreeStatus(Guard([&] { Synchronize(); }));
  spec_.abi.destroy_stream(spec_.abi.data, stream_);
}

std::string Device::label() const { return fmt::format("{}:{}", info().name, info().ordinal); }

void Device::Checked(od_status* status) const {
  try {
    Check(status);
  } catch (...) {
    RethrowIn(fmt::format("device {} of plugin '{}'", label(), plugin_name()));
  }
}

void* Device::Allocate(size_t bytes) {
  void* handle = nullptr;
  if (bytes > 0) Checked(spec_.abi.allocate(spec_.abi.data, stream_, bytes, &handle));
  bytes_in_use_ += bytes;
  return handle;
}

void Device::Release(void* handle, size_t bytes) noexcept {
  if (bytes == 0) return;
  bytes_in_use_ -= bytes;
  const MutexLock lock(mutex_);
  if (serving_ == next_ticket_ || holder_ == std::this_thread::get_id()) {
    spec_.abi.release(spec_.abi.data, stream_, handle);
  } else {
    orphans_.push_back(handle);
  }
}

void Device::Upload(void* handle, const void* source, size_t bytes) const {
  if (bytes > 0) Checked(spec_.abi.upload(spec_.abi.data, stream_, handle, 0, source, bytes));
}

void Device::Download(void* target, void* handle, size_t bytes) const {
  if (bytes > 0) Checked(spec_.abi.download(spec_.abi.data, stream_, target, handle, 0, bytes));
}

void Device::Copy(void* target, void* source, size_t bytes) const {
  if (bytes > 0) Checked(spec_.abi.copy(spec_.abi.data, stream_, target, 0, source, 0, bytes));
}

void Device::Synchronize() const {
  void* event = nullptr;
  Checked(spec_.abi.record_event(spec_.abi.data, stream_, &event));
  od_status* status = spec_.abi.await_event(spec_.abi.data, nullptr, event);
  spec_.abi.destroy_event(spec_.abi.data, event);
  Checked(status);
}

void Device::Drain() noexcept {
  bool has_turn = false;  // as in a run that frees another session's plans to make room
  {
    const MutexLock lock(mutex_);
    has_turn = holder_ == std::this_thread::get_id();
  }
  if (!has_turn) AwaitTurn();
  if (has_stream_) FreeStatus(Guard([&] { Synchronize(); }));
  if (!has_turn) PassTurn();
}

void Device::AwaitTurn() {
  const MutexLock lock(mutex_);
  const uint64_t ticket = next_ticket_++;
  while (serving_ != ticket) turn_passed_.wait(mutex_);
  holder_ = std::this_thread::get_id();
}

bool Device::TryTurn() {
  const MutexLock lock(mutex_);
  if (serving_ != next_ticket_) return false;
  ++next_ticket_;
  holder_ = std::this_thread::get_id();
  return true;
}

void Device::PassTurn() noexcept {
  const MutexLock lock(mutex_);
  assert(serving_ < next_ticket_);
  for (void* handle : orphans_) spec_.abi.release(spec_.abi.data, stream_, handle);
  orphans_.clear();
  holder_ = {};
  ++serving_;
  turn_passed_.notify_all();
}

void Device::BeginRun(uint64_t plan_id) {
  if (!has_stream_) Checked(spec_.abi.create_stream(spec_.abi.data, &stream_));
  has_stream_ = true;
  Checked(spec_.abi.begin_run(spec_.abi.data, stream_, plan_id));
}

DeviceTurns::~DeviceTurns() {
  // Turns are left only by a run that has failed already.
  if (!held_.empty()) FreeStatus(Guard([&] { EndSlowly(); }));
}

bool DeviceTurns::Holds(const Device* device) const {
  return device == nullptr || std::ranges::count(held_, device, &std::shared_ptr<Device>::get) > 0;
}

void DeviceTurns::Begin(const std::shared_ptr<Device>& device) {
  try {
    held_.reserve(held_.size() + 1);
    device->BeginRun(plan_id);
  } catch (...) {
    device->PassTurn();
    throw;
  }
  held_.push_back(device);
}

void DeviceTurns::TakeSlowly(Device& device) {
  if (device.TryTurn()) return Begin(device.shared_from_this());
  // Waiting for one device while holding another could deadlock, so all are taken anew, in order.
  std::vector<std::shared_ptr<Device>> wanted = held_;
  wanted.push_back(device.shared_from_this());
  std::ranges::sort(wanted);
  End();
  for (const std::shared_ptr<Device>& next : wanted) {
    next->AwaitTurn();
    Begin(next);
  }
}

void DeviceTurns::EndSlowly() {
  od_status* fault = nullptr;
  for (const std::shared_ptr<Device>& device : std::exchange(held_, {})) {
    const od_device& abi = device->spec_.abi;
    od_status* status = Guard([&] { device->Checked(abi.end_run(abi.data, device->stream_)); });
    device->PassTurn();
    if (fault == nullptr) std::swap(fault, status);
    FreeStatus(status);
  }
  Check(fault);
}

}  // namespace opdock::internal
