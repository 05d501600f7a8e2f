#include "device/deferred_stream.h"

namespace gpu {
namespace {

constexpr size_t kMebibyte = 1 << 20;
constexpr size_t kStagingBytes = 4 * kMebibyte;
constexpr size_t kBlasWorkspaceBytes = 32 * kMebibyte;  // what cuBLAS advises for Hopper
constexpr int kMaxCommands = 512;                       // so that the GPU starts on a long run

struct CopyBytes {
  void* target;
  const void* source;
  size_t bytes;
};

void IssueCopy(const Command& /*command*/, const void* args, cudaStream_t stream) {
  const auto& copy = *static_cast<const CopyBytes*>(args);
  Check(cudaMemcpyAsync(copy.target, copy.source, copy.bytes, cudaMemcpyDeviceToDevice, stream),
        "copy a tensor");
}

void* NewDeviceMemory(size_t bytes) {
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes), "allocate a stream's memory");
  return memory;
}

void* NewPinnedMemory(size_t bytes) {
  void* memory = nullptr;
  Check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault), "allocate pinned memory");
  return memory;
}

DeferredStream::Event NewEvent() {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return DeferredStream::Event(event);
}

}  // namespace

DeferredStream::DeferredStream(const Device& device)
    : device_(device), replayer_(device.load), blas_(device.blas), dnn_(device.dnn) {
  device_.Select();
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  stream_.reset(stream);
  for (Staging& staging : staging_) {
    staging.memory.reset(NewPinnedMemory(kStagingBytes));
    staging.copied = NewEvent();
  }
  inbox_.reset(NewDeviceMemory(kStagingBytes));
  fault_flag_.reset(NewDeviceMemory(sizeof(int)));
  Check(cudaMemsetAsync(fault_flag_.get(), 0, sizeof(int), stream), "clear a flag");
  ResetQueue();
}

DeferredStream::~DeferredStream() {
  // At exit, the libraries may be gone already.
  if (cudaSetDevice(device_.index) == cudaErrorCudartUnloading) return;
  const auto attempt = [&](const auto& step) {
    if (od_status* status = od::Guard(step)) {
      od::Host().log(device_.load, OD_LOG_WARNING, od::Host().status_message(status));
      od::Host().free_status(status);
    }
  };
  attempt([&] { Synchronize(); });
  if (blas_.handle) attempt([&] { blas_.Check(blas_.cublasDestroy_v2(blas_.handle), "stop"); });
  if (dnn_.handle) attempt([&] { dnn_.Check(dnn_.cudnnDestroy(dnn_.handle), "stop"); });
  device_.allocator->Trim(this);
}

void DeferredStream::Append(const Command& command, const void* args) {
  queue_.Append(command, args);
  if (queue_.size() >= kMaxCommands) Flush();
}

void DeferredStream::AppendItem(const Command& command, std::span<const std::byte> item,
                                const Footprint& footprint) {
  if (queue_.room() < item.size() || queue_.size() >= kMaxCommands) Flush();
  queue_.AppendItem(command, item, footprint, fault_flag());
}

const void* DeferredStream::Stage(std::span<const std::byte> bytes) {
  if (queue_.room() < bytes.size()) Flush();
  return queue_.Stage(bytes);
}

