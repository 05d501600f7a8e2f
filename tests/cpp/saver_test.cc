#include <opdock/train.h>

#include <set>

#include "support/support.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A new one stands for a restart of the program.
struct Model {
  explicit Model(const fs::path& folder, int keep = 2, int64_t width = 2)
      : count(variables.Add(scope, "count", 0)),
        weights(variables.Add(scope, "weights", train::Zeros(scope, {width}))),
        saver(scope, variables, folder, {.keep = keep}) {
    session.Run({}, {}, variables.initializers());
  }

  void SaveAt(std::initializer_list<int> steps) {
    for (const int step : steps) {
      session.Run({}, {}, {ops::AssignVariableOp(scope, count.handle, step)});
      saver.Save(session, step);
    }
  }
  int Count() { return session.Run({}, {count})[0].scalar<int32_t>(); }

  Scope scope{Portable()};
  Session session{scope.graph()};
  train::Variables variables;
  train::Variable count;
  train::Variable weights;
  train::Saver saver;
};

std::set<std::string> StemsIn(const fs::path& folder) {
  std::set<std::string> stems;
  for (const auto& entry : fs::directory_iterator(folder)) stems.insert(entry.path().stem());
  return stems;
}

TEST(Saver, InitializesWhenThereIsNoCheckpoint) {
  const TempFolder folder;
  const Model model(folder.path() / "missing");
  Session fresh(model.scope.graph());
  EXPECT_FALSE(model.saver.RestoreOrInitialize(fresh));
  EXPECT_EQ(fresh.Run({}, {model.count})[0].scalar<int32_t>(), 0);
}

TEST(Saver, KeepsTheLastAcrossRestartsAndMoves) {
  const TempFolder root;
  const fs::path before = root.path() / "new/folder";
  const fs::path after = root.path() / "moved";
  Model(before).SaveAt({1, 2, 3, 3});
  EXPECT_THAT(StemsIn(before), ElementsAre("checkpoint", "ckpt-2", "ckpt-3"));

  fs::rename(before, after);
  Model model(after);
  EXPECT_EQ(model.saver.RestoreOrInitialize(model.session), after / "ckpt-3");
  EXPECT_EQ(model.Count(), 3);
  model.SaveAt({4});
  EXPECT_THAT(StemsIn(after), ElementsAre("checkpoint", "ckpt-3", "ckpt-4"));
}

TEST(Saver, KeepsAllIfAsked) {
  const TempFolder folder;
  Model(folder.path(), 0).SaveAt({1, 2, 3, 4});
  EXPECT_EQ(StemsIn(folder.path()).size(), 5);
}

TEST(Saver, DeletesOnlyWhatItWrote) {
  const TempFolder root;
  const fs::path folder = root.path() / "run";
  fs::create_directory(folder);
  const std::vector<fs::path> others = {root.Write("outside.index", ""),
                                        root.Write("run/ckpt-0.index", ""),
                                        root.Write("run/ckpt-1.notes", "")};
  root.Write("run/checkpoint", R"(model_checkpoint_path: "ckpt-0"
all_model_checkpoint_paths: "../outside"  # written by opdock
all_model_checkpoint_paths: "ckpt-0"
)");
  Model(folder, 1).SaveAt({1, 2});
  for (const fs::path& other : others) EXPECT_TRUE(fs::exists(other)) << other;
  EXPECT_FALSE(fs::exists(folder / "ckpt-1.index"));
  EXPECT_THAT(ReadFile(folder / "checkpoint"), HasSubstr("paths: \"ckpt-0\"\n"));
}

TEST(Saver, RestoresNothingFromACheckpointThatDoesNotFit) {
  const TempFolder folder;
  Model(folder.path()).SaveAt({7});
  Model wider(folder.path(), 2, 3);
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'weights'", "[2]", "[3]"},
                    [&] { wider.saver.RestoreOrInitialize(wider.session); }));
  EXPECT_EQ(wider.Count(), 0);
}

TEST(Saver, LeavesTheLatestInPlaceWhenASaveFails) {
  const TempFolder folder;
  Model model(folder.path(), 1);
  model.SaveAt({1});
  Session uninitialized(model.scope.graph());
  EXPECT_THROW(model.saver.Save(uninitialized, 2), Error);
  EXPECT_EQ(train::LatestCheckpoint(folder.path()), folder.path() / "ckpt-1");
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"folder"},
                    [&] { Model(folder.Write("file", "")).SaveAt({1}); }));
}

