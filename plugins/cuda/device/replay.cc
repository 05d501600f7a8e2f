#include "device/replay.h"

#include <cstring>

namespace gpu {
namespace {

constexpr int kMinCommands = 4;  // fewer are launched as quickly one by one
constexpr size_t kMaxEntries = 64;
constexpr size_t kMaxBytes = 64 << 20;  // of all entries' commands

}  // namespace

bool Replayer::Replay(const Queue& queue, cudaStream_t stream) {
  if (queue.size() < kMinCommands) return false;
  const std::vector<std::byte>& encoded = queue.encoded();
  const auto entry = std::ranges::find_if(recent_, [&](const Entry& other) {
    return other.encoded.size() == encoded.size() &&
           std::memcmp(other.encoded.data(), encoded.data(), encoded.size()) == 0;
  });
  if (entry == recent_.end()) {
    // This first time also lets the libraries load their kernels, which a capture may not do.
    recent_.push_front({encoded});
    DropOldEntries();
    return false;
  }
  recent_.splice(recent_.begin(), recent_, entry);
  if (entry->has_failed) return false;
  try {
    if (!entry->graph) entry->graph = Capture(queue, stream);
    Check(cudaGraphLaunch(entry->graph.get(), stream), "launch a graph");
    return true;
  } catch (const od::Error& error) {
    entry->has_failed = true;
    od::Host().log(load_, OD_LOG_WARNING,
                   od::Text("a run cannot be replayed as a graph: ", error.what()).c_str());
    cudaGetLastError();  // clears it
    return false;
  }
}

void Replayer::DropOldEntries() {
  size_t count = 0;
  size_t bytes = 0;
  recent_.remove_if([&](const Entry& entry) {
    bytes += entry.encoded.size();
    return ++count > kMaxEntries || bytes > kMaxBytes;
  });
}

Replayer::Executable Replayer::Capture(const Queue& queue, cudaStream_t stream) {
  // Other modes would forbid calls like cudaMalloc meanwhile, also those within the libraries.
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "begin a capture");
  std::exception_ptr failure;
  try {
    queue.ForEach(
        [&](const Command& command, const void* args) { command.issue(command, args, stream); });
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(stream, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (failure) std::rethrow_exception(failure);
  Check(ended, "end a capture");
  cudaGraphExec_t executable = nullptr;
  Check(cudaGraphInstantiate(&executable, graph.get(), 0), "instantiate a graph");
  return Executable(executable);
}

}  // namespace gpu
