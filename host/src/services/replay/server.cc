// What the child process does: it loads the candidate's plugins, and judges replays until the
// runtime has no more.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <utility>

#include "base/errors.h"
#include "exec/host_table.h"
#include "formats/graph_def.h"
#include "ir/import.h"
#include "services/replay/child_process.h"
#include "services/replay/judge.h"

namespace opdock::internal {
namespace {

// A build that hangs must not outlive the program, nor one that leaks cost the program its life.
void YieldToParent() {
  fcntl(kChildSocket, F_SETFD, FD_CLOEXEC);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  std::thread([] {
    pollfd parent{.fd = kChildSocket};  // it wakes only when the other end is closed
    while (poll(&parent, 1, -1) <= 0) continue;
    kill(-getpid(), SIGKILL);  // its group
    _exit(1);
  }).detach();
}

Config WithoutPlugins(Config config) {
  config.plugins.clear();
  return config;
}

class Server {
 public:
  Server(Setup setup, Channel& channel)
      : setup_(std::move(setup)),
        channel_(channel),
        registry_(std::make_shared<Registry>(WithoutPlugins(setup_.config), HostTable())),
        pool_(setup_.config.threads) {
    const auto load = [&](const PluginConfig& entry) { return Load(entry); };
    registry_->Install(std::make_shared<Generation>(setup_.config, load, nullptr), "", [] {});
    // A new build of the reference cannot vouch for itself.
    if (setup_.consults_reference && std::ranges::count(setup_.fresh, kReferencePlugin) == 0)
      LoadReference();
  }

  Reply Answer(Replay replay) try {
    if (replay.graph_def != nullptr)
      Import(*std::exchange(replay.graph_def, nullptr), replay.options);
    Require(judge_.has_value(), "it cannot load the graph");
    return judge_->Compare(replay);
  } catch (...) {
    const Divergence failure{.difference = std::numeric_limits<double>::infinity(),
                             .detail = CurrentError().what()};
    return {.comparison = {.runs = 1, .divergence = failure}};
  }

 private:
  std::shared_ptr<const Plugin> Load(const PluginConfig& entry) const {
    const auto copy = setup_.copies.find(entry.name);
    return std::make_shared<Plugin>(entry, registry_->host(),
                                    copy != setup_.copies.end() ? copy->second : nullptr);
  }

  // It runs every node that it can. The other plugins run the rest.
  void LoadReference() {
    const std::shared_ptr<const Generation> candidate = registry_->current();
    const std::string name(kReferencePlugin);
    Config config = setup_.config;
    config.rules = {{.plugin = name}};
    config.fallback = Fallback::kAllow;
    if (candidate->FindPlugin(name) == nullptr) {
      config.plugins.push_back({.name = name, .path = InstalledPluginPath(name), .optional = true});
    }
    const auto source = [&](const PluginConfig& entry) {
      std::shared_ptr<const Plugin> loaded = candidate->FindPlugin(entry.name);
      return loaded == nullptr && entry.name == name ? Load(entry) : loaded;
    };
    reference_ = std::make_shared<Generation>(config, source, candidate.get());
  }

  void Import(const std::string& graph_def, const SessionOptions& options) {
    judge_.reset();
    session_.reset();
    const auto graph = std::make_shared<GraphState>(registry_);
    const GraphDefinition definition =
        ReadGraphDef(graph_def, GraphFormat::kBinary, registry_->budget());
    graph->Atomically([&] { ImportGraph(graph->nodes, definition, {}); });
    session_.emplace(graph, pool_, options, std::make_shared<SessionStore>(),
                     std::make_unique<SessionObserver>());
    judge_.emplace(setup_, *session_, registry_->current(), reference_, channel_);
  }

  const Setup setup_;
  Channel& channel_;
  const std::shared_ptr<Registry> registry_;
  std::shared_ptr<const Generation> reference_;
  ThreadPool pool_;
  std::optional<SessionState> session_;
  std::optional<Judge> judge_;
};

void Serve(Channel& channel) {
  std::optional<Server> server;
  try {
    server.emplace(Receive<Setup>(channel), channel);
  } catch (...) {
    const Error error = CurrentError();
    return Send(channel, Reply{.code = error.code(), .error = error.what()});
  }
  Send(channel, Reply());
  while (!channel.IsAtEnd()) Send(channel, server->Answer(Receive<Replay>(channel)));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): replay.c looks it up.
extern "C" void opdock_serve_replays() {
  YieldToParent();
  SetLogLevel(LogLevel::kError);  // the program has logged the warnings already
  Channel channel(kChildSocket);
  const od_status* failure = Guard([&] { Serve(channel); });
  std::fflush(nullptr);
  _exit(failure == nullptr ? 0 : 1);
}

}  // namespace opdock::internal
