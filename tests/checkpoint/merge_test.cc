// MergeV2Checkpoints.

#include "checkpoint/fixture.h"

namespace opdock::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;

class Merges : public Checkpoints {
 protected:
  Merges() {
    Save("parts/a", {a_, Part("w", w_.tensor, {{0, 4}, {0, 1}})});
    Save("parts/b", {b_, Part("w", w_.tensor, {{0, 4}, {1, 2}})});
  }

  const Saved a_ = {"a", Noise(kString, {3})};
  const Saved b_ = {"b", Noise(kFloat32, {5})};
  const Saved w_ = {"w", Noise(kFloat16, {4, 3})};
};

TEST_F(Merges, JoinsSlicesAndRemovesTheInputs) {
  Merge({"parts/a", "parts/b"}, "model");
  EXPECT_THAT(Names(),
              ElementsAre("model.data-00000-of-00002", "model.data-00001-of-00002", "model.index"));
  ExpectHolds("model", {a_, b_, w_});
}

TEST_F(Merges, CanKeepFoldersAndSkipMissingInputs) {
  Merge({"parts/b", "parts/absent", "parts/a"}, "new/model",
        {{"delete_old_dirs", false}, {"allow_missing_files", true}});
  EXPECT_TRUE(std::filesystem::is_empty(Path("parts")));
  ExpectHolds("new/model", {a_, b_, w_});
}

TEST_F(Merges, TakesTheDestinationAsAnInputHoweverItIsSpelled) {
  Merge({"parts/a", "parts/b"}, "parts/../parts/b");
  ExpectHolds("parts/b", {a_, b_, w_});
  // Alone, its data files keep their names.
  const std::vector<std::string> names = Names();
  Merge({"parts/./b"}, "parts/b");
  EXPECT_EQ(Names(), names);
  ExpectHolds("parts/b", {a_, b_, w_});
}

TEST_F(Checkpoints, MergeCanSwapTheNamesOfTwoDataFiles) {
  const Saved first = {"a", Noise(kInt32, {3}, 1)};
  const Saved last = {"z", Noise(kInt32, {3}, 2)};
  Save("z", {last});
  Save("a", {first});
  Merge({"z", "a"}, "model");
  const std::string shard = ReadFile(Path("model.data-00000-of-00002"));
  Merge({"model"}, "model");
  EXPECT_EQ(ReadFile(Path("model.data-00001-of-00002")), shard);
  EXPECT_EQ(Names().size(), 3);
  ExpectHolds("model", {first, last});
}

TEST_F(Checkpoints, RestoresFromMoreShardsThanItKeepsOpen) {
  const Tensor whole = Noise(kInt16, {140, 2});
  std::vector<std::string> parts;
  for (int64_t row = 0; row < 140; ++row) {
    Save(parts.emplace_back("parts/" + std::to_string(row)),
         {Part("w", whole, {{row, 1}, {0, 2}})});
  }
  Merge(parts, "model");
  ExpectHolds("model", {{"w", whole}});
}

TEST_F(Merges, RefusesBadInputsAndChangesNothing) {
  Save("parts/same", {a_});
  Save("parts/whole", {w_});
  Save("parts/overlap", {Part("w", w_.tensor, {{1, 1}, {0, 3}})});
  Save("parts/slice", {Part("w", w_.tensor, {{0, 4}, {0, 1}})});
  Save("parts/dtype", {Part("w", Noise(kInt8, {4, 3}), {{0, 4}, {2, 1}})});
  for (const char* name : {"parts/lost", "parts/short"}) Save(name, {b_});
  std::filesystem::remove(Path("parts/lost") + kData);
  std::filesystem::resize_file(Path("parts/short") + kData, 3);

  const auto refuses = [&](const std::string& input, Code code, const std::string& word) {
    return Refuses(code, {word}, [&] { Merge({"parts/a", "parts/" + input}, "new/model"); });
  };
  EXPECT_TRUE(refuses("a", Code::kInvalidArgument, "twice"));
  EXPECT_TRUE(refuses("same", Code::kInvalidArgument, "'a'"));
  EXPECT_TRUE(refuses("whole", Code::kInvalidArgument, "'w'"));
  EXPECT_TRUE(refuses("overlap", Code::kInvalidArgument, "overlap"));
  EXPECT_TRUE(refuses("slice", Code::kInvalidArgument, "overlap"));
  EXPECT_TRUE(refuses("dtype", Code::kInvalidArgument, "both as"));
  EXPECT_TRUE(refuses("absent", Code::kInvalidArgument, "absent.index"));
  EXPECT_TRUE(refuses("b.index", Code::kInvalidArgument, "prefix"));
  EXPECT_TRUE(refuses("lost", Code::kNotFound, "lost.data"));
  EXPECT_TRUE(refuses("short", Code::kDataLoss, "short.data"));
  EXPECT_TRUE(Refuses(Code::kInvalidArgument, {"no input"}, [&] { Merge({}, "model"); }));
}

TEST_F(Merges, UndoesItsRenamesIfTheLastOneFails) {
  folder_.Write("model.data-00001-of-00002", "old");
  std::filesystem::create_directory(Path("model.index"));
  EXPECT_TRUE(Refuses(Code::kFailedPrecondition, {"model.index"},
                      [&] { Merge({"parts/a", "parts/b"}, "model"); }));
}

}  // namespace
}  // namespace opdock::testing
