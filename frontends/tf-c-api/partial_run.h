// One run, spread over several calls.
#pragma once

#include <opdock/session.h>

#include <mutex>
#include <set>

namespace opdock::tf {

// Each call is an ordinary run. It also fetches what later calls will read, and they are fed that,
// so no node with an effect runs twice. Thread-safe.
class PartialRun {
 public:
  PartialRun(Session& session, const std::vector<Output>& feeds, const std::vector<Output>& fetches,
             std::vector<Operation> targets);

  // Also runs each target of the setup as soon as it can. On failure the feeds count as not given.
  std::vector<Tensor> Continue(Session& session, const std::vector<Feed>& feeds,
                               const std::vector<Output>& fetches,
                               const std::vector<Operation>& targets);

 private:
  struct Order {
    bool operator()(Operation a, Operation b) const { return a.node() < b.node(); }
    bool operator()(Output a, Output b) const {
      return a.operation() != b.operation() ? (*this)(a.operation(), b.operation())
                                            : a.index() < b.index();
    }
  };
  using Outputs = std::set<Output, Order>;
  using Operations = std::set<Operation, Order>;
  using Values = std::map<Output, Tensor, Order>;

  struct Needs {
    Operations nodes;  // that would have to run
    Outputs known;     // that they read, or that are asked for
    Output unfed;      // one that they need, if any
  };

  Needs Trace(const Values& values, std::vector<Output> fetches,
              std::vector<Operation> targets) const;

  std::mutex mutex_;
  const Outputs feeds_;
  Outputs unfed_;
  Outputs unfetched_;
  std::vector<Operation> targets_;
  Operations done_;
  Values values_;
};

}  // namespace opdock::tf
