#include "formats/saved_model.h"

#include "formats/meta_graph.h"

namespace opdock::internal {
namespace {

using TensorInfos = google::protobuf::Map<std::string, proto::TensorInfo>;

constexpr int kCheckpointVersion = 2;
constexpr const char* kPredictMethod = "tensorflow/serving/predict";

void Describe(Output tensor, proto::TensorInfo& info) {
  info.set_name(tensor.name());
  info.set_written_dtype(static_cast<int>(tensor.dtype()));
  *info.mutable_written_shape() = ToProto(AttrValue(tensor.shape())).shape();
}

// The keys "x/indices", "x/values" and "x/dense_shape" are the sparse tensor "x" again.
void DescribeAll(const std::map<std::string, Output>& tensors, TensorInfos& infos) {
  constexpr std::string_view kValues = "/values";
  for (const auto& [key, tensor] : tensors) Describe(tensor, infos[key]);
  for (const auto& [key, values] : tensors) {
    if (!key.ends_with(kValues)) continue;
    const std::string stem = key.substr(0, key.size() - kValues.size());
    const auto indices = tensors.find(stem + "/indices");
    const auto shape = tensors.find(stem + "/dense_shape");
    if (indices == tensors.end() || shape == tensors.end() || tensors.contains(stem)) continue;
    for (const std::string& part : {key, indices->first, shape->first}) infos.erase(part);
    proto::TensorInfo& info = infos[stem];
    info.set_written_dtype(static_cast<int>(values.dtype()));
    info.mutable_written_shape()->set_unknown_rank(true);
    info.mutable_coo_sparse()->set_indices_tensor_name(indices->second.name());
    info.mutable_coo_sparse()->set_values_tensor_name(values.name());
    info.mutable_coo_sparse()->set_dense_shape_tensor_name(shape->second.name());
  }
}

void Describe(const ModelSignature& signature, proto::CallSignature& out) {
  out.set_method_name(signature.method.empty() ? kPredictMethod : signature.method);
  DescribeAll(signature.inputs, *out.mutable_inputs());
  DescribeAll(signature.outputs, *out.mutable_outputs());
  for (const Operation& target : signature.targets) {
    proto::TensorInfo& info = (*out.mutable_outputs())[target.name()];
    info.set_name(target.name());
    info.mutable_written_shape()->set_unknown_rank(true);
  }
  for (const auto& [key, value] : signature.defaults) {
    (*out.mutable_defaults())[key] = ToProto(AttrValue(value)).tensor();
  }
}

void AddVariables(const SavedModelContents& contents, proto::MetaGraph& meta) {
  for (const SavedModelContents::Variable& variable : contents.variables) {
    proto::Variable entry;
    entry.set_variable_name(variable.handle.name());
    entry.set_initializer_name(contents.saver.restore);
    entry.set_snapshot_name(variable.value.name());
    entry.set_is_resource(true);
    auto& collection = (*meta.mutable_collection_def())["variables"];
    collection.mutable_written_messages()->add_value(Serialize(entry));
  }
}

}  // namespace

std::string SerializeSavedModel(const SavedModelContents& contents) {
  proto::SavedModel model;
  model.set_saved_model_schema_version(1);
  proto::MetaGraph& meta = *model.add_meta_graphs();
  for (const std::string& tag : contents.tags) meta.mutable_meta_info_def()->add_tags(tag);
  ToProto(contents.graph, *meta.mutable_graph_def());

  auto& signatures = *meta.mutable_signature_def();
  for (const auto& [name, signature] : contents.signatures) Describe(signature, signatures[name]);
  if (!contents.init_op.empty()) {
    // tf.saved_model.load would take an init signature for one to call, without the assets.
    const std::string key = "saved_model_main_op";
    (*meta.mutable_collection_def())[key].mutable_node_list()->add_value(contents.init_op);
  }
  for (const ModelDefinition::Asset& asset : contents.assets) {
    proto::Asset& entry = *meta.add_asset_file_def();
    entry.mutable_tensor_info()->set_name(asset.tensor);
    entry.set_filename(asset.file);
  }
  if (!contents.saver.restore.empty()) {
    proto::MetaGraph::Saver& saver = *meta.mutable_saver_def();
    saver.set_filename_tensor_name(contents.saver.filename);
    saver.set_save_tensor_name(contents.saver.save);
    saver.set_restore_op_name(contents.saver.restore);
    saver.set_written_version(kCheckpointVersion);
    AddVariables(contents, meta);
  }
  return Serialize(model);
}

}  // namespace opdock::internal
