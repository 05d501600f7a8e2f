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
