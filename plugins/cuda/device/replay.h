// Replays a queue as a CUDA graph, once it has come up twice.
#pragma once

#include <list>

#include "device/queue.h"
#include "device/status.h"

namespace gpu {

// Queues are told apart by their contents, so a change of shape, branch, address or build can never
// replay a stale graph.
class Replayer {
 public:
  // Problems that only cost speed are logged to `load`.
  explicit Replayer(const od_load* load) : load_(load) {}

  // False if the caller must issue the commands itself.
  bool Replay(const Queue& queue, cudaStream_t stream);
  // For when memory goes back to the driver, which a graph's copy nodes may refer to.
  void Forget() { recent_.clear(); }

 private:
  using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
  struct Entry {
    std::vector<std::byte> encoded;
    Executable graph;
    bool has_failed = false;
  };

  void DropOldEntries();
  static Executable Capture(const Queue& queue, cudaStream_t stream);

  const od_load* load_;
  std::list<Entry> recent_;  // the latest first
};

}  // namespace gpu
