#include "autodiff/gradients.h"
#include "exec/session_state.h"
#include "fixture.h"

namespace opdock::internal {
namespace {

using Events = std::vector<std::string>;

class Recorder final : public SessionObserver {
 public:
  explicit Recorder(Events& events) : events_(events) {}

  std::unique_ptr<RunObserver> OnRun(RunContext& /*run*/, const Plan& plan,
                                     const RunArguments& /*arguments*/) override {
    events_.push_back("run for " + plan.fetch_names.at(0));
    return nullptr;
  }
  void OnClose() override { events_.emplace_back("close"); }

 private:
  Events& events_;
};

Output OutputOf(Edge edge) { return {Operation(edge.node), edge.index}; }

TEST_F(MinimalHost, RunsALoopAndAGradientAndTellsItsObserver) {
  const Edge x = Input("x");
  const Edge squared = Add("Square", {x});
  const std::vector<Output> fetches = {
      OutputOf(SquareUntil(x, Constant("limit", 50))),
      OutputOf(Differentiate(graph_->nodes, {&squared, 1}, {&x, 1}, {}, "").at(0))};
  const std::vector<Feed> feeds = {{OutputOf(x), Tensor::Scalar(3.0F)}};

  Events events;
  ThreadPool pool(2);
  SessionState session(graph_, pool, options_, std::make_shared<SessionStore>(),
                       std::make_unique<Recorder>(events));
  const std::vector<Tensor> results = session.Run({feeds, fetches}, {});
  session.Close();
  EXPECT_EQ(results.at(0).scalar<float>(), 81);
  EXPECT_EQ(results.at(1).scalar<float>(), 6);
  EXPECT_EQ(events, (Events{"run for Exit:0", "close"}));
}

}  // namespace
}  // namespace opdock::internal
