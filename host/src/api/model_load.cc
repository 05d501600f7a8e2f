// From a model's file to a model that is ready to run.

#include "base/errors.h"
#include "formats/model_file.h"
#include "ir/graph_state.h"
#include "ir/import.h"
#include "services/model/saver.h"

namespace opdock {
namespace {

using internal::Fail;
using internal::ModelDefinition;

Operation OperationNamed(const Graph& graph, std::string_view name) {
  const Operation operation = graph.FindOperation(internal::SplitOutputName(name).first);
  if (!operation) Fail(Code::kNotFound, "it refers to node '{}', which its graph lacks", name);
  return operation;
}

std::vector<std::string> TensorsOfSignatures(const ModelDefinition& model) {
  std::vector<std::string> names;
  for (const auto& [name, signature] : model.signatures) {
    for (const auto& [key, tensor] : signature.inputs) names.push_back(tensor);
    for (const auto& [key, tensor] : signature.outputs) names.push_back(tensor);
  }
  return names;
}

ModelSignature FindSignature(const Graph& graph, const ModelDefinition::Signature& definition) {
  ModelSignature signature{.method = definition.method};
  const auto find_all = [&](const std::map<std::string, std::string>& names) {
    std::map<std::string, Output> tensors;
    for (const auto& [key, name] : names) {
      const Operation operation = OperationNamed(graph, name);
      if (operation.output_count() == 0) {
        signature.targets.push_back(operation);
      } else {
        tensors[key] = graph.GetOutput(name);
      }
    }
    return tensors;
  };
  signature.inputs = find_all(definition.inputs);
  signature.outputs = find_all(definition.outputs);
  for (const internal::AttrDefinition& value : definition.defaults) {
    signature.defaults[value.name] = value.Evaluate().tensors()[0];
  }
  return signature;
}

std::vector<Feed> AssetFeeds(const Graph& graph, const ModelDefinition& model,
                             const std::filesystem::path& folder) {
  std::vector<Feed> feeds;
  for (const ModelDefinition::Asset& asset : model.assets) {
    const Output output = graph.GetOutput(asset.tensor);
    if (std::ranges::count(feeds, output, &Feed::output) > 0) continue;
    const std::filesystem::path path = folder / "assets" / asset.file;
    feeds.push_back({output, Tensor::Scalar(path.string()), PathUse::kNone});
  }
  return feeds;
}

internal::ModelSaver::Own FindSaver(const Graph& graph, const ModelDefinition::Saver& saver) {
  if (saver.restore.empty()) return {};
  return {graph.GetOutput(saver.filename),
          graph.FindOperation(internal::SplitOutputName(saver.save).first),
          OperationNamed(graph, saver.restore)};
}

bool CheckpointExists(const std::filesystem::path& prefix) {
  std::error_code error;
  return std::filesystem::exists(std::filesystem::path(prefix) += ".index", error) ||
         std::filesystem::is_regular_file(prefix, error);
}

}  // namespace

Model::Model(const Runtime& runtime, const std::filesystem::path& path, const LoadOptions& options)
    : Model(Graph(runtime), path, options) {}

Model::Model(Graph graph, const std::filesystem::path& path, const LoadOptions& options) try
    : graph_(std::move(graph)), session_(graph_, options.session) {
  internal::Require(graph_.Operations().empty(), "a model must be loaded into an empty graph");
  const auto file = internal::ModelFile::Find(path);
  file_ = std::filesystem::absolute(file.path);
  format_ = file.format;
  internal::GraphState& state = *graph_.state_;
  ModelDefinition model = file.Read(options.tags, state.library.registry().budget());
  tags_ = model.tags;
  state.Atomically([&] {
    state.library.model_files = file.OwnFiles();
    state.library.has_model = true;
    ImportModelGraph(state.nodes, model.graph, TensorsOfSignatures(model));
  });
  model.graph = {};

  for (const auto& [name, definition] : model.signatures) {
    try {
      signatures_[name] = FindSignature(graph_, definition);
    } catch (const Error& error) {
      // TensorFlow loads such a model, so its other signatures must work here too.
      Log(LogLevel::kWarning,
          fmt::format("{}: leaving out signature '{}': {}", path.string(), name, error.what()));
    }
  }
  assets_ = AssetFeeds(graph_, model, file.path.parent_path());
  for (const std::string& name : model.init_ops) init_ops_.push_back(OperationNamed(graph_, name));
  const internal::ModelSaver::Own own = FindSaver(graph_, model.saver);
  saver_ = std::make_shared<internal::ModelSaver>(graph_, own, assets_, init_ops_);
  if (!options.initializes) return;

  if (!options.checkpoint.empty()) {
    saver_->Start(session_, {options.checkpoint, /*is_named_by_caller=*/true});
    return;
  }
  if (own.restore && CheckpointExists(file.Checkpoint())) {
    saver_->Start(session_, {file.Checkpoint(), /*is_named_by_caller=*/false});
    return;
  }
  if (const size_t count = Variables().size(); own.restore && count > 0) {
    const std::string problem = fmt::format(
        "it has {} variables, but their checkpoint {}.index is missing. Copy the whole model, with "
        "that file and its data",
        count, file.Checkpoint().string());
    if (!options.allows_no_checkpoint) throw Error(Code::kNotFound, problem);
    Log(LogLevel::kWarning, fmt::format("model {}: {}", path.string(), problem));
  }
  if (!init_ops_.empty()) session_.Run(assets_, {}, init_ops_);
} catch (...) {
  internal::RethrowIn("model " + path.string());
}

std::string Model::ReadMetaGraph() const {
  if (format_ == ModelFormat::kGraphDef) return "";
  return internal::ModelFile{file_, format_}.ReadMetaGraphBytes(tags_);
}

}  // namespace opdock
