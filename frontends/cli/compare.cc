// `opdock compare`.

#include <fmt/core.h>

#include <deque>

#include "io/files.h"
#include "io/npy.h"
#include "job.h"

namespace opdock::cli {
namespace {

void WriteCase(const std::filesystem::path& folder, const Divergence& divergence) {
  if (divergence.graph_def.empty()) {
    throw Error(Code::kUnimplemented,
                "no case can hold this divergence: it needs state other than variables, or belongs "
                "to no node");
  }
  std::filesystem::create_directories(folder);
  std::deque<DraftFile> drafts;
  io::WriteDraft(drafts.emplace_back(folder / "graph.pb"), {divergence.graph_def});
  for (size_t i = 0; i < divergence.inputs.size(); ++i)
    io::WriteNpy(drafts.emplace_back(folder / fmt::format("input_{}.npy", i)),
                 divergence.inputs[i]);
  for (DraftFile& draft : drafts) draft.Commit();
}

// The library that ran the diverging op on the active side, or else the one that has its name.
std::string ReferenceFor(const Runtime& runtime, const Comparison& comparison) {
  std::string name = comparison.divergence->plugin;
  for (const OpComparison& row : comparison.ops) {
    if (row.largest_difference >= comparison.divergence->difference &&
        row.candidate_plugin == comparison.divergence->plugin)
      name = row.active_plugin;
  }
  for (const PluginInfo& plugin : runtime.Plugins()) {
    if (plugin.name == name && name != "cpu-portable")
      return " --reference " + plugin.path.string();
  }
  return "";
}

}  // namespace

int Compare(const Runtime& runtime, const ModelOptions& options) {
  const Config against = Config::FromFile(options.against);
  Job job(runtime, options, Unfed::kSeed);
  const Comparison comparison =
      job.model.session().Compare(against, job.feeds, job.fetches, job.targets, options.tolerance);
  fmt::print("{}", comparison.ToString());
  if (comparison.divergence && !options.out.empty()) {
    WriteCase(options.out, *comparison.divergence);
    fmt::print("to repeat it: opdock conform CANDIDATE.so --cases {}{}\n", options.out,
               ReferenceFor(runtime, comparison));
  }
  return comparison.divergence ? 1 : 0;
}

}  // namespace opdock::cli
