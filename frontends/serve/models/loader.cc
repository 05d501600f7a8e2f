#include "serve/models/loader.h"

#include <opdock/log.h>
#include <opdock/records.h>

#include <sstream>

#include "opdock_serving_admin.pb.h"
#include "serve/core/tensors.h"
#include "serve/models/config_files.h"
#include "serve/rpc/inference.h"
#include "serve/rpc/messages.h"

namespace opdock::serve {
namespace {

namespace fs = std::filesystem;
using Ports = google::protobuf::RepeatedPtrField<wire::SignatureDef::NamedPort>;

LoadOptions OptionsFor(const Settings& settings) {
  LoadOptions options{.session = {.threads = static_cast<int>(settings.session_threads),
                                  .timeout = settings.load_timeout}};
  options.tags.emplace();
  std::istringstream tags(settings.tags);
  for (std::string tag; std::getline(tags, tag, ',');) options.tags->push_back(tag);
  return options;
}

// A model's file may leave the dtypes and shapes of a signature to its graph.
void CompletePorts(const std::map<std::string, Output>& tensors, Ports& ports) {
  std::sort(ports.begin(), ports.end(),
            [](const auto& a, const auto& b) { return a.key() < b.key(); });
  for (wire::SignatureDef::NamedPort& entry : ports) {
    wire::SignatureDef::Port& port = *entry.mutable_value();
    const auto found = tensors.find(entry.key());
    if (port.dtype() != 0 || found == tensors.end()) continue;
    const Shape& shape = found->second.shape();
    port.set_dtype(static_cast<int32_t>(found->second.dtype()));
    port.mutable_shape()->Clear();
    port.mutable_shape()->set_unknown_rank(!shape.has_rank());
    for (const int64_t size : shape.dims()) port.mutable_shape()->add_dim()->set_size(size);
  }
}

std::string SignatureDefsOf(const Model& model) {
  wire::SignatureDefMap map;
  *map.mutable_signatures() = ParseMessage<wire::MetaGraph>(model.ReadMetaGraph()).signatures();
  for (wire::NamedSignatureDef& entry : *map.mutable_signatures()) {
    const auto found = model.signatures().find(entry.key());
    if (found == model.signatures().end()) continue;
    CompletePorts(found->second.inputs, *entry.mutable_value()->mutable_inputs());
    CompletePorts(found->second.outputs, *entry.mutable_value()->mutable_outputs());
  }
  return Serialize(map);
}

Job DecodeWarmup(const wire::WarmupRecord& record, const std::shared_ptr<Servable>& servable,
                 const Settings& settings) {
  const auto decode = [&](Api api, const wire::WarmupRecord::Exchange& exchange) {
    const auto find = [&](const ModelSpec& /*any*/) { return servable; };
    return DecodeInference(api, exchange.request(), find, settings);
  };
  if (record.has_predict()) return decode(Api::kPredict, record.predict());
  if (record.has_classify()) return decode(Api::kClassify, record.classify());
  if (record.has_regress()) return decode(Api::kRegress, record.regress());
  if (record.has_multi_inference()) return decode(Api::kMultiInference, record.multi_inference());
  Fail(Code::kUnimplemented,
       "it is no PredictionLog of Predict, Classify, Regress or MultiInference");
}

void ReplayWarmups(const fs::path& file, const std::shared_ptr<Servable>& servable,
                   const Settings& settings) {
  constexpr int kMostRecords = 1000;
  RecordReader reader({file});
  for (int number = 1; const std::optional<Tensor> batch = reader.Next(); ++number) {
    if (number > kMostRecords) Refuse("{} has more than {} records", file.string(), kMostRecords);
    try {
      const auto record = ParseMessage<wire::WarmupRecord>(batch->values<String>()[0]);
      const Job job = DecodeWarmup(record, servable, settings);
      for (int64_t i = 0; i < std::max<int64_t>(settings.warmup_iterations, 1); ++i) {
        job.encode(servable->session().Run(job.feeds, job.fetches,
                                           {job.targets.begin(), job.targets.end()}));
      }
    } catch (const Error& error) {
      Fail(error.code(), "warm-up request {} of {}: {}", number, file.string(), error.what());
    }
  }
}

// Runs the default signature on one row of zeros, which makes its plan and packs its weights. That
// is done only where it can leave no trace, and a model has every right to refuse such a row.
void WarmOnZeros(Servable& servable) {
  const ServedSignature* signature = servable.FindSignature(SignatureNameOr(""));
  if (signature == nullptr || !signature->writer.empty() || servable.has_control_flow()) return;
  if (!signature->definition.targets.empty()) return;
  try {
    std::vector<Feed> feeds;
    for (const auto& [key, input] : signature->definition.inputs) {
      if (!input.shape().has_rank() || IsHandle(input.dtype())) return;
      std::vector<int64_t> dims = input.shape().dims();
      std::ranges::replace(dims, Shape::kUnknown, 1);
      feeds.push_back({input, Tensor::Zeros(input.dtype(), dims), PathUse::kNone});
    }
    std::vector<Output> fetches;
    fetches.reserve(signature->definition.outputs.size());
    for (const auto& [key, output] : signature->definition.outputs) fetches.push_back(output);
    servable.session().Run(feeds, fetches);
  } catch (const Error& error) {
    Log(LogLevel::kDetail,
        fmt::format("{} takes no zeros: {}", Describe(servable.identity()), error.what()));
  }
}

}  // namespace

std::shared_ptr<Servable> Loader::Load(const Servable::Identity& identity) const {
  std::optional<BatchingSettings> own_batching = batching;
  if (batching && settings.batches_per_model) {
    const fs::path file = identity.folder / "batching_params.pbtxt";
    if (fs::exists(file)) own_batching = ReadBatchingFile(file);
  }
  auto servable =
      std::make_shared<Servable>(identity, runtime, OptionsFor(settings), std::move(own_batching),
                                 metrics.AddModel(identity.name));
  servable->signature_defs = SignatureDefsOf(servable->model());
  if (!settings.warms_up) return servable;
  const fs::path warmups = identity.folder / "assets.extra/tf_serving_warmup_requests";
  if (fs::exists(warmups)) {
    ReplayWarmups(warmups, servable, settings);
  } else {
    WarmOnZeros(*servable);
  }
  return servable;
}

}  // namespace opdock::serve
