#include "serve/rpc/inference.h"

#include "serve/core/methods.h"
#include "serve/core/tensors.h"
#include "serve/rpc/messages.h"
#include "serve/rpc/tensor_messages.h"

namespace opdock::serve {
namespace {

using Results = std::span<const Tensor>;

std::map<std::string, Tensor> ReadInputs(wire::PredictRequest& request, const Limits& limits) {
  std::map<std::string, Tensor> inputs;
  int64_t spare_bytes = limits.request_bytes;
  for (wire::NamedTensor& input : *request.mutable_inputs()) {
    try {
      inputs[input.key()] = ReadTensor(*input.mutable_value(), spare_bytes);
    } catch (const Error& error) {
      Fail(error.code(), "tensor parsing error: {}: {}", input.key(), error.what());
    }
  }
  return inputs;
}

Job DecodePredict(wire::PredictRequest request, const ServableFinder& find,
                  const Settings& settings) {
  if (!request.has_model()) Refuse("Missing ModelSpec");
  const std::shared_ptr<Servable> servable = find(ReadModelSpec(request.model()));
  const std::string_view name = SignatureNameOr(request.model().signature_name());
  ServedSignature* signature = servable->FindSignature(name);
  if (signature == nullptr) {
    Fail(Code::kFailedPrecondition, R"(Serving signature key "{}" not found.)", name);
  }
  auto [job, keys] =
      PlanPredict(servable, *signature, ReadInputs(request, settings.limits),
                  {request.output_filter().begin(), request.output_filter().end()}, settings);
  job.encode = [&model = *servable, signature, keys = std::move(keys),
                as_content = settings.replies_with_tensor_content](Results results) {
    wire::PredictReply reply;
    WriteModelSpec(model, signature->name, *reply.mutable_model());
    for (size_t i = 0; i < results.size(); ++i) {
      if (!std::in_range<int>(MemoryOf(results[i]))) FailAsReplyIsTooLarge();
      wire::NamedTensor& output = *reply.add_outputs();
      output.set_key(std::string(keys[i]));
      WriteTensor(results[i], as_content, *output.mutable_value());
    }
    return Serialize(reply);
  };
  return std::move(job);
}

Tensor ReadExamples(const wire::Input& input, const Limits& limits) {
  const wire::Input::Examples& list = input.has_plain() ? input.plain() : input.with_context();
  const std::vector<std::string_view> examples(list.examples().begin(), list.examples().end());
  return JoinExamples(list.context(), examples, limits);
}

void WriteResult(const ServedSignature& signature, Results results, int64_t examples,
                 wire::Classifications& message) {
  const Classification classes = ReadClassification(signature.definition, results, examples);
  for (int64_t row = 0; row < classes.rows; ++row) {
    wire::Classifications::Row& row_message = *message.add_rows();
    for (int64_t column = 0; column < classes.columns; ++column) {
      wire::Classifications::Class& item = *row_message.add_classes();
      item.set_label(std::string(classes.label(row, column)));
      item.set_score(classes.score(row, column));
    }
  }
}

void WriteResult(const ServedSignature& /*signature*/, Results results, int64_t examples,
                 wire::Regressions& message) {
  for (const float value : ReadRegression(results[0], examples)) {
    message.add_rows()->set_value(value);
  }
}

template <class Reply>
Job DecodeExamples(Api api, const wire::ExamplesRequest& request, const ServableFinder& find,
                   const Settings& settings) {
  if (!request.has_model()) Refuse("Missing ModelSpec");
  const std::shared_ptr<Servable> servable = find(ReadModelSpec(request.model()));
  const Tensor examples = ReadExamples(request.input(), settings.limits);
  Job job = PlanExamples(api, servable, SignatureNameOr(request.model().signature_name()), examples,
                         settings);
  job.encode = [&model = *servable, &signature = *job.signature,
                count = examples.size()](Results results) {
    Reply reply;
    WriteModelSpec(model, signature.name, *reply.mutable_model());
    WriteResult(signature, results, count, *reply.mutable_result());
    return Serialize(reply);
  };
  return job;
}

// One of the signatures that a MultiInference runs together.
struct Head {
  Api api;
  const ServedSignature* signature;
  size_t fetch_count;
};

std::string EncodeHeads(const Servable& servable, std::span<const Head> heads, int64_t examples,
                        Results results) {
  wire::MultiInferenceReply reply;
  for (const Head& head : heads) {
    wire::MultiInferenceReply::Result& result = *reply.add_results();
    WriteModelSpec(servable, head.signature->name, *result.mutable_model());
    const Results own = results.first(head.fetch_count);
    results = results.subspan(head.fetch_count);
    if (head.api == Api::kClassify) {
      WriteResult(*head.signature, own, examples, *result.mutable_classifications());
    } else {
      WriteResult(*head.signature, own, examples, *result.mutable_regressions());
    }
  }
  return Serialize(reply);
}

Api ApiOfMethod(const std::string& method) {
  if (method == kClassifyMethod) return Api::kClassify;
  if (method == kRegressMethod) return Api::kRegress;
  Fail(Code::kUnimplemented, "Unsupported signature method_name: {}", method);
}

Job DecodeMultiInference(const wire::MultiInferenceRequest& request, const ServableFinder& find,
                         const Settings& settings) {
  if (request.tasks().empty()) Refuse("Inference request is empty");
  Job job{.servable = find(ReadModelSpec(request.tasks(0).model()))};
  const Tensor examples = ReadExamples(request.input(), settings.limits);
  std::vector<Head> heads;
  for (const wire::MultiInferenceRequest::Task& task : request.tasks()) {
    if (task.model().name() != job.servable->identity().name) {
      Refuse("All ModelSpecs in a MultiInferenceRequest must access the same model name.");
    }
    const std::string_view name = SignatureNameOr(task.model().signature_name());
    const ServedSignature* signature = job.servable->FindSignature(name);
    if (signature == nullptr) Refuse("Requested signature not found in model graph: {}", name);
    if (std::ranges::count(heads, signature, &Head::signature) > 0) {
      Refuse("Duplicate evaluation of signature: {}", name);
    }
    const Api api = ApiOfMethod(task.method());
    const Job part = PlanExamples(api, job.servable, name, examples, settings);
    if (std::ranges::count(job.feeds, part.feeds[0].output, &Feed::output) == 0) {
      job.feeds.push_back(part.feeds[0]);
    }
    job.fetches.insert(job.fetches.end(), part.fetches.begin(), part.fetches.end());
    heads.push_back({api, signature, part.fetches.size()});
  }
  job.encode = [&model = *job.servable, heads = std::move(heads), count = examples.size()](
                   Results results) { return EncodeHeads(model, heads, count, results); };
  return job;
}

}  // namespace

Job DecodeInference(Api api, std::string_view request, const ServableFinder& find,
                    const Settings& settings) {
  if (api == Api::kPredict) {
    return DecodePredict(ParseMessage<wire::PredictRequest>(request), find, settings);
  }
  if (api == Api::kMultiInference) {
    return DecodeMultiInference(ParseMessage<wire::MultiInferenceRequest>(request), find, settings);
  }
  const auto message = ParseMessage<wire::ExamplesRequest>(request);
  if (api == Api::kClassify) {
    return DecodeExamples<wire::ClassifyReply>(api, message, find, settings);
  }
  return DecodeExamples<wire::RegressReply>(api, message, find, settings);
}

}  // namespace opdock::serve
