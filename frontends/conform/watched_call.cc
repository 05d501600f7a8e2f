// One call of a kernel under the probe. The kernel works on stand-ins for the host's tensors.

#include <fmt/core.h>

#include <bit>
#include <list>
#include <thread>

#include "conform/probe.h"

namespace opdock::conform {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kMostFences = 256;  // each takes two mappings, of which a process has few

const od_host& Host() { return Probe::Current().host(); }

size_t BytesOf(const od_tensor& tensor) { return tensor.count * od::SizeOf(tensor.dtype); }

struct StandIn {
  enum class Use : uint8_t { kInput, kResult, kDone };

  od_tensor tensor;
  const od_tensor* original;
  Use use;
  std::string label;
  std::shared_ptr<Fence> fence;
  const od_record* record = nullptr;
};

// The originals of all live stand-ins, for the entries that take a tensor.
class Originals {
 public:
  void Add(const StandIn& stand_in) {
    const std::lock_guard lock(mutex_);
    map_[&stand_in.tensor] = stand_in.original;
  }
  void Remove(const StandIn& stand_in) {
    const std::lock_guard lock(mutex_);
    map_.erase(&stand_in.tensor);
  }
  const od_tensor* Of(const od_tensor* tensor) {
    const std::lock_guard lock(mutex_);
    const auto found = map_.find(tensor);
    return found != map_.end() ? found->second : tensor;
  }

 private:
  std::mutex mutex_;
  std::map<const od_tensor*, const od_tensor*> map_;
} originals;

struct Instance {
  const od_kernel* kernel;
  void* inner;
  // Strings in an output may point here until the host has copied them, after the call.
  std::list<Fence> scratch;
};

class WatchedCall {
 public:
  WatchedCall(Instance& instance, od_call* call)
      : handle_{*call, this},
        instance_(instance),
        call_(call),
        handling_(Probe::Current().handling),
        inputs_(call->inputs, call->inputs + call->input_count) {
    handle_.raw.inputs = inputs_.data();
    instance.scratch.clear();
  }
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;
  ~WatchedCall() {
    for (const StandIn& stand_in : stand_ins_) originals.Remove(stand_in);
  }

  static WatchedCall& Of(od_call* call) { return *reinterpret_cast<Handle*>(call)->owner; }

  // Every way into the host is a chance for the calls of other threads to get ahead.
  od_call* host_call() const {
    if (handling_.overlaps) std::this_thread::sleep_for(std::chrono::microseconds(100));
    return call_;
  }

