// State that outlives kernels. See od_record.
#pragma once

#include <opdock/plugin/tensor.hpp>

#include <optional>

namespace od {

// A record, as one call sees it. Reading needs Call::Lock, and changing needs it exclusive.
class Record {
 public:
  Record() = default;
  Record(od_call* call, od_record* raw) : call_(call), raw_(raw) {}

  od_record* raw() const { return raw_; }
  std::string_view type() const { return Host().record_type(raw_); }
  std::string_view name() const { return Host().record_name(raw_); }
  uint64_t version() const { return Host().record_version(raw_); }
  int64_t size() const { return Host().record_size(raw_); }

  std::optional<Tensor> Find(int64_t index) const {
    const od_tensor* tensor = Host().read_tensor(raw_, index);
    return tensor != nullptr ? std::optional(Tensor(tensor)) : std::nullopt;
  }
  // By default, a variable's value.
  Tensor Read(int64_t index = 0) const {
    const od_tensor* tensor = Host().read_tensor(raw_, index);
    if (tensor == nullptr) {
      Fail(OD_FAILED_PRECONDITION, type(), " '", name(),
           "' is not initialized; run its initializer or restore it first");
    }
    return Tensor(tensor);
  }
  // The tensor, to change in place. This ends the life of earlier views of it.
  MutableTensor Write(int64_t index = 0) const {
    od_tensor* tensor = nullptr;
    Check(Host().write_tensor(call_, raw_, index, &tensor));
    return MutableTensor(tensor);
  }
  // Sets some elements of a string tensor, at a cost that does not grow with the others.
  void WriteStrings(int64_t index, int64_t first, std::span<const String> strings) const {
    RequireAbi11(OD_HAS(&Host(), od_host, write_strings), "writing single strings");
    Check(Host().write_strings(call_, raw_, index, first,
                               reinterpret_cast<const od_string*>(strings.data()),
                               std::ssize(strings)));
  }
  MutableTensor Allocate(int64_t index, od_dtype dtype, Dims dims) const {
    od_tensor* tensor = nullptr;
    Check(Host().allocate_tensor(call_, raw_, index, dtype, dims.data(),
                                 static_cast<int32_t>(dims.size()), &tensor));
    return MutableTensor(tensor);
  }
  void Store(int64_t index, Tensor tensor) const {
    Check(Host().store_tensor(call_, raw_, index, tensor.raw()));
  }
  void Clear(int64_t index) const { Check(Host().store_tensor(call_, raw_, index, nullptr)); }
  void Resize(int64_t size) const { Check(Host().resize_record(call_, raw_, size)); }

  // The plain bytes as a `State`, or null if none were written.
  template <class State>
  const State* FindState() const {
    const od_string bytes = Host().read_bytes(raw_);
    return bytes.size == sizeof(State) ? reinterpret_cast<const State*>(bytes.data) : nullptr;
  }
  // The plain bytes as a `State` to change, all zeros at first.
  template <class State>
    requires std::is_trivially_copyable_v<State>
  State& WriteState() const {
    void* bytes = nullptr;
    Check(Host().write_bytes(call_, raw_, sizeof(State), &bytes));
    return *static_cast<State*>(bytes);
  }

 private:
  od_call* call_ = nullptr;
  od_record* raw_ = nullptr;
};

}  // namespace od
