#include "serve/core/call.h"

namespace opdock::serve {

void Call::Hold(size_t bytes) {
  const auto amount = static_cast<int64_t>(bytes);
  if (traffic_.held_bytes.fetch_add(amount) + amount > traffic_.limits.queued_bytes) {
    traffic_.held_bytes -= amount;
    serve::Fail(Code::kUnavailable,
                "the server already holds all the requests that fit in {} bytes; try again later, "
                "or raise --max_queued_bytes",
                traffic_.limits.queued_bytes);
  }
  held_bytes_ += amount;
}

void Call::Start(std::chrono::milliseconds timeout) {
  start_ = Clock::now();
  if (timeout.count() > 0) deadline_ = start_ + timeout;
}

void Call::Label(Api api, std::string_view model) {
  api_ = api;
  metrics_ = &traffic_.metrics.Find(model);
}

void Call::Abort(const Status& status) {
  Fail(status);
  stop_.request_stop();
}

void Call::Answer(const Status& status, std::string reply) {
  if (is_answered_.exchange(true)) return;
  // A reply is never dropped for its size. But while it waits to be read, it keeps new calls out.
  held_bytes_ += std::ssize(reply);
  traffic_.held_bytes += std::ssize(reply);
  if (ModelMetrics* metrics = metrics_) {
    metrics->CountRequest(api_, protocol_, status.code, Clock::now() - start_);
  }
  Send(status, std::move(reply));
}

}  // namespace opdock::serve
