// Lets ranks take steps outside the graph together, such as writing files.
#pragma once

#include <opdock/session.h>
#include <opdock/train/ranks.h>

#include <functional>

namespace opdock::train {

class Communicator {
 public:
  Communicator(const Scope& scope, const Ranks& ranks);

  // Runs `step` on every rank, and returns when all are done. If it throws on one, all throw.
  void OnAll(Session& session, const std::function<void()>& step) const;
  // The same with a step that only rank 0 takes. Every rank gets its result.
  std::string OnFirst(Session& session, const std::function<std::string()>& step) const;

  // The numbers of all ranks, each of which must bring as many.
  std::vector<std::vector<int64_t>> Exchange(Session& session,
                                             const std::vector<int64_t>& numbers) const;

 private:
  Ranks ranks_;
  Output own_report_, all_reports_;  // a row of bytes: none, or the error's code and message
  Output own_text_, first_text_;
  Output own_numbers_, all_numbers_;
};

}  // namespace opdock::train
