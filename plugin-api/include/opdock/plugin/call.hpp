// One execution of a kernel: its inputs and outputs, and the host's services.
#pragma once

#include <opdock/plugin/record.hpp>
#include <opdock/plugin/tensor.hpp>

#include <atomic>
#include <cerrno>
#include <limits>

namespace od {

enum class Access : uint8_t { kRead, kWrite };

// The inputs whose memory an output may take over, as in `od::Reuse(0, 1)`.
template <class... Indices>
constexpr uint64_t Reuse(Indices... inputs) {
  return ((uint64_t{1} << inputs) | ...);
}

class Call {
 public:
  explicit Call(od_call* raw) : raw_(raw) {}

  od_call* raw() const { return raw_; }
  int input_count() const { return raw_->input_count; }
  int output_count() const { return raw_->output_count; }
  int threads() const { return raw_->threads; }
  void* stream() const { return raw_->stream; }
  Tensor input(int index) const { return Tensor(raw_->inputs[index]); }

  // The host refuses negative and oversized shapes.
  MutableTensor Output(int index, Dims dims, uint64_t reusable = 0) const {
    od_tensor* tensor = nullptr;
    Check(Host().allocate_output(raw_, index, dims.data(), static_cast<int32_t>(dims.size()),
                                 reusable, &tensor));
    return MutableTensor(tensor);
  }
  template <class T>
  Out<T> Output(int index, Dims dims, uint64_t reusable = 0) const {
    return Output(index, dims, reusable);
  }
  // Outputs an input, or a record's tensor, without a copy.
  void Share(int index, Tensor source, Dims dims) const {
    Check(Host().share_output(raw_, index, source.raw(), dims.data(),
                              static_cast<int32_t>(dims.size())));
  }
  void Share(int index, Tensor source) const { Share(index, source, source.dims()); }
  bool IsRead(int output) const { return Host().output_is_read(raw_, output) != 0; }

  // Uninitialized, and valid until the kernel returns.
  template <class T>
    requires std::is_trivially_destructible_v<T>
  std::span<T> Scratch(size_t count) const {
    if (count > std::numeric_limits<size_t>::max() / sizeof(T)) throw std::bad_alloc();
    void* memory = nullptr;
    Check(Host().allocate_scratch(raw_, count * sizeof(T), &memory));
    return {static_cast<T*>(memory), count};
  }
  // Uninitialized, in the kernel's own memory: a workspace for a device.
  MutableTensor Temporary(od_dtype dtype, Dims dims) const {
    od_tensor* tensor = nullptr;
    Check(Host().allocate_temporary(raw_, dtype, dims.data(), static_cast<int32_t>(dims.size()),
                                    &tensor));
    return MutableTensor(tensor);
  }
  // A copy of `text` that lives long enough to be an element of an output.
  String Keep(std::string_view text) const {
    const std::span<char> copy = Scratch<char>(text.size());
    std::copy(text.begin(), text.end(), copy.begin());
    return std::string_view(copy.data(), copy.size());
  }

  // Calls `body(begin, end)` or `body(begin, end, worker)` on chunks of `grain` items. The body may
  // throw, but may not use this Call.
  template <class Body>
  void ParallelFor(int64_t count, int64_t grain, const Body& body) const {
    if (count <= 0) return;
    if (count <= grain) return RunChunk(body, 0, count, 0);
    struct Context {
      const Body& body;
      std::atomic<od_status*> failure = nullptr;
    } context{body};
    const od_chunk_fn chunk = [](void* opaque, int64_t begin, int64_t end, int32_t worker) {
      auto& shared = *static_cast<Context*>(opaque);
      if (od_status* status = Guard([&] { RunChunk(shared.body, begin, end, worker); })) {
        if (od_status* other = shared.failure.exchange(status)) Host().free_status(other);
      }
    };
    Host().parallel_for(raw_, count, grain, chunk, &context);
    Check(context.failure);
  }

  void CheckCancelled() const { Check(Host().check_cancelled(raw_)); }
  void CheckFileAccess(const std::string& path, Access access) const {
    Check(Host().check_file_access(raw_, path.c_str(), access == Access::kWrite ? 1 : 0));
  }
  // These throw if the node may not use the path. Else they act as open(2) does: they give a
  // descriptor to close, or set errno and give -1.
  int OpenFile(const std::string& path, int flags) const {
    RequireFileEntries();
    int32_t result = 0;
    Check(Host().open_file(raw_, path.c_str(), flags, &result));
    return DescriptorOrErrno(result);
  }
  int OpenFolderOf(const std::string& path) const {
    RequireFileEntries();
    int32_t result = 0;
    Check(Host().open_folder_of(raw_, path.c_str(), &result));
    return DescriptorOrErrno(result);
  }
  // Equal stamps mean equal elements.
  static uint64_t Stamp(Tensor tensor) { return Host().tensor_stamp(tensor.raw()); }

  // The record behind a ref or resource input, which must be of this type.
  Record Handle(int index, std::string_view type = OD_VARIABLE_TYPE) const {
    const od_tensor& handle = *raw_->inputs[index];
    od_record* raw = handle.dtype == OD_RESOURCE && handle.count == 1
                         ? *static_cast<od_record* const*>(handle.data)
                         : nullptr;
    if (raw == nullptr) Fail(OD_INVALID_ARGUMENT, "input ", index, " is no handle to a ", type);
    const Record record(raw_, raw);
    if (record.type() != type) {
      Fail(OD_INVALID_ARGUMENT, "'", record.name(), "' is a ", record.type(), ", not a ", type);
    }
    return record;
  }
  Record Open(const char* type, const std::string& container, const std::string& name,
              od_lifetime lifetime = OD_LIFETIME_SESSION) const {
    od_record* record = nullptr;
    Check(Host().open_record(raw_, type, container.c_str(), name.c_str(), lifetime, &record));
    return {raw_, record};
  }
  // Sets a ref, resource or variant output.
  void OutputHandle(int index, Record record) const {
    *static_cast<od_record**>(Output(index, {}).raw()->data) = record.raw();
  }

  // Locks until the kernel returns. A call locks at most once.
  void Lock(std::span<const Record> records, Access access) const {
    std::array<od_record*, 8> few{};
    od_record** raws =
        records.size() <= few.size() ? few.data() : Scratch<od_record*>(records.size()).data();
    for (size_t i = 0; i < records.size(); ++i) raws[i] = records[i].raw();
    Check(Host().lock_records(raw_, raws, static_cast<int32_t>(records.size()),
                              access == Access::kWrite ? 1 : 0));
  }
  void Lock(Record record, Access access) const { Lock({&record, 1}, access); }

  // Asks to be called again when `record` changes. The kernel must return right after.
  void Wait(Record record) { waiting_ = Host().wait(raw_, record.raw()); }
  int WaitingAhead(Record record) const { return Host().waiting_ahead(raw_, record.raw()); }
  od_status* waiting() const { return waiting_; }

 private:
  static void RequireFileEntries() {
    RequireAbi11(OD_HAS(&Host(), od_host, open_folder_of), "opening a file");
  }
  static int DescriptorOrErrno(int32_t result) {
    if (result >= 0) return result;
    errno = -result;
    return -1;
  }
  template <class Body>
  static void RunChunk(const Body& body, int64_t begin, int64_t end, int worker) {
    if constexpr (std::is_invocable_v<Body, int64_t, int64_t, int>) {
      body(begin, end, worker);
    } else {
      body(begin, end);
    }
  }

  od_call* raw_;
  od_status* waiting_ = nullptr;
};

}  // namespace od
