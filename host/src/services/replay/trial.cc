#include "services/replay/trial.h"

#include <opdock/draft_file.h>

#include <fstream>

#include "base/errors.h"
#include "formats/graph_def.h"

namespace opdock::internal {
namespace {

// `opdock conform --cases` reads it. Each placeholder has its value as an attribute.
void SaveCase(const Divergence& divergence, const std::filesystem::path& folder) {
  const auto no_limit = std::make_shared<MemoryBudget>(SIZE_MAX);
  GraphDefinition graph = ReadGraphDef(divergence.graph_def, GraphFormat::kBinary, no_limit);
  auto input = divergence.inputs.begin();
  for (NodeDefinition& node : graph.nodes) {
    if (node.op == "Placeholder" && input != divergence.inputs.end())
      node.attrs.push_back({"_value", AttrValue(*input++)});
  }
  std::filesystem::create_directories(folder);
  DraftFile draft(folder / "graph.pb");
  std::ofstream file(draft.path(), std::ios::binary);
  file << WriteGraphDef(graph, GraphFormat::kBinary);
  file.close();
  if (!file) draft.FailToWrite();
  draft.Commit();
}

[[noreturn]] void Refuse(const Divergence& divergence, const Setup& setup) {
  std::string reason = divergence.detail;
  if (!divergence.node.empty()) reason = Label(divergence.node, divergence.op) + ": " + reason;
  if (!divergence.graph_def.empty()) {
    const std::string& plugin = setup.fresh.front();
    const std::filesystem::path folder =
        setup.config.trial.cases / (plugin + "-" + ReadBuildId(*setup.copies.at(plugin)));
    try {
      SaveCase(divergence, folder);
      reason += ". Its case is in " + folder.string();
    } catch (const std::exception& error) {
      reason += fmt::format(". Its case cannot be saved: {}", error.what());
    }
  }
  Fail(Code::kFailedPrecondition, "{}", reason);
}

}  // namespace

void RunTrial(Setup setup, const std::shared_ptr<const Generation>& active, RecentRuns& recent_runs,
              const std::stop_token& stop) try {
  setup.consults_reference = true;
  setup.wants_cases = !setup.config.trial.cases.empty();
  Candidate candidate(setup, stop);
  std::vector<Replay> replays = recent_runs.Rehearse(active);
  std::set<std::string> accepted;
  for (Replay& replay : replays) {
    const Reply reply = candidate.Compare(std::move(replay));
    if (reply.comparison.divergence) Refuse(*reply.comparison.divergence, setup);
    accepted.insert(reply.accepted.begin(), reply.accepted.end());
  }
  candidate.Finish();
  const std::string subject = fmt::format("the new build of '{}'", Join(setup.fresh, "' and '"));
  for (const std::string& change : accepted)
    Log(LogLevel::kWarning, fmt::format("with {}, {}", subject, change));
  Log(LogLevel::kNotice,
      fmt::format("{} passed its trial; runs replayed: {}", subject, replays.size()));
} catch (...) {
  RethrowIn("the new build failed its trial");
}

}  // namespace opdock::internal
