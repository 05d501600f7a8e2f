// A CUDA stream behind a queue. Commands are issued at a download, an event or the end of a run, so
// that updates can merge first, and a run that repeats can go out as one graph.
#pragma once

#include "device/allocator.h"
#include "device/device.h"
#include "device/replay.h"

namespace gpu {

// It needs no lock: the host never overlaps two calls on one stream, other than Release.
class DeferredStream final : public Stream {
 public:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  explicit DeferredStream(const Device& device);
  ~DeferredStream();

  int version() const override { return kVersion; }
  void Append(const Command& command, const void* args) override;
  void AppendItem(const Command& command, std::span<const std::byte> item,
                  const Footprint& footprint) override;
  const void* Stage(std::span<const std::byte> bytes) override;
  void Upload(std::byte* target, std::span<const std::byte> source) override;
  std::shared_ptr<Packed> FindPacked(const Packed::Key& key, size_t bytes) override;
  const int* fault_flag() const override { return static_cast<const int*>(fault_flag_.get()); }
  const Blas& blas() override;
  const Dnn& dnn() override;

  // See od_device.
  void* Allocate(uint64_t bytes);
  void Release(void* block) { allocator_->Release(block); }
  void Download(void* target, const void* source, size_t bytes);
  void Copy(void* target, const void* source, size_t bytes);
  Event Record();
  void Await(cudaEvent_t event);
  void EndRun();

 private:
  using DeviceMemory = Owned<void*, cudaFree>;
  using PinnedMemory = Owned<void*, cudaFreeHost>;

  // All that a queue stages reaches the device in one copy, ahead of its commands. They read it
  // from the inbox, whose address never changes, while the host fills the next pinned buffer.
  struct Staging {
    PinnedMemory memory;
    Event copied;
  };

  void Flush();
  void Issue();
  void ResetQueue();
  void Synchronize();

  const Device& device_;
  const std::shared_ptr<Allocator> allocator_;
  std::map<Packed::Key, std::weak_ptr<Packed>> packed_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Queue queue_;
  Replayer replayer_;

  std::array<Staging, 3> staging_;
  size_t current_ = 0;
  DeviceMemory inbox_;

  DeviceMemory fault_flag_;
  bool issue_failed_ = false;

  Blas blas_;
  DeviceMemory blas_workspace_;
  Dnn dnn_;
  bool dnn_has_stream_ = false;
};

}  // namespace gpu