const Blas& DeferredStream::blas() {
  if (blas_workspace_) return blas_;
  device_.Select();
  DeviceMemory workspace(NewDeviceMemory(kBlasWorkspaceBytes));
  if (blas_.handle == nullptr) blas_.Check(blas_.cublasCreate_v2(&blas_.handle), "start");
  // Setting the stream resets the workspace. With its own, cuBLAS allocates nothing in a capture.
  blas_.Check(blas_.cublasSetStream_v2(blas_.handle, stream_.get()), "take the stream");
  blas_.Check(blas_.cublasSetWorkspace_v2(blas_.handle, workspace.get(), kBlasWorkspaceBytes),
              "take a workspace");
  blas_.Check(
      blas_.cublasSetMathMode(blas_.handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
      "keep its sums wide");
  blas_workspace_ = std::move(workspace);
  return blas_;
}

const Dnn& DeferredStream::dnn() {
  device_.Select();  // an op asks cuDNN for algorithms at once
  if (dnn_.handle != nullptr) return dnn_;
  // A handle without the stream would work on the default one, so only a whole one is kept.
  cudnnHandle_t handle = nullptr;
  dnn_.Check(dnn_.cudnnCreate(&handle), "start");
  std::unique_ptr<cudnnContext, decltype(dnn_.cudnnDestroy)> owned(handle, dnn_.cudnnDestroy);
  dnn_.Check(dnn_.cudnnSetStream(handle, stream_.get()), "take the stream");
  dnn_.handle = owned.release();
  return dnn_;
}

void* DeferredStream::Allocate(uint64_t bytes) {
  Allocator& allocator = *device_.allocator;
  if (void* block = allocator.Allocate(this, bytes)) return block;
  Synchronize();
  replayer_.Forget();
  allocator.Trim(this);
  if (void* block = allocator.Allocate(this, bytes)) return block;
  const bool is_limited = Allocator::RoundUp(bytes) > allocator.limit() - allocator.held();
  od::Fail(OD_RESOURCE_EXHAUSTED, "GPU ", device_.index, " has no room for ",
           (bytes - 1) / kMebibyte + 1, " MiB beside the ", allocator.held() / kMebibyte,
           " MiB in use; use a smaller batch or model",
           is_limited ? ", or raise the option 'memory_limit_mb'" : "");
}

void DeferredStream::Upload(std::byte* target, std::span<const std::byte> source) {
  for (size_t at = 0; at < source.size(); at += kStagingBytes) {
    const auto part = source.subspan(at, std::min(kStagingBytes, source.size() - at));
    Copy(target + at, Stage(part), part.size());
  }
}

// The driver stages this copy, since the target is pageable.
void DeferredStream::Download(void* target, const void* source, size_t bytes) {
  Flush();
  Check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToHost, stream_.get()),
        "download a tensor");
}

void DeferredStream::Copy(void* target, const void* source, size_t bytes) {
  const CopyBytes args{target, source, bytes};
  Append({.issue = IssueCopy, .args_size = sizeof args}, &args);
}

DeferredStream::Event DeferredStream::Record() {
  Flush();
  Event event = NewEvent();
  Check(cudaEventRecord(event.get(), stream_.get()), "record an event");
  return event;
}

void DeferredStream::Await(cudaEvent_t event) {
  Flush();
  Check(cudaStreamWaitEvent(stream_.get(), event, 0), "wait for an event");
}

void DeferredStream::EndRun() {
  std::exception_ptr failure;
  try {
    Flush();
  } catch (...) {
    failure = std::current_exception();
  }
  if (std::exchange(issue_failed_, false) || failure) {
    try {
      Check(cudaMemsetAsync(fault_flag_.get(), 0, sizeof(int), stream_.get()), "clear a flag");
      Synchronize();
    } catch (...) {
      // After some errors every call fails, and only the first says what happened.
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void DeferredStream::Flush() {
  device_.Select();
  if (queue_.size() == 0) return;
  try {
    Issue();
  } catch (...) {
    ResetQueue();
    throw;
  }
  ResetQueue();
}

void DeferredStream::Issue() {
  cudaStream_t stream = stream_.get();
  if (const auto staged = queue_.staged(); !staged.empty()) {
    Check(
        cudaMemcpyAsync(inbox_.get(), staged.data(), staged.size(), cudaMemcpyHostToDevice, stream),
        "upload tensors");
    Check(cudaEventRecord(staging_[current_].copied.get(), stream), "record an event");
    current_ = (current_ + 1) % staging_.size();
    // This waits only when the host has run several queues ahead of the GPU.
    Check(cudaEventSynchronize(staging_[current_].copied.get()), "finish its work");
  }
  if (device_.graphs && replayer_.Replay(queue_, stream)) return;

  // After a failure the flag stops the updates. The rest goes on, for the host counts on its
  // copies.
  std::exception_ptr failure;
  queue_.ForEach([&](const Command& command, const void* args) {
    try {
      command.issue(command, args, stream);
    } catch (...) {
      if (!failure) failure = std::current_exception();
      issue_failed_ = true;
      Check(cudaMemsetAsync(fault_flag_.get(), 1, sizeof(int), stream), "go on after a failure");
    }
  });
  if (failure) std::rethrow_exception(failure);
}

void DeferredStream::ResetQueue() {
  queue_.Reset({static_cast<std::byte*>(staging_[current_].memory.get()), kStagingBytes},
               static_cast<const std::byte*>(inbox_.get()));
}

void DeferredStream::Synchronize() {
  Flush();
  Check(cudaStreamSynchronize(stream_.get()), "finish its work");
}

}  // namespace gpu
