// `opdock run`.

#include <fmt/core.h>

#include <deque>
#include <set>

#include "io/elements.h"
#include "io/npy.h"
#include "job.h"
#include "npz.h"

namespace opdock::cli {
namespace {

// "dense/y:1" goes to dense_y_1.npy, so that a model's names cannot lead out of the folder.
std::vector<std::string> FileStems(std::vector<std::string> labels) {
  std::set<std::string> seen;
  for (std::string& stem : labels) {
    std::ranges::replace_if(
        stem, [](unsigned char c) { return c == '/' || c == ':' || c < ' '; }, '_');
    if (!seen.insert(stem).second)
      throw Error(Code::kInvalidArgument,
                  "two fetches would be written to " + stem + ".npy; add :0 to one of them");
  }
  return labels;
}

// No file is replaced until all are written.
void WriteFolder(const std::filesystem::path& folder, std::span<const std::string> stems,
                 std::span<const Tensor> results) {
  std::filesystem::create_directories(folder);
  std::deque<DraftFile> drafts;
  for (size_t i = 0; i < results.size(); ++i) {
    io::WriteNpy(drafts.emplace_back(folder / (stems[i] + ".npy")), results[i]);
  }
  for (DraftFile& draft : drafts) draft.Commit();
}

std::string Preview(const Tensor& tensor) {
  constexpr int64_t kMostShown = 6;
  if (tensor.dtype() == DType::kResource || tensor.dtype() == DType::kVariant) return "";
  std::string text;
  for (int64_t i = 0; i < std::min(tensor.size(), kMostShown); ++i)
    text += " " + io::FormatElement(tensor, i);
  return " " + text + (tensor.size() > kMostShown ? " ..." : "");
}

}  // namespace

int Run(const Runtime& runtime, const ModelOptions& options) {
  if (!options.save.empty()) RequireNamedPrefix(options.save);
  Job job(runtime, options, Unfed::kRefuse);
  const std::vector<std::string> stems = options.out.empty() ? job.labels : FileStems(job.labels);
  if (options.out.ends_with(".npy") && stems.size() != 1) {
    throw Error(Code::kInvalidArgument,
                fmt::format("--out {} can hold one result, not {}; name a folder or a .npz file",
                            options.out, stems.size()));
  }
  std::vector<Span> spans;
  std::vector<Tensor> results;
  for (int64_t step = 0; step < options.steps; ++step)
    results = job.Run({.trace = options.profile.empty() ? nullptr : &spans});
  if (!options.save.empty()) job.model.Save(options.save);

  if (options.out.ends_with(".npz")) {
    WriteNpz(options.out, stems, results);
  } else if (options.out.ends_with(".npy")) {
    io::WriteNpy(options.out, results[0]);
  } else if (!options.out.empty()) {
    WriteFolder(options.out, stems, results);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    fmt::print("{}  {}{}{}\n", io::Escape(job.labels[i]), NameOf(results[i].dtype()),
               results[i].shape().ToString(), Preview(results[i]));
  }
  ReportProfile(options, spans);
  return 0;
}

}  // namespace opdock::cli
