// How the services above the executor, such as shadows and profiles, watch a session. The executor
// knows nothing else of them.
#pragma once

#include "passes/plan.h"

namespace opdock::internal {

struct RunContext;

// What the caller passed to Session::Run.
struct RunArguments {
  std::span<const Feed> feeds;
  std::span<const Output> fetches;
  std::span<const Operation> targets;
};

// Lives for one run.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  virtual void OnSuccess(RunContext& run) = 0;
};

// Owned by a session. Its calls may come on several threads at once. This base observes nothing.
class SessionObserver {
 public:
  virtual ~SessionObserver() = default;
  // For each such node of each new plan.
  virtual void OnFallback(const FallbackNote& /*fallback*/) {}
  // Before the first step of a run. It may set `run.trace`, and returns null for most runs.
  virtual std::unique_ptr<RunObserver> OnRun(RunContext& /*run*/, const Plan& /*plan*/,
                                             const RunArguments& /*arguments*/) {
    return nullptr;
  }
  // After a switch of generations, or an attempt at one: time to let go of the old builds.
  virtual void OnSwitch() {}
  // No run is left, and none will come.
  virtual void OnClose() {}
};

// Watches the kernels of a rehearsal, and may change their outputs.
class Probe {
 public:
  // Returns whether the step is to run.
  virtual bool Before(RunContext& run, const Step& step, std::span<Tensor> slots) = 0;
  virtual void After(RunContext& run, const Step& step, std::span<Tensor> slots,
                     std::chrono::nanoseconds duration) = 0;

 protected:
  ~Probe() = default;
};

}  // namespace opdock::internal
