// One loaded version of a model, and a request that is ready to run on it.
#pragma once

#include <opdock/model.h>

#include <functional>

#include "serve/core/call.h"
#include "serve/core/row_evidence.h"

namespace opdock::serve {

// A signature, with what the server has learnt from its runs.
struct ServedSignature {
  const std::string& name;
  const ModelSignature& definition;
  std::string writer;  // a node of it that changes the model's state, if there is one
  std::atomic<bool> is_batched = false;
  RowEvidence row_evidence;
  std::atomic<int> quick_runs = 0;  // in a row
};

// Thread-safe. Whoever runs it holds it, so a version outlives its last request.
class Servable {
 public:
  struct Identity {
    std::string name;
    int64_t version = 0;
    std::filesystem::path folder;
  };

  // Throws if the model does not load, or no plugin can run its default signature.
  Servable(Identity identity, const Runtime& runtime, const LoadOptions& options,
           std::optional<BatchingSettings> batching, ModelMetrics& metrics);

  const Identity& identity() const { return identity_; }
  const Model& model() const { return model_; }
  Session& session() { return model_.session(); }
  ModelMetrics& metrics() const { return metrics_; }
  const std::optional<BatchingSettings>& batching() const { return batching_; }
  // Whether it has loops, or branches that call functions. If so, the nodes of a plan do not tell
  // what a run does, or for how long.
  bool has_control_flow() const { return has_control_flow_; }

  // Null if there is none of that name.
  ServedSignature* FindSignature(std::string_view name);
  // Makes it run unbatched from now on, with a line in the log.
  void StopBatching(ServedSignature& signature, std::string_view reason) const;

  // The serialized SignatureDefMap. It is set before the version serves.
  std::string signature_defs;

 private:
  void AddSignatures(const std::set<std::string>& writing_ops);

  const Identity identity_;
  const std::optional<BatchingSettings> batching_;
  ModelMetrics& metrics_;
  Model model_;
  const bool has_control_flow_;
  std::map<std::string, ServedSignature, std::less<>> signatures_;
};

// Such as "model 'm' version 3".
std::string Describe(const Servable::Identity& identity);

// The signature that a request means, which is the default one if it names none.
std::string_view SignatureNameOr(std::string_view name);

struct Job {
  std::shared_ptr<Servable> servable;
  ServedSignature* signature = nullptr;  // null if the job spans several
  std::vector<Feed> feeds;
  std::vector<Output> fetches;
  std::span<const Operation> targets;
  // Makes the reply from the fetched tensors. It may throw.
  std::function<std::string(std::span<const Tensor> results)> encode;
};

}  // namespace opdock::serve
