// The CUDA runtime. Kernels are the plugin's own, built by the host compiler.
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "emulator.h"
#include "kernels/grid.h"

using emulator::TheMachine;

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

struct Timeline {
  uint64_t end() const { return done + pending.size(); }
  void RunUntil(uint64_t mark) {
    for (; done < mark; ++done, pending.pop_front()) pending.front()();
  }

  std::deque<std::function<void()>> pending;
  uint64_t done = 0;
};

struct State {
  std::recursive_mutex mutex;
  std::map<const std::byte*, size_t> device_memory;
  size_t device_bytes = 0;
  std::map<const std::byte*, size_t> pinned_memory;
  std::set<cudaStream_t> streams;
};

// It outlives the runtimes that a test program destroys at exit.
State& TheState() {
  static auto* state = new State;
  return *state;
}

auto Lock() { return std::unique_lock(TheState().mutex); }

thread_local int current_gpu = 0;

bool Holds(const std::map<const std::byte*, size_t>& blocks, const void* first, size_t bytes) {
  auto block = blocks.upper_bound(static_cast<const std::byte*>(first));
  if (block-- == blocks.begin()) return false;
  return static_cast<const std::byte*>(first) + bytes <= block->first + block->second;
}

void* NewBlock(std::map<const std::byte*, size_t>& blocks, size_t bytes) {
  void* block = nullptr;
  if (posix_memalign(&block, 256, bytes) != 0) std::abort();
  blocks[static_cast<std::byte*>(block)] = bytes;
  return std::memset(block, 0xff, bytes);
}

void Wait(Timeline& timeline, uint64_t mark) {
  TheMachine().counts.waits += timeline.done < mark ? 1 : 0;
  timeline.RunUntil(mark);
}

}  // namespace

struct CUstream_st {
  int gpu = current_gpu;
  std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();
  std::unique_ptr<CUgraph_st> capture;
};

struct CUevent_st {
  std::shared_ptr<Timeline> timeline = std::make_shared<Timeline>();
  uint64_t mark = 0;
};

namespace emulator {

Machine& TheMachine() {
  static Machine machine;
  return machine;
}

bool IsDeviceMemory(const void* first, size_t bytes) {
  const auto lock = Lock();
  return Holds(TheState().device_memory, first, bytes);
}

cudaError_t Enqueue(cudaStream_t stream, std::function<void()> work) {
  const auto lock = Lock();
  if (TheMachine().is_lost) return cudaErrorIllegalAddress;
  if (stream == nullptr || stream->gpu != current_gpu) return cudaErrorInvalidResourceHandle;
  if (stream->capture) {
    stream->capture->work.push_back(std::move(work));
  } else {
    stream->timeline->pending.push_back(std::move(work));
  }
  return cudaSuccess;
}

}  // namespace emulator

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoDevice ? "no device" : "the emulator refused the call";
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  *version = TheMachine().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = TheMachine().gpus;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*gpu*/) {
  *properties = {.name = "Emulated GPU"};
  properties->major = TheMachine().major;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int gpu) {
  current_gpu = gpu;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
  const auto lock = Lock();
  State& state = TheState();
  if (bytes > TheMachine().memory - state.device_bytes) return cudaErrorMemoryAllocation;
  ++TheMachine().counts.allocations;
  state.device_bytes += bytes;
  *block = NewBlock(state.device_memory, bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* block) {
  const auto lock = Lock();
  State& state = TheState();
  for (cudaStream_t stream : state.streams) Wait(*stream->timeline, stream->timeline->end());
  const auto entry = state.device_memory.extract(static_cast<std::byte*>(block));
  if (!entry) return cudaErrorInvalidValue;
  state.device_bytes -= entry.mapped();
  std::free(block);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned /*flags*/) {
  const auto lock = Lock();
  *block = NewBlock(TheState().pinned_memory, bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* block) {
  const auto lock = Lock();
  if (TheState().pinned_memory.erase(static_cast<std::byte*>(block)) == 0) {
    return cudaErrorInvalidValue;
  }
  std::free(block);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = Lock();
  const bool is_up = kind == cudaMemcpyHostToDevice;
  const bool is_down = kind == cudaMemcpyDeviceToHost;
  // An upload from pageable memory is legal, but would make the host wait.
  if (!Holds(is_up ? TheState().pinned_memory : TheState().device_memory, source, bytes) ||
      emulator::IsDeviceMemory(target, bytes) == is_down) {
    return cudaErrorInvalidValue;
  }
  TheMachine().counts.uploads += is_up ? 1 : 0;
  TheMachine().counts.bytes_up += is_up ? bytes : 0;
  TheMachine().counts.bytes_down += is_down ? bytes : 0;
  return emulator::Enqueue(stream, [=] { std::memcpy(target, source, bytes); });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  if (!emulator::IsDeviceMemory(target, bytes)) return cudaErrorInvalidValue;
  return emulator::Enqueue(stream, [=] { std::memset(target, value, bytes); });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** parameters,
                             size_t shared_bytes, cudaStream_t stream) {
  const auto lock = Lock();
  const auto* kernel = static_cast<const gpu::HostKernel*>(function);
  if (block.x != gpu::kThreads || grid.x == 0 || grid.y == 0 || grid.y > 65535 ||
      shared_bytes > 48 << 10 || kernel->args_size > 4096) {
    return cudaErrorInvalidConfiguration;
  }
  const auto* first = static_cast<const std::byte*>(parameters[0]);
  TheMachine().counts.launches += stream->capture ? 0 : 1;
  return emulator::Enqueue(stream, [=, args = std::vector(first, first + kernel->args_size)] {
    ++TheMachine().counts.kernels;
    if (TheMachine().computes) emulator::RunGrid(function, args.data(), grid, shared_bytes);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const auto lock = Lock();
  *stream = *TheState().streams.insert(new CUstream_st).first;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = Lock();
  TheState().streams.erase(stream);
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = Lock();
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  Wait(*stream->timeline, stream->timeline->end());
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return emulator::Enqueue(stream, [copy = *event] { copy.timeline->RunUntil(copy.mark); });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto lock = Lock();
  *event = {stream->timeline, stream->timeline->end()};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto lock = Lock();
  Wait(*event->timeline, event->mark);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::unique_ptr<CUgraph_st> captured = std::move(stream->capture);
  *graph = TheMachine().can_capture ? captured.release() : nullptr;
  return *graph != nullptr ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto lock = Lock();
  if (!TheMachine().can_launch_graphs) return cudaErrorMemoryAllocation;
  ++TheMachine().counts.graph_launches;
  return emulator::Enqueue(stream, [all = executable->work] {
    for (const auto& work : all) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
