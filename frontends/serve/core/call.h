// One request, from its first byte to its reply, whichever protocol brought it.
#pragma once

#include <atomic>
#include <stop_token>

#include "serve/core/metrics.h"
#include "serve/core/settings.h"
#include "serve/core/status.h"

namespace opdock::serve {

// What all calls share.
struct Traffic {
  const Limits limits;
  Metrics metrics;
  std::atomic<int64_t> held_bytes = 0;  // of the requests, inputs and replies of all live calls
};

// A call is answered once. Any thread may try, and all but the first do nothing.
class Call {
 public:
  Call(Traffic& traffic, Protocol protocol)
      : traffic_(traffic), protocol_(protocol), metrics_(&traffic.metrics.unnamed()) {}
  Call(const Call&) = delete;
  virtual ~Call() { traffic_.held_bytes -= held_bytes_; }

  // Counts memory against the server's limit until the call is gone. Throws UNAVAILABLE past it.
  void Hold(size_t bytes);
  // The request is whole. Its protocol's server aborts it at the deadline. A timeout of 0 is none.
  void Start(std::chrono::milliseconds timeout);
  // Says under which series the call counts.
  void Label(Api api, std::string_view model);
  // For a request that is no traffic of a model, such as one for the metrics themselves.
  void LeaveUncounted() { metrics_ = nullptr; }

  void Succeed(std::string reply) { Answer({}, std::move(reply)); }
  void Fail(const Status& status) { Answer(status, {}); }
  // Fails it, and ends the work that is being done for it.
  void Abort(const Status& status);

  Api api() const { return api_; }
  Clock::time_point deadline() const { return deadline_; }
  std::stop_token stop_token() const { return stop_.get_token(); }
  bool is_answered() const { return is_answered_; }

  // The request's, until it is decoded.
  std::string body;

 private:
  // Hands the reply to the network, without waiting for it.
  virtual void Send(const Status& status, std::string reply) = 0;
  void Answer(const Status& status, std::string reply);

  Traffic& traffic_;
  const Protocol protocol_;
  std::atomic<ModelMetrics*> metrics_;
  std::atomic<Api> api_ = Api::kNone;
  std::atomic<int64_t> held_bytes_ = 0;
  std::atomic<bool> is_answered_ = false;
  std::stop_source stop_;
  Clock::time_point start_;
  Clock::time_point deadline_ = Clock::time_point::max();
};

}  // namespace opdock::serve
