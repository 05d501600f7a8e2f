// `opdock tune`: the report, and the file. docs/tuning.md is the manual.

#include <fmt/format.h>
#include <opdock/escape.h>

#include <cstdlib>

#include "io/files.h"
#include "tune/config_text.h"
#include "tune/search.h"

namespace opdock::cli {
namespace {

namespace fs = std::filesystem;

// Leaves the text in the draft, and makes sure that it reads back.
void WriteConfig(const DraftFile& draft, const std::string& comments, const Config& config) {
  // A pipe or a device has no folder, and cannot be read.
  const bool is_file = draft.path() != draft.target();
  const fs::path folder = is_file ? fs::absolute(draft.target()).parent_path() : fs::path();
  const std::string text = ConfigText(config, folder);
  io::WriteDraft(draft, {comments, text.empty() ? "" : "\n", text});
  try {
    if (is_file) Config::FromFile(draft.path());
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("the config would not load from {}; check that its paths "
                                          "are UTF-8: {}",
                                          draft.target().string(), error.what()));
  }
}

// A file that cannot be written must show before the work, not after it.
void RequireWritable(const fs::path& out, const fs::path& source, const Config& given) {
  if (out.empty()) throw Error(Code::kInvalidArgument, "--out is empty; name a file");
  std::error_code ignored;
  if (fs::equivalent(out, source, ignored)) {
    throw Error(Code::kInvalidArgument,
                fmt::format("--out {} is the config of the candidates, which would be lost; name "
                            "another file",
                            out.string()));
  }
  if (out.has_parent_path()) fs::create_directories(out.parent_path());
  const DraftFile draft(out);
  if (draft.path() != draft.target()) WriteConfig(draft, "", given);
}

std::vector<std::string> Summary(const Outcome& outcome, const TuneOptions& options) {
  std::vector<std::string> lines;
  const std::string before = SpeedText(outcome.default_seconds, options);
  if (!outcome.chosen.labels.empty()) {
    lines.push_back(fmt::format("Faster than the default: {}, from {} to {}.",
                                SpeedupText(*outcome.speedup), before,
                                SpeedText(outcome.chosen_seconds, options)));
    lines.push_back(fmt::format("The range is a 95% interval over {} pairs of fresh processes.",
                                outcome.speedup->samples()));
    lines.push_back(fmt::format("Changes: {}.", fmt::join(outcome.chosen.labels, "; ")));
  } else {
    lines.push_back(
        fmt::format("Nothing beats the default beyond noise. It stays, at {}.", before));
  }
  if (!outcome.unconfirmed.empty()) {
    const std::string finding = outcome.speedup
                                    ? "Fresh processes gave " + SpeedupText(*outcome.speedup)
                                    : "No time was left to confirm it";
    lines.push_back(
        fmt::format("The search favoured: {}. {}.", fmt::join(outcome.unconfirmed, "; "), finding));
  }
  if (outcome.chosen.narrows)
    lines.emplace_back("It keeps fewer bits than the graph asks for: check the model's accuracy.");
  if (!outcome.is_complete)
    lines.emplace_back("The time ran out before every choice was tried: raise --seconds.");
  return lines;
}

std::string Comments(const Outcome& outcome, const ModelOptions& model,
                     const TuneOptions& options) {
  std::string inputs =
      fmt::format("Inputs that were not fed had seed {} and batch {}.", model.seed, model.batch);
  for (const std::string& shape : model.shapes) inputs += fmt::format(" Shape: {}.", shape);
  for (const std::string& feed : model.feeds) inputs += fmt::format(" Fed: {}.", feed);
  std::string text = CommentText(fmt::format("opdock {} tuned this for the {} of {}, with {} {}.",
                                             Version(), options.goal, model.model, outcome.callers,
                                             outcome.callers == 1 ? "caller" : "callers"));
  text += CommentText(inputs) + CommentText("");
  for (const std::string& line : Summary(outcome, options)) text += CommentText(line);
  if (outcome.trials.empty()) return text;

  // A config may have 1 MiB.
  constexpr size_t kMostBytes = 1 << 18;
  text += CommentText("") + CommentText("Each choice's speed, against the best before it:");
  for (const std::string& trial : outcome.trials) {
    if (text.size() > kMostBytes) return text + CommentText("  and more");
    text += CommentText("  " + trial);
  }
  return text;
}

}  // namespace

int Tune(const std::string& config, const ModelOptions& model, const TuneOptions& options) {
  const char* variable = std::getenv("OPDOCK_CONFIG");
  const fs::path source = config.empty() && variable != nullptr ? variable : config;
  const Config given = source.empty() ? Config() : Config::FromFile(source);
  RequireWritable(model.out, source, given);

  const Outcome outcome = Search(given, model, options);
  DraftFile draft(model.out);
  WriteConfig(draft, Comments(outcome, model, options), outcome.chosen.config);
  draft.Commit();
  // On standard output, the config's own comments are the report.
  if (model.out == "/dev/stdout") return 0;
  for (const std::string& line : Summary(outcome, options))
    fmt::print("{}\n", EscapeControls(line));
  fmt::print("Wrote {}.\n", EscapeControls(model.out));
  return 0;
}

}  // namespace opdock::cli
