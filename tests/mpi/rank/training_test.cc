// Every rank of a job runs these tests, in a working directory that they share.

#include <opdock/train.h>

#include <csignal>

#include "support/support.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBatch = 12;

// A table that is updated by rows, under a dense layer. Its initial values differ between ranks.
struct Model {
  Model(const Runtime& runtime, const train::Ranks& job, const fs::path& folder)
      : ranks(job), scope(runtime) {
    const auto table =
        variables.Add(scope, "table", train::HeNormal(scope, {9, 4}, job.rank() + 1));
    const auto weights = variables.Add(scope, "w", train::HeNormal(scope, {4, 1}, job.rank() + 9));
    ids = ops::Placeholder(scope, DType::kInt32, {.shape = {-1}});
    const Output y = ops::MatMul(scope, ops::ResourceGather(scope, table.handle, ids), weights);
    const Output own_loss = ops::Mean(scope, ops::Square(scope, ops::Sub(scope, y, 1)), {0, 1});
    training = train::Minimize(scope, own_loss, variables, {"Adagrad", {{"lr", 0.1}}}, job);
    loss = job.Mean(scope, {own_loss})[0];
    saver.emplace(scope, variables, folder, train::SaverOptions{.keep = 1, .ranks = job});
    resumed_from = saver->RestoreOrInitialize(session);
  }

  int64_t Step() { return session.Run({}, {training.step})[0].scalar<int64_t>(); }
  Tensor Train() {
    const Tensor batch = Random(DType::kInt32, {kBatch}, Step(), 0, 9);
    const int64_t share = kBatch / ranks.size();
    const Tensor own =
        Tensor::Of({share}, batch.values<int32_t>().subspan(ranks.rank() * share, share));
    return session.Run({{ids, own}}, {loss}, {training.update})[0];
  }

  train::Ranks ranks;
  Scope scope;
  Session session{scope.graph()};
  train::Variables variables;
  Output ids, loss;
  train::Training training;
  std::optional<train::Saver> saver;
  std::optional<fs::path> resumed_from;
};

class Training : public ::testing::Test {
 protected:
  Runtime runtime{train::ForLauncher(Config())};
  train::Ranks ranks{runtime};
};

// Goes on from whatever an earlier job has saved.
TEST_F(Training, FollowsOneRankWithTheWholeBatch) {
  Model shared(runtime, ranks, "run");
  Model alone(runtime, {}, "none");
  while (alone.Step() < shared.Step()) alone.Train();
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(Near(shared.Train(), alone.Train(), 1e-5));
  for (size_t i = 0; i < alone.variables.all().size(); ++i) {
    const Output value = shared.variables.all()[i];
    const auto both = shared.session.Run({}, {value, ranks.FromFirst(shared.scope, {value})[0]});
    EXPECT_TRUE(Same(both[0], both[1]));
    EXPECT_TRUE(Near(both[0], alone.session.Run({}, {alone.variables.all()[i]})[0], 1e-5));
  }
  const fs::path prefix = shared.saver->Save(shared.session, shared.Step());
  EXPECT_EQ(Model(runtime, ranks, "run").resumed_from, prefix);
}

TEST_F(Training, SavesWhatEachRankChangedByItself) {
  const auto average = [](Model& model) {
    return model.variables.Add(model.scope, "average", 0.0, {.trainable = false});
  };
  const auto value = [](Model& model, const train::Variable& variable) {
    return model.session.Run({}, {variable})[0].scalar<float>();
  };
  Model model(runtime, ranks, "own");
  const train::Variable before = average(model);
  // Rank 2 agrees with rank 0.
  const float own = ranks.rank() == 2 ? 10 : 10 + ranks.rank();
  model.session.Run({}, {}, {ops::AssignVariableOp(model.scope, before.handle, own)});
  model.saver->Save(model.session, 1);

  Model resumed(runtime, ranks, "own");
  const train::Variable after = average(resumed);
  resumed.saver->RestoreOrInitialize(resumed.session);
  EXPECT_EQ(value(resumed, after), own);

  Model alone(runtime, {}, "own");
  const train::Variable first = average(alone);
  alone.saver->RestoreOrInitialize(alone.session);
  EXPECT_EQ(value(alone, first), 10);
}

TEST_F(Training, FailsOnAllRanksIfOneCannotSave) {
  Model model(runtime, ranks, ranks.rank() == 1 ? "/dev/null/run" : "other");
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"rank 1", "/dev/null/run"},
                    [&] { model.saver->Save(model.session, 1); }));
  EXPECT_FALSE(train::LatestCheckpoint("other"));
}

using Death = Training;

TEST_F(Death, WhileTheOthersSave) {
  Model model(runtime, ranks, "run");
  model.Train();
  if (ranks.rank() == 1) raise(SIGKILL);
  model.saver->Save(model.session, model.Step());
}

}  // namespace
}  // namespace opdock::testing
