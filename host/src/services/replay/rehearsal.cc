#include "services/replay/rehearsal.h"

#include "exec/session_state.h"
#include "formats/graph_def.h"
#include "ir/export.h"
#include "services/replay/side.h"

namespace opdock::internal {
namespace {

bool IsRandomStream(const Record& record) { return !record.is_variable && record.tensors.empty(); }

Replay::Port PortOf(Output output) { return {output.operation().name(), output.index()}; }

class ActiveSide final : public Side {
 public:
  ActiveSide(Results& results, size_t& bytes_left) : results_(results), bytes_left_(bytes_left) {}

 private:
  // Once one result is left out, so are all later ones: the sides' inputs would no longer be equal.
  void See(RunContext& run, const std::string& name, Tensor& result) override {
    bytes_left_ -= std::min(bytes_left_, sizeof(Result) + result.bytes().size());
    if (bytes_left_ == 0) return;
    results_[name].push_back(
        {CopyTo(result, nullptr, run.turns, nullptr), step_->kernel->plugin->name()});
  }

  Results& results_;
  size_t& bytes_left_;
};

}  // namespace

Sample::Sample(const RecordTable& live, const RunArguments& run)
    : feeds(run.feeds.begin(), run.feeds.end()),
      fetches(run.fetches.begin(), run.fetches.end()),
      targets(run.targets.begin(), run.targets.end()) {
  records.CopyFrom(live);
  for (Feed& feed : feeds) {
    // The program may write to such a tensor as soon as its run is over.
    if (!feed.value || !TensorAccess::BufferOf(feed.value)->is_exposed) continue;
    feed.value = TensorAccess::Clone(*TensorAccess::Raw(feed.value));
  }
}

Rehearsal::Rehearsal(SessionState& session, std::shared_ptr<const Generation> active)
    : session_(session), plans_(session, std::move(active), /*rehearses=*/true) {}

const std::shared_ptr<const std::string>& Rehearsal::GraphDef() {
  GraphState& graph = session_.graph();
  std::optional<GraphDefinition> definition;
  {
    const MutexLock lock(graph.library.mutex);
    if (graph_def_ != nullptr && exported_nodes_ == graph.nodes.size()) return graph_def_;
    definition = ExportGraph(graph.nodes);
    exported_nodes_ = graph.nodes.size();
  }
  graph_def_ = nullptr;
  graph_def_ = std::make_shared<std::string>(WriteGraphDef(*definition, GraphFormat::kBinary));
  return graph_def_;
}

Replay Rehearsal::Run(const Sample& sample, size_t& bytes_left) {
  Replay replay{.graph_def = GraphDef(), .options = session_.options()};
  for (const Feed& feed : sample.feeds)
    replay.feeds.push_back({PortOf(feed.output), feed.value, feed.paths});
  for (const Output& fetch : sample.fetches) replay.fetches.push_back(PortOf(fetch));
  for (const Operation& target : sample.targets) replay.targets.push_back(target.name());
  replay.records->CopyFrom(sample.records);

  RecordTable records(/*is_scratch=*/true);
  records.CopyFrom(sample.records);
  ActiveSide side(replay.expected, bytes_left);
  const auto start = std::chrono::steady_clock::now();
  side.Run(session_, plans_, sample.arguments(), records);
  replay.active_time = std::chrono::steady_clock::now() - start;
  replay.active_kernels = side.tallies();
  // The candidate must draw the same numbers, so it gets the seeds that this side picked.
  replay.records->CopyFrom(records, IsRandomStream);
  return replay;
}

Replay Rehearsal::RunWarm(const Sample& sample) {
  size_t nothing = 0;
  if (warmed_.insert(plans_.FindOrPlan(sample.arguments()).get()).second) Run(sample, nothing);
  size_t everything = SIZE_MAX;
  return Run(sample, everything);
}

}  // namespace opdock::internal
