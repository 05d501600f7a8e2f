// Calling, saving, restoring and exporting a loaded model.

#include <opdock/model.h>

#include "base/errors.h"
#include "exec/file_access.h"
#include "exec/session_state.h"
#include "services/model/apply.h"
#include "services/model/saver.h"

namespace opdock {
namespace {

template <class Value>
std::vector<std::string> KeysOf(const std::map<std::string, Value>& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

template <class Value>
void RequireInputs(const ModelSignature& signature, const std::map<std::string, Value>& inputs) {
  for (const auto& [key, value] : inputs) {
    if (signature.inputs.contains(key)) continue;
    internal::Fail(Code::kInvalidArgument, "the signature has no input '{}'; its inputs are {}",
                   key, internal::Join(KeysOf(signature.inputs)));
  }
  for (const auto& [key, output] : signature.inputs) {
    if (inputs.contains(key) || signature.defaults.contains(key)) continue;
    if (output.operation().op() != "Placeholder") continue;
    internal::Fail(Code::kInvalidArgument, "input '{}' is missing: it takes {} of shape {}", key,
                   NameOf(output.dtype()), output.shape().ToString());
  }
}

}  // namespace

const ModelSignature& Model::signature(const std::string& name) const {
  if (name.empty() && signatures_.size() == 1) return signatures_.begin()->second;
  const std::string wanted = name.empty() ? "serving_default" : name;
  if (const auto found = signatures_.find(wanted); found != signatures_.end()) return found->second;
  std::string cure = "it has none, so name the tensors to feed and to fetch";
  if (!signatures_.empty()) cure = "choose among " + internal::Join(KeysOf(signatures_));
  internal::Fail(Code::kNotFound, "the model has no signature '{}'; {}", wanted, cure);
}

std::map<std::string, Tensor> Model::Call(const std::string& signature_name,
                                          const std::map<std::string, Tensor>& inputs,
                                          const RunOptions& options) {
  const ModelSignature& called = signature(signature_name);
  RequireInputs(called, inputs);
  std::vector<Feed> feeds;
  for (const auto& [key, output] : called.inputs) {
    if (inputs.contains(key)) {
      feeds.push_back({output, inputs.at(key)});
    } else if (called.defaults.contains(key)) {
      feeds.push_back({output, called.defaults.at(key), PathUse::kNone});
    }
  }
  std::vector<Output> fetches;
  fetches.reserve(called.outputs.size());
  for (const auto& [key, output] : called.outputs) fetches.push_back(output);
  std::vector<Tensor> values = session_.Run(feeds, fetches, called.targets, options);
  std::map<std::string, Tensor> results;
  for (const auto& [key, output] : called.outputs)
    results.emplace_hint(results.end(), key, std::move(values[results.size()]));
  return results;
}

AppliedSignature Model::Apply(const std::string& signature_name,
                              const std::map<std::string, Output>& inputs,
                              const std::string& prefix) {
  const ModelSignature& applied = signature(signature_name);
  RequireInputs(applied, inputs);
  return internal::ApplySignature(graph_, applied, inputs, prefix);
}

void Model::Export(const std::filesystem::path& folder,
                   const std::map<std::string, ModelSignature>& signatures) {
  SavedModelSpec spec{.signatures = signatures.empty() ? signatures_ : signatures,
                      .init_ops = init_ops_};
  if (!tags_.empty()) spec.tags = tags_;
  // A model names its own assets, so it must not get a file copied that it may not read.
  const internal::Library& library = graph_.state_->library;
  const auto generation = library.registry().current();
  internal::FedPaths none_fed;
  const internal::FileRules rules(generation->config().files, &library.model_files, 0, none_fed);
  for (const Feed& asset : assets_) {
    const std::string file(asset.value.scalar<String>().view());
    rules.Check(file, /*writes=*/false);
    spec.assets.push_back({asset.output, file});
  }
  WriteSavedModel(folder, graph_, session_, spec);
}

std::vector<Operation> Model::Variables() const {
  std::vector<Operation> variables;
  for (const internal::Resource& resource : internal::ResourcesOf(graph_.Operations())) {
    if (resource.kind == internal::Resource::Kind::kVariable) variables.push_back(resource.handle);
  }
  return variables;
}

void Model::Save(const std::filesystem::path& prefix) {
  RequireNamedPrefix(prefix);
  saver_->Save(session_, session_.state_->records(), prefix);
}

void Model::Restore(const std::filesystem::path& prefix) {
  saver_->Restore(session_, {prefix, /*is_named_by_caller=*/true});
}

void RequireNamedPrefix(const std::filesystem::path& prefix) {
  const std::filesystem::path name = prefix.filename();
  internal::Require(
      !name.empty() && name != "." && name != "..",
      "the prefix '{}' names a folder, and no checkpoint in it; add a name, as in '{}'",
      prefix.string(), (prefix / "model").string());
}

}  // namespace opdock
