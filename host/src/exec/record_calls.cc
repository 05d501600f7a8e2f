// The host functions for records: locks, contents and waiting.

#include <utility>

#include "base/errors.h"
#include "exec/call.h"
#include "exec/session_state.h"
#include "memory/strings.h"

namespace opdock::internal {
namespace {

constexpr int64_t kMostPlaces = int64_t{1} << 31;

void WakeWaiters(const Record& record) {
  for (const Waiter& waiter : record.waiters) waiter.signal->Raise();
}

void Resize(Record& record, int64_t size, const std::shared_ptr<MemoryBudget>& budget) {
  Require(size >= 0 && size <= kMostPlaces, "a {} cannot hold {} tensors", record.type, size);
  record.ChargeFor(size, record.byte_count, budget);
  record.tensors.resize(size);
}

void RequireValue(const Record& record, const Tensor& place) {
  if (place) return;
  Fail(Code::kFailedPrecondition,
       "{} '{}' is not initialized; run its initializer or restore it first", record.type,
       record.name);
}

}  // namespace

void Call::Lock(std::span<Record* const> records, bool exclusive) {
  if (!locked_.empty()) Fail(Code::kInternal, "the kernel locked records twice in one call");
  Require(std::ranges::count(records, nullptr) == 0, "a handle is empty");
  locked_.assign(records.begin(), records.end());
  std::ranges::sort(locked_);
  locked_.erase(std::unique(locked_.begin(), locked_.end()), locked_.end());
  if (exclusive && run_->probe != nullptr && !std::ranges::all_of(locked_, &Record::is_scratch)) {
    locked_.clear();
    Fail(Code::kPermissionDenied, "a comparison may not change state that it could not copy");
  }
  Acquire(exclusive);
  needs_finish_ = true;
  const auto is_elsewhere = [&](Record* record) {
    return record->value() != nullptr && DeviceOf(*record->value()) != step_->residence.device;
  };
  if (!step_->residence.carries_records && std::ranges::any_of(locked_, is_elsewhere))
    MoveVariables();
}

void Call::Acquire(bool exclusive) {
  assert(std::ranges::is_sorted(locked_));  // one order for all calls, so that none deadlocks
  for (Record* record : locked_) {
    if (exclusive) {
      record->mutex.lock();
    } else {
      record->mutex.lock_shared();
    }
  }
  is_exclusive_ = exclusive;
}

void Call::MoveVariables() {
  // Turns come before locks, and a variable may move again while it is unlocked.
  const std::vector<Record*> records = locked_;
  for (bool is_ready = false; !is_ready;) {
    std::vector<std::shared_ptr<Device>> missing;
    for (Record* record : records) {
      if (record->value() == nullptr) continue;
      Device* home = DeviceOf(*record->value());
      if (!run_->turns.Holds(home)) missing.push_back(home->shared_from_this());
    }
    is_ready = missing.empty() && is_exclusive_;
    if (is_ready) continue;
    Unlock();
    for (const std::shared_ptr<Device>& device : missing) run_->turns.Take(device.get());
    locked_ = records;
    Acquire(true);
  }
  for (Record* record : records) {
    if (Tensor* value = record->value())
      *value = CopyTo(*value, step_->residence.device, run_->turns, &cache_);
  }
}

void Call::Unlock() {
  for (Record* record : locked_) {
    if (is_exclusive_) {
      if (!waits_) WakeWaiters(*record);
      record->mutex.unlock();
    } else {
      record->mutex.unlock_shared();
    }
  }
  locked_.clear();
}

void Call::LeaveQueue(std::shared_ptr<Record>& queue) {
  const std::shared_ptr<Record> record = std::move(queue);
  const std::lock_guard lock(record->mutex);
  std::erase_if(record->waiters, [&](const Waiter& waiter) { return waiter.call == &queue; });
  WakeWaiters(*record);
}

Record& Call::Change(Record* record) {
  const bool is_locked = is_exclusive_ && std::ranges::binary_search(locked_, record);
  if (!is_locked && std::ranges::count(opened_, record, &std::shared_ptr<Record>::get) == 0) {
    Fail(Code::kInternal, "the kernel changed '{}' without locking it for writing", record->name);
  }
  has_effects_ = true;
  record->version.store(record->version.load(std::memory_order_relaxed) + 1,
                        std::memory_order_release);
  return *record;
}

Tensor& Call::Place(Record* record, int64_t index) {
  Require(index >= 0, "a record has no place {}", index);
  if (index >= std::ssize(Change(record).tensors))
    Resize(*record, std::min(index, kMostPlaces) + 1, cache_.budget());
  return record->tensors[index];
}

Record* Call::EditVariant(int index) {
  Require(index >= 0 && index < handle_.raw.input_count, "there is no input {}", index);
  const Tensor& input = TensorAccess::FromRaw(handle_.raw.inputs[index]);
  Record* source = RecordIn(input, DType::kVariant);
  Require(source != nullptr, "input {} must be one variant that is not empty", index);
  // A variant is a value. Only one that nobody else can see is edited in place.
  std::shared_ptr<Record> record;
  if (step_->IsLastRead(index) && TensorAccess::BufferOf(input)->is_unique() &&
      source->weak_from_this().use_count() == 1) {
    record = source->shared_from_this();
  } else {
    record = std::make_shared<Record>(source->type, source->name);
    record->ChargeFor(source->tensors.size(), source->byte_count, cache_.budget());
    record->CopyContents(*source);
  }
  needs_finish_ = true;
  return opened_.emplace_back(record).get();
}

void AddRecordEntries(od_host& host) {
  host.open_record = [](od_call* raw, const char* type, const char* container, const char* name,
                        od_lifetime lifetime, od_record** out_record) {
    return Guard([&] {
      Call& call = Call::Of(raw);
      if (lifetime == OD_LIFETIME_SESSION) {
        *out_record = call.run_->records.Open(type, container, name).get();
      } else if (lifetime == OD_LIFETIME_RUN) {
        // A run's kernels take turns, so its own records need no lock.
        std::shared_ptr<Record>& record = call.run_->own_records[{type, container, name}];
        if (record == nullptr) record = call.run_->records.New(type, name);
        call.needs_finish_ = call.made_record_ = true;
        *out_record = call.opened_.emplace_back(record).get();
      } else {
        call.needs_finish_ = call.made_record_ = true;
        *out_record = call.opened_.emplace_back(call.run_->records.New(type, name)).get();
      }
    });
  };
  host.edit_variant = [](od_call* call, int32_t index, od_record** out_record) {
    return Guard([&] { *out_record = Call::Of(call).EditVariant(index); });
  };
  host.record_type = [](const od_record* record) { return record->type.c_str(); };
  host.record_name = [](const od_record* record) { return record->name.c_str(); };
  host.lock_records = [](od_call* call, od_record* const* records, int32_t count,
                         int32_t exclusive) {
    return Guard([&] { Call::Of(call).Lock(std::span(records, count), exclusive != 0); });
  };

  host.record_version = [](const od_record* record) { return record->version.load(); };
  host.record_size = [](const od_record* record) -> int64_t { return std::ssize(record->tensors); };
  host.read_tensor = [](const od_record* record, int64_t index) {
    const bool exists = index >= 0 && index < std::ssize(record->tensors) && record->tensors[index];
    return exists ? TensorAccess::Raw(record->tensors[index]) : nullptr;
  };
  host.read_bytes = [](const od_record* record) {
    return od_string{reinterpret_cast<const char*>(record->storage.data()), record->byte_count};
  };

  host.resize_record = [](od_call* raw, od_record* record, int64_t size) {
    Call& call = Call::Of(raw);
    return Guard([&] { Resize(call.Change(record), size, call.cache_.budget()); });
  };
  host.store_tensor = [](od_call* raw, od_record* record, int64_t index, const od_tensor* tensor) {
    return Guard([&] {
      Call& call = Call::Of(raw);
      Tensor value;
      if (tensor != nullptr) value = TensorAccess::FromRaw(tensor);
      // The program may write to a tensor that it fed, once the run is over.
      if (value && TensorAccess::BufferOf(value)->is_exposed) {
        value = TensorAccess::Clone(*tensor, &call.cache_);
      }
      // A variable's value stays in whatever memory it is. So does what a container holds, directly
      // or through other containers, as long as that is one device.
      const Record* inner = value ? RecordIn(value, DType::kVariant) : nullptr;
      const Device* home = inner != nullptr ? inner->device : DeviceOf(value);
      const bool joins = record->is_container && home != nullptr &&
                         (record->device == nullptr || record->device == home);
      const bool stays = joins || (record->is_variable && inner == nullptr);
      if (value && !stays) value = CopyTo(value, nullptr, call.run_->turns, &call.cache_);
      std::swap(call.Place(record, index), value);
      if (joins) record->device = home;
      TensorAccess::Recycle(value, call.cache_);
    });
  };
  host.allocate_tensor = [](od_call* raw, od_record* record, int64_t index, od_dtype dtype,
                            const int64_t* dims, int32_t rank, od_tensor** out_tensor) {
    return Guard([&] {
      Call& call = Call::Of(raw);
      Require(rank >= 0, "a tensor's rank cannot be negative");
      Tensor fresh;
      TensorAccess::Allocate(fresh, DType{dtype}, Dims(dims, rank), &call.cache_,
                             record->is_variable ? call.step_->residence.device : nullptr);
      Tensor& place = call.Place(record, index) = std::move(fresh);
      if (HasPointees(place.dtype())) call.unsealed_.push_back(place);
      *out_tensor = TensorAccess::Raw(place);
    });
  };
  host.write_tensor = [](od_call* raw, od_record* record, int64_t index, od_tensor** out_tensor) {
    return Guard([&] {
      Call& call = Call::Of(raw);
      Tensor& place = call.Place(record, index);
      RequireValue(*record, place);
      if (!TensorAccess::BufferOf(place)->BeginWrite())
        place = Duplicate(place, call.run_->turns, &call.cache_);
      if (HasPointees(place.dtype())) call.unsealed_.push_back(place);
      *out_tensor = TensorAccess::Raw(place);
    });
  };
  host.write_strings = [](od_call* raw, od_record* record, int64_t index, int64_t first,
                          const od_string* strings, int64_t count) {
    return Guard([&] {
      Call& call = Call::Of(raw);
      Tensor& place = call.Place(record, index);
      RequireValue(*record, place);
      Require(place.dtype() == DType::kString, "{} '{}' holds {}, not strings", record->type,
              record->name, NameOf(place.dtype()));
      Require(first >= 0 && count >= 0 && count <= place.size() - first,
              "{} '{}' has {} strings, and so no {} from {} on", record->type, record->name,
              place.size(), count, first);
      Tensor original;  // into which `strings` may point
      if (!TensorAccess::BufferOf(place)->BeginWrite())
        original = std::exchange(place, Duplicate(place, call.run_->turns, &call.cache_));
      const std::span elements(static_cast<od_string*>(TensorAccess::Raw(place)->data),
                               place.size());
      WriteStrings(*TensorAccess::BufferOf(place), elements, first, std::span(strings, count),
                   call.cache_.budget());
    });
  };
  host.write_bytes = [](od_call* call, od_record* raw, size_t size, void** out_bytes) {
    return Guard([&] {
      Record& record = Call::Of(call).Change(raw);
      record.ChargeFor(record.tensors.size(), size, Call::Of(call).cache_.budget());
      record.storage.resize(size / sizeof(std::max_align_t) + 1);
      auto* bytes = reinterpret_cast<char*>(record.storage.data());
      if (size > record.byte_count) std::fill(bytes + record.byte_count, bytes + size, 0);
      record.byte_count = size;
      *out_bytes = bytes;
    });
  };

  host.wait = [](od_call* raw, od_record* record) {
    return Guard([&] {
      Call& call = Call::Of(raw);
      if (!call.step_->node->op->Has(OD_OP_WAITS) || !call.is_exclusive_ ||
          !std::ranges::binary_search(call.locked_, record) ||
          (*call.queue_ != nullptr && call.queue_->get() != record)) {
        Fail(Code::kInternal,
             "a kernel can wait only for an op with OD_OP_WAITS, on one record "
             "that it has locked for writing");
      }
      if (*call.queue_ == nullptr) {
        record->waiters.push_back({call.queue_, &call.run_->session.signal()});
        *call.queue_ = record->shared_from_this();
      }
      call.waits_ = true;
    });
  };
  host.waiting_ahead = [](od_call* call, const od_record* record) {
    const void* identity = Call::Of(call).queue_;
    return static_cast<int32_t>(std::ranges::find(record->waiters, identity, &Waiter::call) -
                                record->waiters.begin());
  };
}

}  // namespace opdock::internal
