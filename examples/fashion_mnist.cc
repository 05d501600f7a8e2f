// Trains a convolutional network to tell ten kinds of clothes apart. Under `mpirun -n N`, each of
// N processes takes a part of every batch.
#include <fmt/core.h>
#include <opdock/train.h>

#include "support/console.h"
#include "support/flags.h"
#include "support/images.h"

using namespace opdock;
using examples::Images;

namespace {

constexpr int64_t kBatchSize = 64;
constexpr int64_t kFullSteps = 3000;
constexpr int64_t kStepsBetweenSaves = 1000;

// The graph: a builder such as ops::Relu adds one operation, and computes nothing yet.
struct Network {
  Network(const Scope& scope, const train::Ranks& ranks) {
    images = ops::Placeholder(scope.Named("images"), DType::kFloat32, {.shape = {-1, 28, 28, 1}});
    labels = ops::Placeholder(scope.Named("labels"), DType::kInt64, {.shape = {-1}});
    rate = ops::Placeholder(scope.Named("rate"), DType::kFloat32, {.shape = {}});
    stop_vote = ops::Placeholder(scope.Named("stop_vote"), DType::kFloat32, {.shape = {}});

    Output x = ConvolveAndPool(scope.With("conv1"), images, 1, 16);  // to 14 x 14
    x = ConvolveAndPool(scope.With("conv2"), x, 16, 32);             // to 7 x 7
    x = ops::Reshape(scope, x, {-1, 7 * 7 * 32});
    x = ops::Relu(scope, Dense(scope.With("dense1"), x, 7 * 7 * 32, 128));
    const Output logits = Dense(scope.With("dense2"), x, 128, Images::kClasses);

    const Output loss =
        ops::Mean(scope, ops::SparseSoftmaxCrossEntropyWithLogits(scope, logits, labels).loss, 0);
    const Output is_right = ops::Equal(scope, ops::ArgMax(scope, logits, 1), labels);
    right_count = ops::Sum(scope, ops::Cast(scope, is_right, DType::kInt32), 0);
    training = train::Minimize(scope, loss, variables, {"Adam", {{"lr", rate}}}, ranks);
    loss_and_votes = ranks.Mean(scope.After({training.update}), {loss, stop_vote});
  }

  Output ConvolveAndPool(const Scope& scope, Output x, int64_t in, int64_t out) {
    const Output filter =
        variables.Add(scope, "filter", train::HeNormal(scope, {3, 3, in, out}, ++seed));
    const Output bias = variables.Add(scope, "bias", train::Zeros(scope, {out}));
    x = ops::Conv2D(scope, x, filter, {1, 1, 1, 1}, "SAME");
    x = ops::Relu(scope, ops::BiasAdd(scope, x, bias));
    return ops::AvgPool(scope, x, {1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
  }

  Output Dense(const Scope& scope, Output x, int64_t in, int64_t out) {
    const Output weights =
        variables.Add(scope, "weights", train::HeNormal(scope, {in, out}, ++seed));
    const Output bias = variables.Add(scope, "bias", train::Zeros(scope, {out}));
    return ops::BiasAdd(scope, ops::MatMul(scope, x, weights), bias);
  }

  int64_t seed = 0;
  train::Variables variables;
  Output images, labels, rate, stop_vote;  // fed
  std::vector<Output> loss_and_votes;      // fetched, as means over the ranks
  Output right_count;
  train::Training training;
};

// Falls in a straight line, and then stays low.
float LearningRate(int64_t step) {
  return 0.004F * std::max(1 - static_cast<float>(step) / kFullSteps, 0.02F);
}

// Goes on from the session's step to `last_step` or to Ctrl-C, and returns the step reached.
int64_t Train(Session& session, const Network& net, const train::Saver& saver,
              const train::Ranks& ranks, Images data, int64_t last_step) {
  int64_t step = session.Run({}, {net.training.step})[0].scalar<int64_t>();
  examples::Progress progress(last_step, "images");
  const int64_t share = (kBatchSize + ranks.size() - 1) / ranks.size();
  for (bool stop = step >= last_step; !stop;) {
    const auto [images, labels] = data.ForStep(step * ranks.size() + ranks.rank(), share);
    const Tensor rate = Tensor::Scalar(LearningRate(step));
    const Tensor vote = Tensor::Scalar(examples::Interrupted() ? 1.F : 0.F);
    const std::vector<Tensor> means = session.Run(
        {{net.images, images}, {net.labels, labels}, {net.rate, rate}, {net.stop_vote, vote}},
        net.loss_and_votes, {net.training.update});
    progress.Update(++step, means[0].scalar<float>(), labels.size() * ranks.size());
    stop = step == last_step || means[1].scalar<float>() > 0;  // all ranks stop at one step
    if (stop || step % kStepsBetweenSaves == 0) saver.Save(session, step);
  }
  return step;
}

double Accuracy(Session& session, const Network& net, const Images& data) {
  double right = 0;
  for (int64_t first = 0; first < data.size(); first += kBatchSize) {
    const auto [images, labels] = data.Range(first, kBatchSize);
    const std::vector<Feed> feeds = {{net.images, images}, {net.labels, labels}};
    right += session.Run(feeds, {net.right_count})[0].scalar<int32_t>();
  }
  return right / data.size();
}

}  // namespace

int main(int argc, char** argv) try {
  int64_t steps = kFullSteps;
  std::string checkpoint = "demo-checkpoint";
  std::string data = examples::kImagesFolder;
  const Config config = examples::ParseFlags(
      argc, argv, "Trains a CNN on Fashion-MNIST. Ctrl-C saves and stops; the next run resumes.",
      {{"--steps", &steps, "train until this many steps are done"},
       {"--checkpoint", &checkpoint, "the folder to save to and resume from"},
       {"--data", &data, "the folder with the four .gz files"}});
  const Images test_images(data, "t10k");

  const Runtime runtime(train::ForLauncher(config));  // loads the plugins
  const train::Ranks ranks(runtime);
  if (ranks.rank() > 0) examples::Mute();
  const Scope scope(runtime);
  const Network net(scope, ranks);
  const train::Saver saver(scope, net.variables, checkpoint, {.ranks = ranks});
  Session session(scope.graph());  // holds the variables' values
  examples::PrintPlacement(session.Explain({net.images, net.labels, net.rate, net.stop_vote},
                                           net.loss_and_votes, {net.training.update}));

  if (const auto prefix = saver.RestoreOrInitialize(session)) {
    fmt::print("Resuming from {}; delete its folder to start afresh.\n", prefix->string());
  }
  examples::CatchInterrupts();
  const int64_t step = Train(session, net, saver, ranks, Images(data, "train"), steps);
  if (step < steps) {
    fmt::print("Stopped at step {} and saved in {}. Run again to resume.\n", step, checkpoint);
    return 0;
  }
  if (ranks.rank() > 0) return 0;
  fmt::print("Test accuracy after {} steps: {:.2f}%\n", step,
             100 * Accuracy(session, net, test_images));
} catch (const std::exception& error) {
  return examples::Report(error);
}
