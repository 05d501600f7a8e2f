// Decides on which thread a request is decoded and run.
#pragma once

#include "serve/scheduling/batcher.h"
#include "serve/scheduling/worker_pool.h"

namespace opdock::serve {

// The threads of the network call this, and it never keeps them for long. Whatever is thrown on the
// way, a full queue included, becomes the call's answer.
class Scheduler {
 public:
  using Decoder = std::function<Job(Call& call)>;
  using Replier = std::function<std::string(Call& call)>;

  Scheduler(int64_t workers, int64_t batch_threads, const Limits& limits);

  // Decodes on a worker.
  void Submit(const std::shared_ptr<Call>& call, Decoder decode);
  // For a request that takes no time to decode, which the caller's thread then does.
  void SubmitSmall(const std::shared_ptr<Call>& call, const Decoder& decode);
  // These are for requests that run no model, and so must not wait for those that do.
  void Report(const std::shared_ptr<Call>& call, Replier reply);
  void Reload(const std::shared_ptr<Call>& call, Replier reply);

  // From now on, no batch waits for more requests.
  void Hurry() { batcher_.Hurry(); }
  size_t waiting() const { return workers_.waiting() + batcher_.waiting(); }

 private:
  Batcher batcher_;  // first, since workers add to it
  WorkerPool workers_;
  WorkerPool reporter_;
  WorkerPool reloader_;
};

}  // namespace opdock::serve
