// Worker threads compute gradients into an accumulator, and the main thread applies their averages.
#include <fmt/core.h>
#include <opdock/train.h>

#include <atomic>
#include <thread>

#include "support/flags.h"
#include "support/glosses.h"

using namespace opdock;
using examples::Gloss;
using examples::kGlossClasses;

namespace {

constexpr int64_t kBatchSize = 512;
constexpr int64_t kBuckets = 1 << 14;

// A linear classifier over a bag of hashed words.
struct Classifier {
  Classifier(const Scope& scope, int64_t workers) {
    words = ops::Placeholder(scope, DType::kString, {.shape = {-1}});
    gloss_of_word = ops::Placeholder(scope, DType::kInt64, {.shape = {-1}});
    labels = ops::Placeholder(scope, DType::kInt64, {.shape = {-1}});
    const Shape shape = {kBuckets, kGlossClasses};
    const train::Variable weights = variables.Add(scope, "weights", train::Zeros(scope, shape));
    const train::Variable squares = variables.Add(scope, "squares", train::Zeros(scope, shape));
    const train::Variable step = variables.Add(scope, "step", int64_t{0});

    const Output rows = ops::StringToHashBucketFast(scope, words, kBuckets);
    const Output votes =
        ops::ResourceGather(scope.After({step.value.operation()}), weights.handle, rows);
    const Output logits =
        ops::UnsortedSegmentSum(scope, votes, gloss_of_word, ops::Size(scope, labels));
    const Output loss =
        ops::Mean(scope, ops::SparseSoftmaxCrossEntropyWithLogits(scope, logits, labels).loss, 0);
    const Output is_right = ops::Equal(scope, ops::ArgMax(scope, logits, 1), labels);
    accuracy = ops::Mean(scope, ops::Cast(scope, is_right, DType::kFloat32), 0);

    // A gradient carries the step at which its weights were read. If the accumulator has moved on
    // since, it drops the gradient.
    const Output accumulator = ops::ConditionalAccumulator(scope, DType::kFloat32, shape);
    const Output gradient = scope.graph().AddGradients({loss}, {weights.handle})[0];
    contribute = ops::AccumulatorApplyGradient(scope, accumulator, step, gradient);

    // The take waits until there are as many fresh gradients as workers.
    const Output mean = ops::AccumulatorTakeGradient(scope, accumulator, workers, DType::kFloat32);
    const Operation update =
        ops::ResourceApplyAdagradV2(scope, weights.handle, squares.handle, 0.3, 1e-4, mean);
    advance = ops::AssignAddVariableOp(scope.After({update}), step.handle, 1);
  }

  std::vector<Feed> FeedsFor(std::span<const Gloss> batch) const {
    std::vector<std::string> all_words;
    std::vector<int64_t> owners;
    for (int64_t i = 0; i < std::ssize(batch); ++i) {
      all_words.insert(all_words.end(), batch[i].words.begin(), batch[i].words.end());
      owners.resize(all_words.size(), i);
    }
    return {{words, Tensor::Strings({std::ssize(all_words)}, all_words)},
            {gloss_of_word, Tensor::Of({std::ssize(owners)}, owners)},
            {labels, examples::LabelsOf(batch)}};
  }

  train::Variables variables;
  Output words, gloss_of_word, labels;
  Output accuracy;
  Operation contribute;  // run by the workers
  Operation advance;     // run by the main thread
};

// Returns the number of gradients that the workers computed.
int64_t Train(Session& session, const Classifier& model, std::span<const Gloss> glosses,
              int64_t worker_count, int64_t steps) {
  std::atomic<int64_t> batches = 0;
  std::atomic<bool> done = false;
  std::exception_ptr failure;
  // The first failure closes the session, which wakes a waiting take and stops all other threads.
  const auto guard = [&](const auto& work) {
    try {
      work();
    } catch (...) {
      if (!done.exchange(true)) failure = std::current_exception();
      session.Close();
    }
  };
  const auto contribute = [&] {
    while (!done) {
      const std::span<const Gloss> batch = examples::BatchOf(glosses, batches++, kBatchSize);
      session.Run(model.FeedsFor(batch), {}, {model.contribute});
    }
  };

  std::vector<std::jthread> workers;
  guard([&] {
    while (std::ssize(workers) < worker_count) workers.emplace_back([&] { guard(contribute); });
    for (int64_t step = 0; step < steps; ++step) session.Run({}, {}, {model.advance});
    done = true;
  });
  workers.clear();
  if (failure) std::rethrow_exception(failure);
  return batches;
}

}  // namespace

int main(int argc, char** argv) try {
  int64_t workers = 4;
  int64_t steps = 200;
  int64_t limit = 0;
  std::string data = examples::kGlossesFolder;
  const Runtime runtime(examples::ParseFlags(
      argc, argv,
      "Sorts WordNet's definitions into 45 classes, on threads that share an accumulator.",
      {{"--workers", &workers, "the number of threads that compute gradients"},
       {"--steps", &steps, "the number of updates"},
       {"--glosses", &limit, "use only so many glosses; 0 uses all"},
       {"--data", &data, "the folder with data.noun and its like"}}));
  if (workers == 0) throw std::runtime_error("--workers must be at least 1");
  const examples::Glosses glosses = examples::ReadGlosses(data, limit);

  const Scope scope(runtime);
  const Classifier model(scope, workers);
  Session session(scope.graph());
  session.Run({}, {}, model.variables.initializers());
  const int64_t gradients = Train(session, model, glosses.train, workers, steps);
  fmt::print("{} workers computed {} gradients for {} updates.\n", workers, gradients, steps);
  const Tensor accuracy = session.Run(model.FeedsFor(glosses.test), {model.accuracy})[0];
  fmt::print("Test accuracy: {:.2f}%\n", 100 * accuracy.scalar<float>());
} catch (const std::exception& error) {
  return examples::Report(error);
}
