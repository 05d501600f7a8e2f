// Tells the class of a WordNet definition with a linear model over hashed feature crosses.
#include <fmt/core.h>
#include <opdock/train.h>

#include "support/console.h"
#include "support/flags.h"
#include "support/glosses.h"

using namespace opdock;
using examples::Gloss;
using examples::kGlossClasses;

namespace {

constexpr int64_t kBatchSize = 64;

// Crosses each word of a gloss with three contexts: none, the gloss's first word, and its second.
struct Classifier {
  Classifier(const Scope& scope, int64_t buckets) {
    places = ops::Placeholder(scope, DType::kInt64, {.shape = {-1, 2}});
    words = ops::Placeholder(scope, DType::kString, {.shape = {-1}});
    extent = ops::Placeholder(scope, DType::kInt64, {.shape = {2}});
    contexts = ops::Placeholder(scope, DType::kString, {.shape = {-1, 3}});
    labels = ops::Placeholder(scope, DType::kInt64, {.shape = {-1}});

    const auto crosses =
        ops::SparseCross(scope, {places}, {words}, {extent}, {contexts}, /*hashed_output=*/true,
                         buckets, /*hash_key=*/1, DType::kInt64, DType::kString);
    const Output gloss_of_cross = ops::GatherV2(scope, crosses.output_indices, 0, /*axis=*/1);

    // Since the weights are only gathered from, Minimize updates only the batch's rows.
    weights = variables.Add(scope, "weights", train::Zeros(scope, {buckets, kGlossClasses}));
    const Output bias = variables.Add(scope, "bias", train::Zeros(scope, {kGlossClasses}));
    const Output votes = ops::ResourceGather(scope, weights.handle, crosses.output_values);
    const Output sums =
        ops::UnsortedSegmentSum(scope, votes, gloss_of_cross, ops::Size(scope, labels));
    const Output logits = ops::BiasAdd(scope, sums, bias);

    const Output losses = ops::SparseSoftmaxCrossEntropyWithLogits(scope, logits, labels).loss;
    loss = ops::Mean(scope, losses, 0);
    training = train::Minimize(scope, ops::Sum(scope, losses, 0), variables,
                               {"Ftrl", {{"lr", 0.25}, {"l1", 0.05}}});
    accuracy = Share(scope, ops::Equal(scope, ops::ArgMax(scope, logits, 1), labels));
    zero_share = Share(scope, ops::Equal(scope, weights, 0));
  }

  static Output Share(const Scope& scope, Output flags) {
    return ops::Mean(scope, ops::Cast(scope, ops::Reshape(scope, flags, {-1}), DType::kFloat32), 0);
  }

  std::vector<Feed> FeedsFor(std::span<const Gloss> batch) const {
    std::vector<int64_t> all_places;
    std::vector<std::string> all_words;
    std::vector<std::string> all_contexts;
    int64_t longest = 0;
    for (int64_t row = 0; row < std::ssize(batch); ++row) {
      const std::vector<std::string>& text = batch[row].words;
      for (int64_t i = 0; i < std::ssize(text); ++i) all_places.insert(all_places.end(), {row, i});
      all_words.insert(all_words.end(), text.begin(), text.end());
      all_contexts.insert(all_contexts.end(), {"", "1" + text[0], "2" + text[text.size() > 1]});
      longest = std::max(longest, std::ssize(text));
    }
    return {{places, Tensor::Of({std::ssize(all_words), 2}, all_places)},
            {words, Tensor::Strings({std::ssize(all_words)}, all_words)},
            {extent, Tensor::Of<int64_t>({2}, {std::ssize(batch), longest})},
            {contexts, Tensor::Strings({std::ssize(batch), 3}, all_contexts)},
            {labels, examples::LabelsOf(batch)}};
  }

  train::Variables variables;
  train::Variable weights;
  Output places, words, extent;  // a sparse matrix with a row for each gloss
  Output contexts, labels;
  Output loss, accuracy, zero_share;
  train::Training training;
};

}  // namespace

int main(int argc, char** argv) try {
  int64_t steps = 3300;
  int64_t buckets = 1 << 19;
  int64_t limit = 0;
  std::string data = examples::kGlossesFolder;
  const Runtime runtime(examples::ParseFlags(
      argc, argv, "Sorts WordNet's definitions into 45 classes, with SparseCross and sparse Ftrl.",
      {{"--steps", &steps, "the number of batches to train on"},
       {"--buckets", &buckets, "the number of rows that crosses are hashed to"},
       {"--glosses", &limit, "use only so many glosses; 0 uses all"},
       {"--data", &data, "the folder with data.noun and its like"}}));
  if (buckets == 0) throw std::runtime_error("--buckets must be at least 1");
  const examples::Glosses glosses = examples::ReadGlosses(data, limit);

  const Scope scope(runtime);
  const Classifier model(scope, buckets);
  Session session(scope.graph());
  session.Run({}, {}, model.variables.initializers());
  examples::Progress progress(steps, "glosses");
  for (int64_t step = 0; step < steps; ++step) {
    const std::span<const Gloss> batch = examples::BatchOf(glosses.train, step, kBatchSize);
    const Tensor loss =
        session.Run(model.FeedsFor(batch), {model.loss}, {model.training.update})[0];
    progress.Update(step + 1, loss.scalar<float>(), std::ssize(batch));
  }

  const Tensor zeros = session.Run({}, {model.zero_share})[0];
  const Tensor accuracy = session.Run(model.FeedsFor(glosses.test), {model.accuracy})[0];
  fmt::print("Weights that are zero: {:.2f}%\n", 100 * zeros.scalar<float>());
  fmt::print("Test accuracy: {:.2f}%\n", 100 * accuracy.scalar<float>());
} catch (const std::exception& error) {
  return examples::Report(error);
}
