#include "formats/model_file.h"

#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <fstream>
#include <set>

#include "base/errors.h"
#include "base/limits.h"
#include "base/path_walk.h"
#include "formats/meta_graph.h"

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExportFromKeras =
    "Load it in Keras and call model.export(folder), which writes a SavedModel";

void RefuseOtherFormats(const fs::path& path, std::string_view start) {
  const auto refuse = [](std::string_view what, std::string_view cure) {
    Fail(Code::kInvalidArgument, "it is {}. {}", what, cure);
  };
  if (start.starts_with("version https://git-lfs"))
    refuse("a Git LFS pointer, not the file itself", "Run `git lfs pull`");
  if (start.starts_with("PK\3\4")) {
    if (path.extension() == ".keras") refuse("a Keras archive", kExportFromKeras);
    refuse("a zip archive", "Unpack it or, if it is a Keras model, call model.export(folder)");
  }
  if (start.starts_with("\x89HDF")) refuse("an HDF5 file of Keras", kExportFromKeras);
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))
    refuse("text in UTF-16", "Save it as UTF-8");
  if (start.starts_with("\x1f\x8b")) refuse("compressed with gzip", "Unpack it");
  if (start.size() >= 8 && start.substr(4, 4) == "TFL3")
    refuse("a TensorFlow Lite model", "Use the SavedModel or GraphDef that it was converted from");
  if (path.extension() == ".onnx")
    refuse("an ONNX model",
           "Use the TensorFlow model that it came from, or convert it to a SavedModel");
  if (path.extension() == ".index" || path.extension().string().starts_with(".data-")) {
    refuse("part of a checkpoint, which holds no graph",
           "Name the SavedModel's folder, or the checkpoint's .meta file");
  }
}

// The text format has no control characters, and the binary one starts with them.
bool IsText(std::string_view start) {
  return std::ranges::none_of(
      start, [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; });
}

void Parse(const fs::path& path, const char* kind, google::protobuf::Message& message) {
  // Opening a pipe may wait for ever, and a device may never end.
  if (std::error_code error; fs::exists(path, error)) {
    Require(fs::is_regular_file(path), "{} is no regular file; copy it into one", path.string());
    Require(
        fs::file_size(path) <= kLargestModelFile,
        "it is larger than the limit of 2 GiB; keep large tensors in variables and checkpoints");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file)
    Fail(errno == ENOENT ? Code::kNotFound : Code::kPermissionDenied, "{}",
         std::generic_category().message(errno));
  std::string start(1024, '\0');
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  RefuseOtherFormats(path, start);
  if (start.empty()) Fail(Code::kDataLoss, "the file is empty. Copy or export the model again");
  file.clear();
  file.seekg(0);
  if (IsText(start))
    return ParseText(std::string(std::istreambuf_iterator(file), {}), kind, message);
  google::protobuf::io::IstreamInputStream blocks(&file, 1 << 18);
  if (!message.ParseFromZeroCopyStream(&blocks)) {
    Fail(Code::kDataLoss,
         "it is no whole {}: it is cut short, damaged or in another format. Copy or export the "
         "model again",
         kind);
  }
}

proto::MetaGraph& Choose(proto::SavedModel& model,
                         const std::optional<std::vector<std::string>>& tags) {
  if (model.meta_graphs().empty())
    Fail(Code::kDataLoss, "it holds no graph. Copy or export the model again");
  if (!tags && model.meta_graphs_size() == 1) return *model.mutable_meta_graphs(0);
  const std::vector<std::string> wanted = tags.value_or(std::vector<std::string>{"serve"});
  std::vector<std::string> offered;
  for (proto::MetaGraph& graph : *model.mutable_meta_graphs()) {
    const std::vector<std::string> own(graph.meta_info_def().tags().begin(),
                                       graph.meta_info_def().tags().end());
    if (std::set(own.begin(), own.end()) == std::set(wanted.begin(), wanted.end())) return graph;
    offered.push_back("{" + Join(own) + "}");
  }
  Fail(Code::kNotFound, "it has no graph with the tags {{{}}}; choose among {}", Join(wanted),
       Join(offered));
}

// A GraphDef comes as a MetaGraph that has nothing else.
proto::MetaGraph ParseMetaGraph(const ModelFile& file, const ModelFile::Tags& tags) {
  if (file.format == ModelFormat::kSavedModel) {
    proto::SavedModel model;
    Parse(file.path, "SavedModel", model);
    return std::move(Choose(model, tags));
  }
  proto::MetaGraph graph;
  if (file.format == ModelFormat::kMetaGraph) {
    Parse(file.path, "MetaGraphDef", graph);
  } else {
    Parse(file.path, "GraphDef", *graph.mutable_graph_def());
  }
  Require(graph.graph_def().node_size() > 0,
          "it holds no node, so it is in another format. opdock reads SavedModels, MetaGraphs and "
          "GraphDefs");
  return graph;
}

}  // namespace

ModelFile ModelFile::Find(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) {
    for (const char* name : {"saved_model.pb", "saved_model.pbtxt"}) {
      if (fs::exists(path / name, error)) return {path / name, ModelFormat::kSavedModel};
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
      if (!fs::exists(entry.path() / "saved_model.pb", error)) continue;
      Fail(Code::kNotFound, "the folder has no saved_model.pb; did you mean {}?",
           entry.path().string());
    }
    Fail(
        Code::kNotFound,
        "the folder has no saved_model.pb. Name a SavedModel's folder, a .meta file or a GraphDef");
  }
  if (const fs::path meta = fs::path(path) += ".meta";
      !fs::exists(path, error) && fs::exists(meta, error))
    return {meta, ModelFormat::kMetaGraph};
  if (path.stem() == "saved_model") return {path, ModelFormat::kSavedModel};
  if (path.extension() == ".meta") return {path, ModelFormat::kMetaGraph};
  return {path, ModelFormat::kGraphDef};
}

ModelDefinition ModelFile::Read(const Tags& tags, const Budget& budget) const {
  return FromProto(ParseMetaGraph(*this, tags), format, budget);
}

std::string ModelFile::ReadMetaGraphBytes(const Tags& tags) const {
  return Serialize(ParseMetaGraph(*this, tags));
}

ModelFiles ModelFile::OwnFiles() const {
  if (format == ModelFormat::kGraphDef) return {};
  const PathWalk walk(path);
  ModelFiles files{.folder = walk.entry().parent_path(),
                   .graph_folder = walk.target().parent_path()};
  if (format == ModelFormat::kSavedModel) {
    files.own_folders = {files.folder / "variables", files.folder / "assets"};
  } else {
    files.own_checkpoint = files.folder / Checkpoint().filename();
  }
  return files;
}

fs::path ModelFile::Checkpoint() const {
  if (format == ModelFormat::kGraphDef) return {};
  if (format == ModelFormat::kSavedModel) return path.parent_path() / "variables/variables";
  return fs::path(path).replace_extension();
}

}  // namespace opdock::internal
