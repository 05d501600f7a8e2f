#include "services/session_services.h"

#include "exec/session_state.h"
#include "services/shadow/sampler.h"

namespace opdock::internal {
namespace {

// A run that is traced for the profile, sampled for the shadow, or both.
class WatchedRun final : public RunObserver {
 public:
  WatchedRun(RuntimeState& runtime, Sampler& sampler, RunContext& run, const Plan& plan,
             const RunArguments& arguments)
      : profile_(runtime.profile), sampler_(sampler) {
    const Config& config = run.plans.generation()->config();
    if (!config.profile.empty() && run.trace == nullptr && !profile_.is_full()) run.trace = &spans_;
    if (config.shadow && !plan.needs_others) shadow_ = runtime.swapper.active().shadow;
    if (shadow_ != nullptr) sample_ = sampler_.Take(*shadow_, run.records, arguments);
    if (sample_ != nullptr) sample_->restores = plan.restores;
  }

  void OnSuccess(RunContext& run) override {
    if (sample_ != nullptr) sampler_.Compare(run.session, shadow_, std::move(sample_));
    if (run.trace == &spans_) {
      profile_.Add(run.plans.generation()->config().profile, std::move(spans_));
    }
  }

 private:
  Profile& profile_;
  Sampler& sampler_;
  std::vector<Span> spans_;
  std::shared_ptr<Shadow> shadow_;
  std::unique_ptr<Sample> sample_;
};

class SessionServices final : public SessionObserver {
 public:
  explicit SessionServices(RuntimeState& runtime)
      : runtime_(runtime), sampler_(runtime.recent_runs) {}

  void OnFallback(const FallbackNote& fallback) override { runtime_.journal.AddFallback(fallback); }

  std::unique_ptr<RunObserver> OnRun(RunContext& run, const Plan& plan,
                                     const RunArguments& arguments) override {
    if (runtime_.recent_runs.IsDue(plan)) {
      session_ = &run.session;
      runtime_.recent_runs.Keep(run, plan, arguments);
    }
    const Config& config = run.plans.generation()->config();
    if (!config.shadow && config.profile.empty()) return nullptr;
    session_ = &run.session;
    return std::make_unique<WatchedRun>(runtime_, sampler_, run, plan, arguments);
  }

  void OnSwitch() override { sampler_.DropPlans(); }

  void OnClose() override {
    sampler_.Wait();
    if (const SessionState* session = session_.exchange(nullptr))
      runtime_.recent_runs.Forget(*session);
    runtime_.profile.Write();
  }

 private:
  RuntimeState& runtime_;
  std::atomic<const SessionState*> session_ = nullptr;  // once a run of it may have been kept
  Sampler sampler_;
};

}  // namespace

std::unique_ptr<SessionObserver> MakeSessionServices(RuntimeState& runtime) {
  return std::make_unique<SessionServices>(runtime);
}

}  // namespace opdock::internal
