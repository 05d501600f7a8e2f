// A small classifier, for the tests of device plugins.
#pragma once

#include <opdock/train.h>

#include "support/support.h"

namespace opdock::testing {

struct DeviceModel {
  static constexpr int64_t kBatch = 8;
  static constexpr int64_t kClasses = 4;

  // `features` maps a batch of 6 x 6 x 2 images to 18 numbers each.
  using Features = std::function<Output(const Scope&, train::Variables&, Output images)>;

  DeviceModel(const Runtime& runtime, const Features& features)
      : scope(runtime), session(scope.graph()) {
    images = ops::Placeholder(scope, DType::kFloat32, {.shape = {-1, 6, 6, 2}});
    labels = ops::Placeholder(scope, DType::kInt64, {.shape = {-1}});
    const Output logits =
        Dense(scope.With("top"), variables, features(scope, variables, images), 18, kClasses);
    loss =
        ops::Mean(scope, ops::SparseSoftmaxCrossEntropyWithLogits(scope, logits, labels).loss, 0);
    training = train::Minimize(scope, loss, variables, {"Adam", {{"lr", 0.02}}});
    session.Run({}, {}, variables.initializers());
  }

  static Output Dense(const Scope& scope, train::Variables& variables, Output x, int64_t in,
                      int64_t out) {
    const Output weights =
        variables.Add(scope, "weights", Random(DType::kFloat32, {in, out}, in, -0.3, 0.3));
    const Output bias = variables.Add(scope, "bias", train::Zeros(scope, {out}));
    return ops::BiasAdd(scope, ops::MatMul(scope, x, weights), bias);
  }

  std::vector<Feed> Batch(int seed) const {
    return {{images, Random(DType::kFloat32, {kBatch, 6, 6, 2}, seed)},
            {labels, Random(DType::kInt64, {kBatch}, seed, 0, kClasses)}};
  }

  // Steps [first, last) on three batches in turn. Returns the losses.
  Tensor Train(int first, int last) {
    std::vector<float> losses;
    for (int step = first; step < last; ++step) {
      losses.push_back(session.Run(Batch(step % 3), {loss}, {training.update})[0].scalar<float>());
    }
    return Tensor::Of<float>({last - first}, losses);
  }

  std::vector<Tensor> State() {
    return session.Run({}, {variables.all().begin(), variables.all().end()});
  }

  // The ops of a warm training step that compute something, and that `plugin` does not run. The
  // first step also does arithmetic on shapes, whose results are kept.
  std::vector<std::string> OpsOutside(const std::string& plugin) {
    const std::vector<std::string> carriers = {"ReadVariableOp", "Reshape", "ExpandDims"};
    Train(0, 1);
    std::vector<Span> trace;
    session.Run(Batch(1), {loss}, {training.update}, {.trace = &trace});
    std::vector<std::string> outside;
    for (const Span& node : trace) {
      if (node.plugin != plugin && std::ranges::count(carriers, node.op) == 0) {
        outside.push_back(node.op);
      }
    }
    return outside;
  }

  Scope scope;
  Session session;
  train::Variables variables;
  Output images, labels, loss;
  train::Training training;
};

// The plugin that device_tests.cc tests.
struct TestedDevice {
  const char* plugin;
  Config (*config)();
  const Runtime& (*runtime)();  // with that config, and shared among the tests
  Output (*features)(const Scope&, train::Variables&, Output images);
  float loss_left;  // the share of the first loss that 27 steps must get below
};
extern const TestedDevice kDevice;

}  // namespace opdock::testing