TEST(Saver, FindsCheckpointsThatItsListLacks) {
  const char* stale = "model_checkpoint_path: \"ckpt-9\"\nall_model_checkpoint_paths: \"ckpt-9\"\n";
  for (const char* list : {static_cast<const char*>(nullptr), "", "nonsense", stale}) {
    const TempFolder folder;
    Model(folder.path(), 0).SaveAt({9, 10, 11});
    fs::remove(folder.path() / "checkpoint");
    if (list != nullptr) folder.Write("checkpoint", list);
    EXPECT_EQ(train::LatestCheckpoint(folder.path()), folder.path() / "ckpt-11");

    Model model(folder.path(), 1);
    EXPECT_TRUE(Fails(Code::kAlreadyExists, {"ckpt-10"}, [&] { model.SaveAt({10}); }));
    EXPECT_EQ(model.saver.RestoreOrInitialize(model.session), folder.path() / "ckpt-11");
    EXPECT_EQ(model.Count(), 11);
    model.SaveAt({12, 13});
    EXPECT_THAT(StemsIn(folder.path()),
                ElementsAre("checkpoint", "ckpt-10", "ckpt-11", "ckpt-13", "ckpt-9"));
  }
}

TEST(Saver, ResumesARunThatWentBackToAnEarlierStep) {
  const TempFolder folder;
  Model(folder.path()).SaveAt({10, 30});
  fs::remove(folder.path() / "checkpoint");
  Model model(folder.path());
  model.saver.Restore(model.session, folder.path() / "ckpt-10");
  model.SaveAt({10, 20});
  EXPECT_EQ(train::LatestCheckpoint(folder.path()), folder.path() / "ckpt-20");

  // A damaged checkpoint must not stand in the way for good.
  folder.Write("ckpt-30.index", "oops");
  model.SaveAt({30});
  EXPECT_EQ(model.saver.RestoreOrInitialize(model.session), folder.path() / "ckpt-30");
}

// The slot and the step counter of an optimizer that is added after the saver.
struct LateTraining {
  explicit LateTraining(Model& model) : model(model) {
    const Output loss = ops::L2Loss(model.scope, ops::Sub(model.scope, model.weights, 1));
    training = train::Minimize(model.scope, loss, model.variables, {"Momentum"});
  }
  std::vector<double> State() {
    const auto values = model.session.Run({}, {training.step, model.variables.all().back()});
    return {ToDoubles(values[0])[0], ToDoubles(values[1])[0]};
  }

  Model& model;
  train::Training training;
};

TEST(Saver, CoversVariablesThatComeAfterIt) {
  const TempFolder folder;
  Model first(folder.path());
  Model model = std::move(first);
  LateTraining late(model);
  EXPECT_FALSE(model.saver.RestoreOrInitialize(model.session));
  model.session.Run({}, {}, {late.training.update});
  model.SaveAt({1});

  Model resumed(folder.path());
  LateTraining again(resumed);
  resumed.saver.RestoreOrInitialize(resumed.session);
  EXPECT_THAT(again.State(), ElementsAre(1, -1));
}

TEST(Saver, OpensACheckpointThatLacksLaterVariables) {
  const TempFolder folder;
  Model(folder.path()).SaveAt({7});
  Model model(folder.path());
  LateTraining late(model);
  model.saver.RestoreOrInitialize(model.session);
  EXPECT_EQ(model.Count(), 7);
  EXPECT_THAT(late.State(), ElementsAre(0, 0));
}

TEST(LatestCheckpoint, ReadsTensorFlowsStateFiles) {
  const TempFolder folder;
  folder.Write("é\"1.index", "");
  const fs::path prefix = folder.path() / "é\"1";
  const auto latest = [&](const std::string& value) {
    folder.Write("checkpoint",
                 "model_checkpoint_path: " + value + "\nlast_preserved_timestamp: 1.5\n");
    return train::LatestCheckpoint(folder.path());
  };
  EXPECT_EQ(latest(R"("\303\251\"1")"), prefix);
  EXPECT_EQ(latest(R"('\xc3\xa9"1')"), prefix);
  EXPECT_EQ(latest('"' + folder.path().string() + R"(/é\"1")"), prefix);
  for (const char* bad : {R"("gone")", R"("")", R"("open\)", "bare", "\"é\\\"1\"\nnonsense"}) {
    EXPECT_FALSE(latest(bad)) << bad;
  }
}

}  // namespace
}  // namespace opdock::testing
