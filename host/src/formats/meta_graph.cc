#include "formats/meta_graph.h"

#include "base/errors.h"

namespace opdock::internal {
namespace {

constexpr const char* kInitSignature = "__saved_model_init_op";

void AddTensors(const std::string& key, const proto::TensorInfo& info,
                std::map<std::string, std::string>& tensors) {
  if (info.has_coo_sparse()) {
    tensors[key + "/indices"] = info.coo_sparse().indices_tensor_name();
    tensors[key + "/values"] = info.coo_sparse().values_tensor_name();
    tensors[key + "/dense_shape"] = info.coo_sparse().dense_shape_tensor_name();
  } else if (info.has_composite_tensor()) {
    int index = 0;
    for (const proto::TensorInfo& part : info.composite_tensor().components()) {
      AddTensors(fmt::format("{}/{}", key, index++), part, tensors);
    }
  } else {
    tensors[key] = info.name();
  }
}

ModelDefinition::Signature SignatureOf(const proto::CallSignature& def, const Budget& budget) {
  ModelDefinition::Signature signature{.method = def.method_name()};
  for (const auto& [key, info] : def.inputs()) AddTensors(key, info, signature.inputs);
  for (const auto& [key, info] : def.outputs()) AddTensors(key, info, signature.outputs);
  for (const auto& [key, tensor] : def.defaults()) {
    proto::Attr attr;
    *attr.mutable_tensor() = tensor;
    signature.defaults.push_back(FromProto(key, attr, budget));
  }
  return signature;
}

std::vector<ModelDefinition::Asset> AssetsOf(const proto::MetaGraph& meta) {
  std::vector<ModelDefinition::Asset> assets;
  for (const proto::Asset& asset : meta.asset_file_def()) {
    assets.push_back({asset.tensor_info().name(), asset.filename()});
  }
  // TensorFlow 1 lists them in a collection.
  const auto collection = meta.collection_def().find("saved_model_assets");
  if (!assets.empty() || collection == meta.collection_def().end()) return assets;
  for (const auto& packed : collection->second.any_list().value()) {
    proto::Asset asset;
    if (!asset.ParseFromString(packed.value())) {
      Fail(Code::kDataLoss, "its list of assets is damaged");
    }
    assets.push_back({asset.tensor_info().name(), asset.filename()});
  }
  return assets;
}

std::vector<std::string> InitOpsOf(const proto::MetaGraph& meta, ModelFormat format) {
  if (meta.signature_def().contains(kInitSignature)) {
    const auto& outputs = meta.signature_def().at(kInitSignature).outputs();
    if (!outputs.contains(kInitSignature)) {
      Fail(Code::kFailedPrecondition, "its signature {} names no op", kInitSignature);
    }
    return {outputs.at(kInitSignature).name()};
  }
  const bool is_saved_model = format == ModelFormat::kSavedModel;
  const char* oldest_key = is_saved_model ? "legacy_init_op" : "table_initializer";
  for (const char* key : {"saved_model_main_op", oldest_key}) {
    if (!meta.collection_def().contains(key)) continue;
    const auto& names = meta.collection_def().at(key).node_list().value();
    if (is_saved_model && names.size() != 1) {
      Fail(Code::kFailedPrecondition, "its collection {} must name one op, not {}", key,
           names.size());
    }
    return {names.begin(), names.end()};
  }
  return {};
}

}  // namespace

ModelDefinition FromProto(const proto::MetaGraph& meta, ModelFormat format, const Budget& budget) {
  const auto& tags = meta.meta_info_def().tags();
  const proto::MetaGraph::Saver& saver = meta.saver_def();
  ModelDefinition model{
      .graph = FromProto(meta.graph_def(), budget),
      .tags = {tags.begin(), tags.end()},
      .assets = AssetsOf(meta),
      .init_ops = InitOpsOf(meta, format),
      .saver = {saver.filename_tensor_name(), saver.save_tensor_name(), saver.restore_op_name()}};
  for (const auto& [name, def] : meta.signature_def()) {
    if (name != kInitSignature) model.signatures[name] = SignatureOf(def, budget);
  }
  return model;
}

}  // namespace opdock::internal
