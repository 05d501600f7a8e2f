// The state of one run.
#pragma once

#include "exec/file_access.h"
#include "exec/observer.h"
#include "exec/restore_gate.h"
#include "memory/record.h"

namespace opdock::internal {

class PlanSet;
class SessionState;

// What all steps of one Session::Run share.
struct RunContext {
  using Clock = std::chrono::steady_clock;

  // Throws if the session is closing or the deadline has passed.
  void CheckAlive() const {
    if (closing.load(std::memory_order_relaxed) || deadline || cancel != nullptr)
      CheckAliveSlowly();
  }
  void CheckAliveSlowly() const;

  SessionState& session;
  PlanSet& plans;
  RecordTable& records;
  const std::atomic<bool>& closing;
  const std::atomic<bool>* cancel = nullptr;
  std::optional<Clock::time_point> deadline;
  std::vector<Span>* trace = nullptr;
  std::map<std::string, std::string>* builds = nullptr;
  Probe* probe = nullptr;
  RestoreGate::Pass* pass = nullptr;  // none in a rehearsal, which has its own state
  bool traces_tasks = false;
  bool is_in_claim = false;  // among the plain nodes of one, which the probe sees as one kernel
  bool has_used_state = false;
  FedPaths fed_paths;
  DeviceTurns turns;
  int depth = 0;  // of branches and loops that call functions
  // The records of OD_LIFETIME_RUN, by type, container and name.
  std::map<std::array<std::string, 3>, std::shared_ptr<Record>> own_records;
};

}  // namespace opdock::internal
