// The child's half of a comparison: it runs a replay on the candidate, and finds what is wrong.
#pragma once

#include <set>

#include "exec/session_state.h"
#include "services/replay/messages.h"

namespace opdock::internal {

inline constexpr std::string_view kReferencePlugin = "cpu-portable";

// Serves the replays of one graph. Not thread-safe.
class Judge {
 public:
  // `reference` may be null. The channel gets the replies that are not final.
  Judge(const Setup& setup, SessionState& session, std::shared_ptr<const Generation> candidate,
        std::shared_ptr<const Generation> reference, Channel& channel);

  // A failure of the candidate is a divergence.
  Reply Compare(const Replay& replay);

 private:
  Reply CompareOnce(const Replay& replay, const RunArguments& arguments);

  const Setup& setup_;
  SessionState& session_;
  Channel& channel_;
  PlanSet candidate_;
  std::optional<PlanSet> reference_;
  std::set<const Executable*> warmed_;
};

}  // namespace opdock::internal
