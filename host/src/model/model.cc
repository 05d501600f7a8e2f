// Calling, saving and restoring a loaded model.

#include <opdock/model.h>

#include <set>

#include "base/errors.h"

namespace opdock {
namespace {

template <class Value>
std::vector<std::string> KeysOf(const std::map<std::string, Value>& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& [key, value] : map) keys.push_back(key);
  return keys;
}

std::string SavedName(Operation variable) {
  const std::string& shared = variable.attrs().at("shared_name").strings()[0];
  return shared.empty() ? variable.name() : shared;
}

}  // namespace

const ModelSignature& Model::signature(const std::string& name) const {
  if (name.empty() && signatures_.size() == 1) return signatures_.begin()->second;
  const std::string wanted = name.empty() ? "serving_default" : name;
  if (const auto found = signatures_.find(wanted); found != signatures_.end()) return found->second;
  internal::Fail(Code::kNotFound, "the model has no signature '{}'; {}", wanted,
                 signatures_.empty() ? "it has none, so name the tensors to feed and to fetch"
                                     : "choose among " + internal::Join(KeysOf(signatures_)));
}

std::map<std::string, Tensor> Model::Call(const std::string& signature_name,
                                          const std::map<std::string, Tensor>& inputs,
                                          const RunOptions& options) {
  const ModelSignature& called = signature(signature_name);
  for (const auto& [key, value] : inputs) {
    if (called.inputs.contains(key)) continue;
    internal::Fail(Code::kInvalidArgument, "the signature has no input '{}'; its inputs are {}",
                   key, internal::Join(KeysOf(called.inputs)));
  }
  std::vector<Feed> feeds;
  for (const auto& [key, output] : called.inputs) {
    const std::map<std::string, Tensor>& source = inputs.contains(key) ? inputs : called.defaults;
    if (const auto value = source.find(key); value != source.end()) {
      feeds.push_back({output, value->second});
    } else if (output.operation().op() == "Placeholder") {
      internal::Fail(Code::kInvalidArgument, "input '{}' is missing: it takes {} of shape {}", key,
                     NameOf(output.dtype()), output.shape().ToString());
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

std::vector<Operation> Model::Variables() const {
  std::vector<Operation> variables;
  std::set<std::string> seen;
  for (const Operation& node : graph_.Operations()) {
    const bool is_variable =
        node.op() == "Variable" || node.op() == "VariableV2" || node.op() == "VarHandleOp";
    if (is_variable && seen.insert(SavedName(node)).second) variables.push_back(node);
  }
  return variables;
}

Model::Saver Model::SaverOrDefault() {
  if (saver_) return *saver_;
  const std::vector<Operation> variables = Variables();
  if (variables.empty())
    internal::Fail(Code::kFailedPrecondition, "the model has no variables to save or restore");
  std::vector<std::string> names;
  std::vector<DType> dtypes;
  std::vector<Output> values;
  for (const Operation& variable : variables) {
    names.push_back(SavedName(variable));
    dtypes.push_back(variable.attrs().at("dtype").types()[0]);
    values.push_back(Output(variable).is_ref()
                         ? variable
                         : graph_.Add("ReadVariableOp", {variable}, {{"dtype", dtypes.back()}}));
  }
  const Shape list = {std::ssize(names)};
  const Output prefix =
      graph_.Add("Placeholder", {}, {{"dtype", DType::kString}, {"shape", Shape()}});
  const Output keys = graph_.Constant(Tensor::Strings(list, names));
  const Output whole = graph_.Constant(Tensor(DType::kString, list));
  const Operation read = graph_.Add("RestoreV2", {prefix, keys, whole}, {{"dtypes", dtypes}});
  OperationBuilder restore = graph_.NewOperation("NoOp");
  for (int i = 0; i < std::ssize(variables); ++i) {
    restore.ControlInput(graph_.Add(Output(variables[i]).is_ref() ? "Assign" : "AssignVariableOp",
                                    {variables[i], read.output(i)}));
  }
  return saver_.emplace(Saver{prefix,
                              graph_.NewOperation("SaveV2")
                                  .Input(prefix)
                                  .Input(keys)
                                  .Input(whole)
                                  .InputList(values)
                                  .Finish(),
                              restore.Finish()});
}

void Model::Save(const std::filesystem::path& prefix) {
  const Saver saver = SaverOrDefault();
  if (!saver.save) internal::Fail(Code::kFailedPrecondition, "the model's saver can only restore");
  std::error_code ignored;  // the save says what is wrong with the folder
  std::filesystem::create_directories(prefix.parent_path(), ignored);
  session_.Run({{saver.filename, Tensor::Scalar(prefix.string())}}, {}, {saver.save});
}

void Model::Restore(const std::filesystem::path& prefix) {
  const Saver saver = SaverOrDefault();
  std::vector<Feed> feeds = assets_;
  feeds.push_back({saver.filename, Tensor::Scalar(prefix.string())});
  session_.Run(feeds, {}, {saver.restore});
}

}  // namespace opdock