  od_status* Run() {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!CanFence(*inputs_[i])) continue;
      StandIn& input = Add(inputs_[i], StandIn::Use::kInput, fmt::format("input {}", i),
                           NewFence(*inputs_[i], od::SizeOf(inputs_[i]->dtype)));
      input.fence->CopyFrom(*inputs_[i]);
      inputs_[i] = &input.tensor;
    }
    od_status* status = instance_.kernel->compute(instance_.inner, &handle_.raw);
    for (StandIn& stand_in : stand_ins_) Settle(stand_in);
    for (const Fence& fence : instance_.scratch) CheckGuards(fence, "its scratch memory");
    return status;
  }

  od_status* AllocateOutput(int32_t index, const int64_t* dims, int32_t rank, uint64_t reusable,
                            od_tensor** out) {
    const std::string label = RetireOutput(index);
    od_status* status = Host().allocate_output(host_call(), index, dims, rank,
                                               handling_.fences ? 0 : reusable, out);
    if (status != nullptr || !CanFence(**out)) return status;
    std::shared_ptr<Fence> fence = handling_.reuses_inputs ? TakeInput(reusable, **out) : nullptr;
    if (fence == nullptr) fence = NewFence(**out, kAlignment);
    *out = &Add(*out, StandIn::Use::kResult, label, fence).tensor;
    return nullptr;
  }

  od_status* AllocateTemporary(od_dtype dtype, const int64_t* dims, int32_t rank, od_tensor** out) {
    od_status* status = Host().allocate_temporary(host_call(), dtype, dims, rank, out);
    if (status != nullptr || !CanFence(**out)) return status;
    *out = &Add(*out, StandIn::Use::kResult, "a temporary", NewFence(**out, kAlignment)).tensor;
    return nullptr;
  }

  od_status* AllocateScratch(size_t bytes, void** out) {
    od_status* status = Host().allocate_scratch(host_call(), bytes, out);
    if (status == nullptr && handling_.fences && instance_.scratch.size() < kMostFences) {
      *out = instance_.scratch.emplace_back(Queue{}, bytes, kAlignment, handling_.filler).data();
    }
    return status;
  }

  od_status* WriteTensor(od_record* record, int64_t index, od_tensor** out) {
    od_status* status = Host().write_tensor(host_call(), record, index, out);
    const bool is_variable = std::string_view(Host().record_type(record)) == OD_VARIABLE_TYPE;
    if (status != nullptr || !is_variable || !CanFence(**out)) return status;
    auto known = std::ranges::find(stand_ins_, record, &StandIn::record);
    StandIn* value = known != stand_ins_.end() ? &*known : nullptr;
    if (value == nullptr) {
      value =
          &Add(*out, StandIn::Use::kResult, fmt::format("variable {}", Host().record_name(record)),
               NewFence(**out, od::SizeOf((*out)->dtype)));
      value->fence->CopyFrom(**out);
      value->record = record;
    }
    *out = &value->tensor;
    return nullptr;
  }

  // Before a record takes a tensor, since the kernel may then read it there.
  void Flush(const od_tensor* tensor) const {
    for (const StandIn& stand_in : stand_ins_) {
      if (&stand_in.tensor == tensor && stand_in.use == StandIn::Use::kResult)
        stand_in.fence->CopyTo(*stand_in.original);
    }
  }

  // These come before the host replaces a tensor, whose stand-in must not be copied back later.
  std::string RetireOutput(int32_t index) {
    std::string label = fmt::format("output {}", index);
    for (StandIn& stand_in : stand_ins_) {
      if (stand_in.label == label) Settle(stand_in);
    }
    return label;
  }
  void Retire(const od_record* record) {
    for (StandIn& stand_in : stand_ins_) {
      if (stand_in.record == record) Settle(stand_in);
    }
  }

 private:
  struct Handle {
    od_call raw;
    WatchedCall* owner;
  };

  bool CanFence(const od_tensor& tensor) const {
    const bool has_pointers =
        tensor.dtype == OD_STRING || tensor.dtype == OD_RESOURCE || tensor.dtype == OD_VARIANT;
    const bool is_reachable =
        tensor.device == 0 || (tensor.count > 0 && DeviceOf(tensor) != nullptr);
    return handling_.fences && !has_pointers && is_reachable && stand_ins_.size() < kMostFences;
  }

  // A tensor gives only its device's ordinal, which is not enough among devices of several kinds.
  const od_device* DeviceOf(const od_tensor& tensor) const {
    const std::deque<od_device>& devices = Probe::Current().devices();
    const int ordinal = tensor.device - 1;
    if (call_->stream == nullptr ||
        std::ranges::count(devices, ordinal, &od_device::ordinal) != 1) {
      return nullptr;
    }
    return &*std::ranges::find(devices, ordinal, &od_device::ordinal);
  }

  std::shared_ptr<Fence> NewFence(const od_tensor& tensor, size_t alignment) const {
    return std::make_shared<Fence>(Queue{&Host(), DeviceOf(tensor), call_->stream}, BytesOf(tensor),
                                   alignment, handling_.filler);
  }

  StandIn& Add(const od_tensor* original, StandIn::Use use, const std::string& label,
               const std::shared_ptr<Fence>& fence) {
    StandIn& added = stand_ins_.emplace_back(StandIn{*original, original, use, label, fence});
    added.tensor.data = fence->data();
    added.tensor.offset = fence->offset();
    originals.Add(added);
    return added;
  }

  std::shared_ptr<Fence> TakeInput(uint64_t reusable, const od_tensor& output) {
    for (; reusable != 0; reusable &= reusable - 1) {
      const size_t index = std::countr_zero(reusable);
      for (StandIn& input : stand_ins_) {
        if (index < inputs_.size() && inputs_[index] == &input.tensor &&
            input.use == StandIn::Use::kInput && input.tensor.count == output.count &&
            BytesOf(input.tensor) == BytesOf(output) && input.tensor.device == output.device) {
          input.use = StandIn::Use::kDone;
          return input.fence;
        }
      }
    }
    return nullptr;
  }

  static void CheckGuards(const Fence& fence, const std::string& label) {
    const std::string damage = fence.Damage();
    if (!damage.empty()) Probe::Current().Report("the kernel writes " + damage + " of " + label);
  }

  static void Settle(StandIn& stand_in) {
    if (stand_in.use == StandIn::Use::kDone) return;
    CheckGuards(*stand_in.fence, stand_in.label);
    if (stand_in.use == StandIn::Use::kResult) {
      stand_in.fence->CopyTo(*stand_in.original);
    } else if (!stand_in.fence->Equals(*stand_in.original)) {
      Probe::Current().Report("the kernel changes " + stand_in.label);
    }
    stand_in.use = StandIn::Use::kDone;
    stand_in.record = nullptr;
  }

  Handle handle_;
  Instance& instance_;
  od_call* call_;
  Handling handling_;
  std::vector<const od_tensor*> inputs_;
  std::list<StandIn> stand_ins_;
};

