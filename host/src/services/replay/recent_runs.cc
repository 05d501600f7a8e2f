#include "services/replay/recent_runs.h"

#include "base/errors.h"
#include "exec/session_state.h"
#include "services/replay/rehearsal.h"

namespace opdock::internal {
namespace {

constexpr size_t kMostRuns = 16;
constexpr size_t kMostFeedBytes = 4 << 20;
constexpr size_t kMostFeedBytesWhenWatching = 256 << 20;
constexpr size_t kMostResultBytes = 512 << 20;
constexpr std::chrono::seconds kInterval{2};

bool WatchesBuilds(const Config& config) {
  return config.trial.enabled && (!config.watched_file.empty() ||
                                  std::ranges::any_of(config.plugins, &PluginConfig::watch));
}

// Keeping a handle would keep its record alive.
bool CanKeep(const Feed& feed) {
  return feed.value && feed.value.dtype() != DType::kResource &&
         feed.value.dtype() != DType::kVariant;
}

size_t BytesOf(std::span<const Feed> feeds) {
  size_t bytes = 0;
  for (const Feed& feed : feeds) {
    bytes += feed.value.bytes().size();
    if (feed.value.dtype() != DType::kString) continue;
    for (const String& text : feed.value.values<String>()) bytes += text.view().size();
  }
  return bytes;
}

bool AreAlike(const Feed& a, const Feed& b) {
  return a.output == b.output && std::ranges::equal(a.value.dims(), b.value.dims());
}

}  // namespace

RecentRuns::Run::Run(SessionState& owner, const RunArguments& arguments)
    : session(&owner),
      fetches(arguments.fetches.begin(), arguments.fetches.end()),
      targets(arguments.targets.begin(), arguments.targets.end()),
      bytes(BytesOf(arguments.feeds)) {
  for (const Feed& feed : arguments.feeds) {
    feeds.push_back({feed.output, TensorAccess::Clone(*TensorAccess::Raw(feed.value)), feed.paths});
  }
}

void RecentRuns::Keep(RunContext& run, const Plan& plan, const RunArguments& arguments) {
  const bool watches = WatchesBuilds(run.plans.generation()->config());
  Slot& slot = slots_[plan.id % slots_.size()];
  slot.newest_plan = std::max(slot.newest_plan.load(), plan.id);
  slot.due = watches ? Clock::now() + kInterval : Clock::time_point::max();

  if (plan.needs_others || plan.restores || !std::ranges::all_of(arguments.feeds, CanKeep)) return;
  const size_t limit = watches ? kMostFeedBytesWhenWatching : kMostFeedBytes;
  if (BytesOf(arguments.feeds) > limit) return;
  Run kept(run.session, arguments);

  const MutexLock lock(mutex_);
  runs_.remove_if([&](const Run& older) {
    return older.session == kept.session && older.fetches == kept.fetches &&
           older.targets == kept.targets && std::ranges::equal(older.feeds, kept.feeds, AreAlike);
  });
  runs_.push_front(std::move(kept));
  size_t bytes = 0;
  size_t count = 0;
  runs_.remove_if([&](const Run& next) {
    bytes += next.bytes;
    return ++count > kMostRuns || bytes > limit;
  });
}

void RecentRuns::KeepDiverged(SessionState& session, const RunArguments& arguments) {
  if (!std::ranges::all_of(arguments.feeds, CanKeep)) return;
  Run kept(session, arguments);
  const MutexLock lock(mutex_);
  diverged_.remove_if([&](const Run& older) { return older.session == &session; });
  diverged_.push_front(std::move(kept));
}

void RecentRuns::Forget(const SessionState& session) {
  const MutexLock unused(rehearsing_);
  const MutexLock lock(mutex_);
  const auto is_its = [&](const Run& run) { return run.session == &session; };
  runs_.remove_if(is_its);
  diverged_.remove_if(is_its);
}

std::vector<Replay> RecentRuns::Rehearse(const std::shared_ptr<const Generation>& active) {
  const MutexLock rehearsing(rehearsing_);
  std::list<Run> runs;
  {
    const MutexLock lock(mutex_);
    runs = diverged_;
    runs.insert(runs.end(), runs_.begin(), runs_.end());
  }
  std::map<SessionState*, Rehearsal> rehearsals;
  std::vector<Replay> replays;
  size_t bytes_left = kMostResultBytes;
  for (const Run& run : runs) {
    Rehearsal& rehearsal = rehearsals.try_emplace(run.session, *run.session, active).first->second;
    try {
      const Sample sample(run.session->records(), {run.feeds, run.fetches, run.targets});
      replays.push_back(rehearsal.Run(sample, bytes_left));
    } catch (const std::exception& error) {
      Log(LogLevel::kDetail,
          fmt::format("the trial drops a run that cannot be repeated: {}", error.what()));
    }
  }
  return replays;
}

}  // namespace opdock::internal
