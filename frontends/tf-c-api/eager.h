// Eager execution. Each distinct call becomes one node of a graph, fed by placeholders. A graph
// only grows, so a full one is dropped for a new one, whose session takes over the state.
#pragma once

#include <tensorflow/c/eager/c_api.h>

#include <shared_mutex>
#include <thread>
#include <unordered_map>

#include "handles.h"
#include "tensor.h"

struct TFE_TensorHandle {
  std::shared_ptr<const TF_Tensor> tensor;
  std::string device;  // empty for the CPU
};

struct TFE_Op {
  void Set(const char* attr, opdock::AttrValue value) {
    attrs.insert_or_assign(attr, std::move(value));
  }

  TFE_Context* context;
  const opdock::Signature& signature;
  std::string device;
  opdock::Attrs attrs;
  std::vector<opdock::Feed> inputs;  // their placeholders are filled in for the run
  std::vector<int> list_sizes;       // of each call that added inputs; -1 for a single one
  mutable std::map<int, TFE_TensorHandle> lent_inputs;
};

// Thread-safe.
struct TFE_Context {
 public:
  using Policy = TFE_ContextDevicePlacementPolicy;
  struct Cache;

  TFE_Context(const opdock::SessionOptions& options, Policy policy);

  void AddFunction(const TF_Function& function);
  bool HasFunction(std::string_view name);
  void RemoveFunction(const std::string& name);
  // For the calling thread.
  Policy policy();
  void set_policy(Policy policy);
  const opdock::SessionOptions& options() const { return options_; }
  // Throws NOT_FOUND unless this is an op or a function.
  const opdock::Signature& SignatureOf(const std::string& name);
  // Throws, before it runs, if the op has more than `capacity` results.
  std::vector<opdock::Tensor> Execute(TFE_Op& op, int capacity);
  // Also starts the streams of seeded random ops afresh.
  void ClearCaches();
  // The node for this call, and the cache that keeps it alive.
  std::pair<opdock::Operation, std::shared_ptr<Cache>> NodeFor(const TFE_Op& op);

 private:
  void StartNewCache();  // needs the mutex

  const opdock::SessionOptions options_;
  opdock::Graph functions_;  // it has no nodes
  opdock::Session state_;    // it runs nothing
  std::shared_mutex mutex_;
  std::shared_ptr<Cache> cache_;
  int times_cleared_ = 0;
  std::unordered_map<std::string, opdock::Signature> signatures_;
  std::vector<decltype(signatures_)::node_type> removed_;  // ops may still refer to these
  std::unordered_map<std::thread::id, Policy> policies_;   // the default is that of no thread
};