template <class Action>
od_status* Guarded(const Action& action) noexcept {
  try {
    return action();
  } catch (const std::exception& error) {
    return Host().make_status(OD_INTERNAL, error.what());
  }
}

template <auto kEntry, class... Arguments>
auto PassOn(od_call* call, Arguments... arguments) {
  return (Host().*kEntry)(WatchedCall::Of(call).host_call(), arguments...);
}

template <auto kEntry, class... Arguments>
od_status* ChangeRecord(od_call* call, od_record* record, Arguments... arguments) {
  return Guarded([&] {
    WatchedCall::Of(call).Retire(record);
    return PassOn<kEntry>(call, record, arguments...);
  });
}

template <auto kMember, class... Arguments>
od_status* Intercept(od_call* call, Arguments... arguments) {
  return Guarded([&] { return (WatchedCall::Of(call).*kMember)(arguments...); });
}

template <auto... kEntries>
void PassAllOn(od_host& table) {
  ((table.*kEntries = PassOn<kEntries>), ...);
}

}  // namespace

od_status* ComputeWatched(void* instance, od_call* call) {
  return Guarded([&] { return WatchedCall(*static_cast<Instance*>(instance), call).Run(); });
}

od_kernel Watched(od_kernel* inner) {
  od_kernel kernel = *inner;
  kernel.data = inner;
  kernel.create = [](void* data, const od_node* node, void** out_instance) {
    const auto* theirs = static_cast<const od_kernel*>(data);
    void* instance = theirs->data;
    od_status* status =
        theirs->create != nullptr ? theirs->create(theirs->data, node, &instance) : nullptr;
    if (status == nullptr) *out_instance = new Instance{theirs, instance};
    return status;
  };
  kernel.compute = ComputeWatched;
  kernel.destroy = [](void* opaque) {
    const std::unique_ptr<Instance> instance(static_cast<Instance*>(opaque));
    const od_kernel& theirs = *instance->kernel;
    if (theirs.create != nullptr && theirs.destroy != nullptr) theirs.destroy(instance->inner);
  };
  return kernel;
}

void WatchCallEntries(od_host& table) {
  static_assert(sizeof(od_host) == offsetof(od_host, write_strings) + sizeof(void*),
                "a new entry that takes an od_call or an od_load must be wrapped by the probe");
  PassAllOn<&od_host::output_is_read, &od_host::check_file_access, &od_host::parallel_for,
            &od_host::check_cancelled, &od_host::begin_span, &od_host::end_span,
            &od_host::open_record, &od_host::edit_variant, &od_host::lock_records,
            &od_host::write_bytes, &od_host::wait, &od_host::waiting_ahead, &od_host::open_file,
            &od_host::open_folder_of>(table);
  table.write_strings = ChangeRecord<&od_host::write_strings>;
  table.allocate_output = Intercept<&WatchedCall::AllocateOutput>;
  table.allocate_temporary = Intercept<&WatchedCall::AllocateTemporary>;
  table.allocate_scratch = Intercept<&WatchedCall::AllocateScratch>;
  table.write_tensor = Intercept<&WatchedCall::WriteTensor>;
  table.resize_record = ChangeRecord<&od_host::resize_record>;
  table.allocate_tensor = ChangeRecord<&od_host::allocate_tensor>;
  table.store_tensor = [](od_call* call, od_record* record, int64_t index, const od_tensor* value) {
    return Guarded([&] {
      WatchedCall::Of(call).Flush(value);
      return ChangeRecord<&od_host::store_tensor>(call, record, index, originals.Of(value));
    });
  };
  table.share_output = [](od_call* call, int32_t index, const od_tensor* source,
                          const int64_t* dims, int32_t rank) {
    return Guarded([&] {
      WatchedCall::Of(call).RetireOutput(index);
      return PassOn<&od_host::share_output>(call, index, originals.Of(source), dims, rank);
    });
  };
  table.tensor_stamp = [](const od_tensor* tensor) {
    return Host().tensor_stamp(originals.Of(tensor));
  };
}

}  // namespace opdock::conform
