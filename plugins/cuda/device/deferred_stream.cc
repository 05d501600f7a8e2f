#include "device/deferred_stream.h"

#include "device/handles.h"

namespace gpu {
namespace {

constexpr size_t kMebibyte = 1 << 20;
constexpr size_t kStagingBytes = 4 * kMebibyte;
constexpr size_t kBlasWorkspaceBytes = 32 * kMebibyte;  // what cuBLAS advises for Hopper
// A training step fits, and so is one graph, but the GPU gets to start on a long loop.
constexpr int kMaxCommands = 8192;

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

Allocator::Source MemoryOf(int index) {
  return {.allocate = [index](uint64_t bytes) -> void* {
            Check(cudaSetDevice(index), "select the GPU");
            void* block = nullptr;
            const cudaError_t status = cudaMalloc(&block, bytes);
            if (status == cudaErrorMemoryAllocation) {
              cudaGetLastError();  // clears it
              return nullptr;
            }
            Check(status, "allocate memory");
            return block;
          },
          .free = [](void* block) { Warn(cudaFree(block)); }};
}

SpareHandles<cublasHandle_t>::Kind KindOf(const Blas& blas, int gpu) {
  return {reinterpret_cast<const void*>(blas.cublasCreate_v2), gpu};
}
SpareHandles<cudnnHandle_t>::Kind KindOf(const Dnn& dnn, int gpu) {
  return {reinterpret_cast<const void*>(dnn.cudnnCreate), gpu};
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
    : device_(device),
      allocator_(std::make_shared<Allocator>(MemoryOf(device.index), device.options.memory_limit,
                                             device.options.arena)),
      replayer_(device.load),
      blas_(device.blas),
      dnn_(device.dnn) {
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
  if (cudaSetDevice(device_.index) == cudaErrorCudartUnloading) return;
  if (od_status* status = od::Guard([&] { Synchronize(); })) {
    od::Host().log(device_.load, OD_LOG_WARNING, od::Host().status_message(status));
    od::Host().free_status(status);
  }
  SpareHandles<cublasHandle_t>::Leave(KindOf(blas_, device_.index), blas_.handle);
  SpareHandles<cudnnHandle_t>::Leave(KindOf(dnn_, device_.index), dnn_.handle);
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

std::shared_ptr<Packed> DeferredStream::FindPacked(const Packed::Key& key, size_t bytes) {
  if (const auto found = packed_.find(key); found != packed_.end()) {
    if (std::shared_ptr<Packed> packed = found->second.lock()) return packed;
  }
  std::erase_if(packed_, [](const auto& entry) { return entry.second.expired(); });
  const auto release = [allocator = allocator_](Packed* packed) {
    allocator->Release(packed->memory);
    delete packed;
  };
  auto* memory = static_cast<std::byte*>(Allocate(bytes));
  std::shared_ptr<Packed> packed(new Packed{memory}, release);
  packed_[key] = packed;
  return packed;
}

const Blas& DeferredStream::blas() {
  if (blas_workspace_) return blas_;
  device_.Select();
  DeviceMemory workspace(NewDeviceMemory(kBlasWorkspaceBytes));
  if (blas_.handle == nullptr)
    blas_.handle = SpareHandles<cublasHandle_t>::Take(KindOf(blas_, device_.index));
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
  if (dnn_has_stream_) return dnn_;
  if (dnn_.handle == nullptr)
    dnn_.handle = SpareHandles<cudnnHandle_t>::Take(KindOf(dnn_, device_.index));
  if (dnn_.handle == nullptr) {
    cudnnHandle_t handle = nullptr;  // a failure may leave anything here
    dnn_.Check(dnn_.cudnnCreate(&handle), "start");
    dnn_.handle = handle;
  }
  dnn_.Check(dnn_.cudnnSetStream(dnn_.handle, stream_.get()), "take the stream");
  dnn_has_stream_ = true;
  return dnn_;
}

void* DeferredStream::Allocate(uint64_t bytes) {
  if (void* block = allocator_->Allocate(bytes)) return block;
  Synchronize();
  replayer_.Forget();
  allocator_->Trim();
  if (void* block = allocator_->Allocate(bytes)) return block;
  const bool is_limited = bytes > allocator_->limit() - allocator_->held();
  od::Fail(OD_RESOURCE_EXHAUSTED, "GPU ", device_.index, " has no room for ",
           (bytes - 1) / kMebibyte + 1, " MiB beside the ", allocator_->held() / kMebibyte,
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
    // The commands that were to fill these may be lost.
    for (const auto& [key, entry] : packed_) {
      if (const std::shared_ptr<Packed> packed = entry.lock()) packed->stamp = 0;
    }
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
  if (device_.options.graphs && replayer_.Replay(queue_, stream)) return;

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
