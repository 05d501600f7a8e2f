#include "serve/core/methods.h"

#include <utility>

#include "serve/core/tensors.h"

namespace opdock::serve {
namespace {

using Tensors = std::map<std::string, Tensor>;

template <class First, class Second>
std::string KeysOnlyIn(First first, const Second& second) {
  for (const auto& [key, value] : second) first.erase(key);
  return JoinKeys(first);
}

void RequireInputKeys(const ModelSignature& signature, const Tensors& inputs) {
  const size_t wanted = signature.inputs.size();
  if (inputs.size() > wanted || (inputs.size() < wanted && signature.defaults.empty())) {
    Refuse(
        "input size does not match signature: {}!={} len({{{}}}) != len({{{}}}). Sent extra: "
        "{{{}}}. Missing but required: {{{}}}.",
        inputs.size(), wanted, JoinKeys(inputs), JoinKeys(signature.inputs),
        KeysOnlyIn(inputs, signature.inputs), KeysOnlyIn(signature.inputs, inputs));
  }
  for (const auto& [key, value] : inputs) {
    if (signature.inputs.contains(key)) continue;
    Refuse(
        "input tensor alias not found in signature: {}. Inputs expected to be in the set {{{}}}.",
        key, JoinKeys(signature.inputs));
  }
}

std::vector<Feed> FeedsFor(const ModelSignature& signature, const Tensors& inputs) {
  RequireInputKeys(signature, inputs);
  std::vector<Feed> feeds;
  for (const auto& [key, tensor] : signature.inputs) {
    const Tensors& source = inputs.contains(key) ? inputs : signature.defaults;
    const auto found = source.find(key);
    if (found == source.end()) Refuse("input '{}' is missing, and has no default", key);
    const Tensor& value = found->second;
    if (value.dtype() != tensor.dtype()) {
      Refuse("Expects input '{}' to be {} but {} is provided", key, NameOf(tensor.dtype()),
             NameOf(value.dtype()));
    }
    feeds.push_back({tensor, value, PathUse::kNone});
  }
  return feeds;
}

std::set<std::string_view> CheckFilter(const ModelSignature& signature,
                                       const std::vector<std::string>& filter) {
  std::set<std::string_view> keys;
  for (const std::string& key : filter) {
    if (!signature.outputs.contains(key)) {
      Refuse(
          "output tensor alias not found in signature: {} Outputs expected to be in the set "
          "{{{}}}.",
          key, JoinKeys(signature.outputs));
    }
    if (!keys.insert(key).second) Refuse("duplicate output tensor alias: {}", key);
  }
  return keys;
}

std::vector<Output> ClassificationFetches(const ModelSignature& signature) {
  const size_t count = signature.outputs.size();
  if (count != 1 && count != 2) Refuse("Expected one or two output Tensors, found {}", count);
  std::vector<Output> fetches;
  for (const char* key : {"classes", "scores"}) {
    if (signature.outputs.contains(key)) fetches.push_back(signature.outputs.at(key));
  }
  if (fetches.empty()) {
    Refuse(R"(Expected classification signature outputs to contain at least one of "classes" or )"
           R"("scores". Its outputs are {{{}}})",
           JoinKeys(signature.outputs));
  }
  return fetches;
}

std::vector<Output> RegressionFetches(const ModelSignature& signature) {
  if (signature.outputs.size() != 1) Refuse("Expected one output Tensor.");
  if (!signature.outputs.contains("outputs")) {
    Refuse("No regression outputs found in SignatureDef: its output is '{}', not 'outputs'",
           JoinKeys(signature.outputs));
  }
  return {signature.outputs.at("outputs")};
}

void RequireClassMatrix(const Tensor& tensor, const char* key, DType dtype, int64_t examples) {
  if (tensor.rank() != 2) {
    Refuse("Expected Tensor shape: [batch_size num_classes] but got {}", tensor.shape().ToString());
  }
  if (tensor.dtype() != dtype) {
    Refuse("Expected {} Tensor of {}. Got: {}", key, NameOf(dtype), NameOf(tensor.dtype()));
  }
  if (tensor.dims()[0] != examples) {
    Refuse("Expected {} output batch size of {}. Got: {}", key, examples, tensor.dims()[0]);
  }
}

}  // namespace

Prediction PlanPredict(std::shared_ptr<Servable> servable, ServedSignature& signature,
                       const Tensors& inputs, const std::vector<std::string>& output_filter,
                       const Settings& settings) {
  const ModelSignature& definition = signature.definition;
  const std::string& method = definition.method;
  if (settings.checks_method_names && method != kPredictMethod && method != kClassifyMethod &&
      method != kRegressMethod) {
    Fail(Code::kInternal,
         "Expected prediction signature method_name to be one of {{{}, {}, {}}}. Was: {}",
         kPredictMethod, kClassifyMethod, kRegressMethod, method);
  }
  Prediction prediction{.job = {.servable = std::move(servable),
                                .signature = &signature,
                                .feeds = FeedsFor(definition, inputs),
                                .targets = definition.targets}};
  // In the signature's order, so that a set of outputs has one plan however it is listed.
  const std::set<std::string_view> wanted = CheckFilter(definition, output_filter);
  for (const auto& [key, tensor] : definition.outputs) {
    if (!wanted.empty() && !wanted.contains(key)) continue;
    if (IsHandle(tensor.dtype())) {
      Fail(Code::kUnimplemented, "output '{}' is a {}, which cannot be sent", key,
           NameOf(tensor.dtype()));
    }
    prediction.job.fetches.push_back(tensor);
    prediction.output_keys.push_back(key);
  }
  return prediction;
}

Tensor JoinExamples(std::string_view context, std::span<const std::string_view> examples,
                    const Limits& limits) {
  if (examples.empty()) Refuse("Input is empty.");
  if (std::cmp_greater(context.size() * examples.size(), limits.request_bytes)) {
    Fail(Code::kResourceExhausted,
         "a copy of the context for each example would take more than {} bytes; send fewer "
         "examples, or raise --max_request_bytes",
         limits.request_bytes);
  }
  std::vector<std::string> joined;
  joined.reserve(examples.size());
  for (const std::string_view example : examples) joined.emplace_back(context).append(example);
  return Tensor::Strings({std::ssize(joined)}, joined);
}

Job PlanExamples(Api api, std::shared_ptr<Servable> servable, std::string_view signature_name,
                 const Tensor& examples, const Settings& settings) {
  ServedSignature* signature = servable->FindSignature(signature_name);
  if (signature == nullptr) Refuse("No signature was found with the name: {}", signature_name);
  const ModelSignature& definition = signature->definition;
  const bool classifies = api == Api::kClassify;
  const std::string_view kind = classifies ? "classification" : "regression";
  const std::string_view method = classifies ? kClassifyMethod : kRegressMethod;
  if (settings.checks_method_names && definition.method != method) {
    Refuse("Expected {} signature method_name to be {}. Was: {}", kind, method, definition.method);
  }
  if (definition.inputs.size() != 1) Refuse("Expected one input Tensor.");
  if (!definition.inputs.contains("inputs")) {
    Refuse("No {} inputs found in SignatureDef: its input is '{}', not 'inputs'", kind,
           JoinKeys(definition.inputs));
  }
  return {
      .servable = std::move(servable),
      .signature = signature,
      .feeds = FeedsFor(definition, {{"inputs", examples}}),
      .fetches = classifies ? ClassificationFetches(definition) : RegressionFetches(definition)};
}

Classification ReadClassification(const ModelSignature& signature, std::span<const Tensor> results,
                                  int64_t examples) {
  Classification classification{.rows = examples};
  if (signature.outputs.contains("classes")) {
    RequireClassMatrix(results.front(), "classes", DType::kString, examples);
    classification.labels = results.front().values<String>();
  }
  if (signature.outputs.contains("scores")) {
    RequireClassMatrix(results.back(), "scores", DType::kFloat32, examples);
    classification.scores = results.back().values<float>();
  }
  classification.columns = results.front().dims()[1];
  if (classification.columns != results.back().dims()[1]) {
    Refuse("Tensors class and score should match in dim_size(1). Got {} vs. {}",
           classification.columns, results.back().dims()[1]);
  }
  return classification;
}

std::span<const float> ReadRegression(const Tensor& result, int64_t examples) {
  if (result.rank() != 1 && (result.rank() != 2 || result.dims()[1] != 1)) {
    Refuse("Expected output Tensor shape to be either [batch_size] or [batch_size, 1] but got {}",
           result.shape().ToString());
  }
  if (result.dims()[0] != examples) {
    Refuse("Input batch size did not match output batch size: {} vs. {}", examples,
           result.dims()[0]);
  }
  if (result.dtype() != DType::kFloat32) {
    Refuse("Expected output Tensor of DT_FLOAT.  Got: {}", NameOf(result.dtype()));
  }
  return result.values<float>();
}

}  // namespace opdock::serve
