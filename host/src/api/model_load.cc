// From a MetaGraph to a model that is ready to run.

#include "base/errors.h"
#include "formats/model_file.h"
#include "formats/proto.h"
#include "ir/graph_state.h"
#include "ir/import.h"
#include "services/model/saver.h"

namespace opdock {
namespace {

using internal::Fail;

constexpr const char* kInitSignature = "__saved_model_init_op";

Operation OperationNamed(const Graph& graph, std::string_view name) {
  const Operation operation = graph.FindOperation(internal::SplitOutputName(name).first);
  if (!operation) Fail(Code::kNotFound, "it refers to node '{}', which its graph lacks", name);
  return operation;
}

void AddTensors(const Graph& graph, const std::string& key, const proto::TensorInfo& info,
                std::map<std::string, Output>& tensors, std::vector<Operation>& targets) {
  if (info.has_coo_sparse()) {
    tensors[key + "/indices"] = graph.GetOutput(info.coo_sparse().indices_tensor_name());
    tensors[key + "/values"] = graph.GetOutput(info.coo_sparse().values_tensor_name());
    tensors[key + "/dense_shape"] = graph.GetOutput(info.coo_sparse().dense_shape_tensor_name());
  } else if (info.has_composite_tensor()) {
    int index = 0;
    for (const proto::TensorInfo& part : info.composite_tensor().components())
      AddTensors(graph, fmt::format("{}/{}", key, index++), part, tensors, targets);
  } else if (const Operation operation = OperationNamed(graph, info.name());
             operation.output_count() == 0) {
    targets.push_back(operation);
  } else {
    tensors[key] = graph.GetOutput(info.name());
  }
}

void AddTensorNames(const proto::TensorInfo& info, std::vector<std::string>& names) {
  const auto& sparse = info.coo_sparse();
  names.insert(names.end(), {info.name(), sparse.indices_tensor_name(), sparse.values_tensor_name(),
                             sparse.dense_shape_tensor_name()});
  for (const proto::TensorInfo& part : info.composite_tensor().components()) {
    AddTensorNames(part, names);
  }
}

std::vector<std::string> TensorsOfSignatures(const proto::MetaGraph& meta) {
  std::vector<std::string> names;
  for (const auto& [name, signature] : meta.signature_def()) {
    for (const auto& [key, info] : signature.inputs()) AddTensorNames(info, names);
    for (const auto& [key, info] : signature.outputs()) AddTensorNames(info, names);
  }
  return names;
}

ModelSignature ReadSignature(const Graph& graph, const proto::CallSignature& def) {
  ModelSignature signature{.method = def.method_name()};
  for (const auto& [key, info] : def.inputs())
    AddTensors(graph, key, info, signature.inputs, signature.targets);
  for (const auto& [key, info] : def.outputs())
    AddTensors(graph, key, info, signature.outputs, signature.targets);
  for (const auto& [key, value] : def.defaults()) {
    proto::Attr attr;
    *attr.mutable_tensor() = value;
    signature.defaults[key] =
        internal::FromProto(attr, {internal::GraphState::Of(graph).library.runtime().budget()})
            .tensors()[0];
  }
  return signature;
}

std::vector<Feed> ReadAssets(const Graph& graph, const proto::MetaGraph& meta,
                             const std::filesystem::path& folder) {
  std::vector<proto::Asset> assets(meta.asset_file_def().begin(), meta.asset_file_def().end());
  if (const auto old = meta.collection_def().find("saved_model_assets");
      assets.empty() && old != meta.collection_def().end()) {
    for (const auto& packed : old->second.any_list().value()) {
      if (!assets.emplace_back().ParseFromString(packed.value()))
        Fail(Code::kDataLoss, "its list of assets is damaged");
    }
  }
  std::vector<Feed> feeds;
  for (const proto::Asset& asset : assets) {
    const Output output = graph.GetOutput(asset.tensor_info().name());
    if (std::ranges::count(feeds, output, &Feed::output) == 0)
      feeds.push_back({output, Tensor::Scalar((folder / "assets" / asset.filename()).string()),
                       PathUse::kNone});
  }
  return feeds;
}

std::vector<Operation> InitOps(const Graph& graph, const proto::MetaGraph& meta,
                               ModelFormat format) {
  if (const auto init = meta.signature_def().find(kInitSignature);
      init != meta.signature_def().end()) {
    const auto op = init->second.outputs().find(kInitSignature);
    if (op == init->second.outputs().end())
      Fail(Code::kFailedPrecondition, "its signature {} names no op", kInitSignature);
    return {OperationNamed(graph, op->second.name())};
  }
  const bool is_saved_model = format == ModelFormat::kSavedModel;
  for (const char* key :
       {"saved_model_main_op", is_saved_model ? "legacy_init_op" : "table_initializer"}) {
    const auto collection = meta.collection_def().find(key);
    if (collection == meta.collection_def().end()) continue;
    std::vector<Operation> ops;
    for (const std::string& name : collection->second.node_list().value())
      ops.push_back(OperationNamed(graph, name));
    if (is_saved_model && ops.size() != 1)
      Fail(Code::kFailedPrecondition, "its collection {} must name one op, not {}", key,
           ops.size());
    return ops;
  }
  return {};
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
  proto::MetaGraph meta = file.Read(options.tags);
  tags_.assign(meta.meta_info_def().tags().begin(), meta.meta_info_def().tags().end());
  internal::GraphState& state = *graph_.state_;
  state.Atomically([&] {
    state.library.model_files = file.OwnFiles();
    state.library.has_model = true;
    internal::ImportModelGraph(state.nodes, meta.graph_def(), TensorsOfSignatures(meta));
  });
  delete meta.release_graph_def();  // a second copy of the constants

  for (const auto& [name, def] : meta.signature_def()) {
    try {
      if (name != kInitSignature) signatures_[name] = ReadSignature(graph_, def);
    } catch (const Error& error) {
      // TensorFlow loads such a model, so its other signatures must work here too.
      Log(LogLevel::kWarning,
          fmt::format("{}: leaving out signature '{}': {}", path.string(), name, error.what()));
    }
  }
  assets_ = ReadAssets(graph_, meta, file.path.parent_path());
  init_ops_ = InitOps(graph_, meta, format_);
  internal::ModelSaver::Own own;
  if (const auto& saver = meta.saver_def(); !saver.restore_op_name().empty()) {
    own = {graph_.GetOutput(saver.filename_tensor_name()),
           graph_.FindOperation(internal::SplitOutputName(saver.save_tensor_name()).first),
           OperationNamed(graph_, saver.restore_op_name())};
  }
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
  return internal::Serialize(internal::ModelFile{file_, format_}.Read(tags_));
}

}  // namespace opdock
