#include "services/replay/candidate.h"

#include <limits>
#include <utility>

#include "base/errors.h"
#include "ir/definition.h"
#include "registry/complete_config.h"

namespace opdock::internal {
namespace {

// The child runs a replay up to four times, and a new build may be slow without being wrong.
constexpr int kMostTimesSlower = 20;

// No run that has such a plugin's ops is replayed, and loading it might join their job.
bool OnlyTalksToOthers(const Plugin& plugin) {
  const PluginInfo info = plugin.Describe();
  return plugin.claimers().empty() && info.kernel_ops == info.defined_ops &&
         std::ranges::any_of(plugin.ops(), [](const Op& op) { return op.Has(OD_OP_EXTERNAL); });
}

}  // namespace

bool HaveSameSource(const PluginConfig& a, const PluginConfig& b) {
  return a.path == b.path && KeyOf(FunctionRef{"", a.options}) == KeyOf(FunctionRef{"", b.options});
}

std::string BuildIdIfAny(const std::filesystem::path& library) try {
  return BuildIdOf(library);
} catch (const Error&) {
  return "";
}

Setup SetupFor(Config config, const Generation& active, std::map<std::string, SharedFile> fresh) {
  Setup setup{.tolerance = config.trial.tolerance};
  std::vector<PluginConfig> entries;
  for (const PluginConfig& entry : config.plugins) {
    const std::shared_ptr<const Plugin> loaded = active.FindPlugin(entry.name);
    if (fresh.contains(entry.name)) {
      setup.fresh.push_back(entry.name);
      setup.copies[entry.name] = std::move(fresh[entry.name]);
    } else if (loaded == nullptr || OnlyTalksToOthers(*loaded)) {
      continue;
    } else {
      setup.copies[entry.name] = loaded->copy();
    }
    entries.push_back(entry);
  }
  setup.config = std::move(config);
  setup.config.plugins = std::move(entries);
  return setup;
}

Setup SetupFor(const Generation& active, const std::string& plugin,
               const std::filesystem::path& path, SharedFile copy) {
  Config config = active.config();
  for (PluginConfig& entry : config.plugins) {
    entry.optional = false;
    if (entry.name == plugin) entry.path = path;
  }
  return SetupFor(std::move(config), active, {{plugin, std::move(copy)}});
}

Setup SetupToCompare(const Config& against, const Generation& active) {
  Config config = Complete(against);
  config.threads = active.config().threads;
  std::map<std::string, SharedFile> fresh;
  for (const PluginConfig& entry : config.plugins) {
    const std::shared_ptr<const Plugin> loaded = active.FindPlugin(entry.name);
    const bool is_same = loaded != nullptr && HaveSameSource(loaded->config(), entry) &&
                         loaded->build_id() == BuildIdIfAny(entry.path) &&
                         loaded->StaleLibraries().empty();
    if (!is_same) fresh[entry.name] = nullptr;
  }
  return SetupFor(std::move(config), active, std::move(fresh));
}

Candidate::Candidate(Setup setup, std::stop_token stop)
    : setup_(std::move(setup)), stop_(std::move(stop)) {
  Start();
}

void Candidate::Allow(std::chrono::nanoseconds time) {
  allowed_ = setup_.config.trial.timeout + time;
  child_->channel().SetDeadline(Channel::Clock::now() + allowed_);
}

void Candidate::Start() {
  child_.emplace(stop_);
  graph_def_ = nullptr;
  Allow({});
  Reply reply;
  try {
    Send(child_->channel(), setup_);
    reply = Receive<Reply>(child_->channel());
  } catch (...) {
    Fail(Code::kFailedPrecondition, "it {} while it was loading", Bury());
  }
  if (reply.code == Code::kOk) return;
  child_.reset();
  throw Error(reply.code, reply.error);
}

std::string Candidate::Bury() {
  const Error error = CurrentError();
  std::string fate = fmt::format("broke off ({})", error.what());
  if (error.code() == Code::kDeadlineExceeded) {
    fate = fmt::format("hung for {:.3g} s", std::chrono::duration<double>(allowed_).count());
  } else if (error.code() == Code::kUnavailable) {
    fate = child_->CauseOfEnd();
    if (fate.empty()) fate = "ended its process";
  }
  child_.reset();
  if (error.code() == Code::kCancelled) throw;
  return fate;
}

Reply Candidate::Exchange(Replay& replay) {
  Allow(kMostTimesSlower * replay.active_time);
  last_node_ = {};
  const std::shared_ptr<const std::string> graph_def = replay.graph_def;
  if (std::exchange(graph_def_, graph_def) == graph_def) replay.graph_def = nullptr;
  Send(child_->channel(), replay);
  replay.graph_def = graph_def;
  while (true) {
    Reply reply = Receive<Reply>(child_->channel());
    if (reply.is_final) return reply;
    last_node_ = reply.comparison.divergence.value_or(Divergence());
    if (!replay.case_of.empty() && last_node_.node == replay.case_of) return reply;
  }
}

Reply Candidate::Compare(Replay replay) {
  assert(is_running());
  Divergence fault;
  try {
    return Exchange(replay);
  } catch (...) {
    fault = last_node_;
    fault.difference = std::numeric_limits<double>::infinity();
    fault.detail = "it " + Bury();
  }
  // The case died with the child, so another one runs up to that node.
  if (setup_.wants_cases && !fault.node.empty()) {
    replay.case_of = fault.node;
    FreeStatus(Guard([&] {
      Start();
      Exchange(replay);
      fault.graph_def = last_node_.graph_def;
      fault.inputs = last_node_.inputs;
    }));
    child_.reset();
  }
  return {.comparison = {.runs = 1, .divergence = fault}};
}

void Candidate::Finish() {
  assert(is_running());
  Allow({});
  std::string fate;
  try {
    child_->channel().EndWriting();
    Require(child_->channel().IsAtEnd(), "it answers unasked");
    fate = child_->CauseOfEnd();
    child_.reset();
  } catch (...) {
    fate = Bury();
  }
  if (!fate.empty()) Fail(Code::kFailedPrecondition, "it {} while it was shutting down", fate);
}

}  // namespace opdock::internal
