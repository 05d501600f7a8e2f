// `opdock checkpoint`, as a real process.

#include "checkpoint/fixture.h"

namespace opdock::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;

class CheckpointCommand : public Checkpoints {
 protected:
  CheckpointCommand() {
    const std::vector<Saved> tensors = {{"step", Tensor::Scalar<int64_t>(7)},
                                        {"words", Tensor::Strings({2}, {"a b", "\n"})},
                                        Part("dense/w", weights_, {{0, 1}, {0, 3}}),
                                        Part("dense/w", weights_, {{1, 1}, {0, 3}})};
    Save("model", tensors);
    Save("old", tensors, "SaveSlices");
  }

  // Returns what the program printed.
  std::string Run(const std::string& arguments, int status = 0) const {
    const ProcessResult result =
        Shell("cd " + Path("") +
              " && OPDOCK_CONFIG= '" OPDOCK_BUILD_DIR "/bin/opdock' checkpoint " + arguments);
    EXPECT_EQ(result.status, status) << arguments << ": " << result.output;
    return result.output;
  }

  const Tensor weights_ = Tensor::Of<float>({2, 3}, {1, 2.5, 3, -4, 0.1F, 6});
};

TEST_F(CheckpointCommand, ListsBothFormats) {
  for (const std::string path : {"model", "old"}) {
    EXPECT_EQ(Run("ls " + path),
              "dense/w  float[2,3]  in slices 0,1:- 1,1:-\n"
              "step     int64[]\n"
              "words    string[2]\n"
              "3 tensors, 9 elements\n");
  }
}

TEST_F(CheckpointCommand, ShowsValues) {
  EXPECT_EQ(Run("show model dense/w"), "dense/w  float[2,3]\n1 2.5 3\n-4 0.1 6\n");
  EXPECT_EQ(Run("show old dense/w --slice -:1,1"), "dense/w  float[2,1]\n2.5\n0.1\n");
  EXPECT_EQ(Run("show model step"), "step  int64[]\n7\n");
  EXPECT_EQ(Run("show model words"), "words  string[2]\n\"a b\" \"\\x0a\"\n");
  EXPECT_THAT(Run("show model dense/w --limit 2"), HasSubstr("\n1 2.5\n... and 4 more"));
  EXPECT_THAT(Run("show model bias", 1), AllOf(HasSubstr("NOT_FOUND"), HasSubstr("'bias'")));
}

TEST_F(CheckpointCommand, WritesNpy) {
  Run("show model dense/w --out w.npy");
  EXPECT_THAT(ReadFile(Path("w.npy")),
              AllOf(HasSubstr("'<f4'"), HasSubstr("(2, 3)"),
                    EndsWith(std::string(reinterpret_cast<const char*>(weights_.bytes().data()),
                                         weights_.bytes().size()))));
}

TEST_F(CheckpointCommand, VerifiesEachTensor) {
  EXPECT_EQ(Run("verify model"), "model: 3 of 3 tensors sound\n");
  EXPECT_EQ(Run("verify old"), "old: 3 of 3 tensors sound\n");
  std::string data = ReadFile(Path("model") + kData);
  data.front() ^= 1;
  data.pop_back();
  folder_.Write(std::string("model") + kData, data);
  EXPECT_THAT(Run("verify model", 1),
              AllOf(HasSubstr("'step'"), HasSubstr("checksum"), HasSubstr("'dense/w'"),
                    HasSubstr("cut short"), EndsWith("1 of 3 tensors sound\n")));
}

TEST_F(CheckpointCommand, Merges) {
  const Saved bias = {"bias", Noise(DType::kFloat32, {3})};
  Save("more", {bias});
  auto before = Snapshot();
  EXPECT_EQ(Run("merge model more --out all"), "all: 4 tensors\n");
  for (const auto& [name, content] : before) EXPECT_EQ(Snapshot()[name], content) << name;
  ExpectHolds("all", {bias, {"dense/w", weights_}});
  Run("merge all", 2);

  before = Snapshot();
  for (const std::string taken : {"all", "model", "old"}) {
    EXPECT_THAT(Run("merge model more --out " + taken, 1), HasSubstr("--replace"));
  }
  EXPECT_THAT(Run("merge model more --out new/", 1), HasSubstr("names a folder"));
  EXPECT_EQ(Snapshot(), before);

  EXPECT_EQ(Run("merge model more --out model --replace"), "model: 4 tensors\n");
  ExpectHolds("model", {bias, {"dense/w", weights_}});
  EXPECT_EQ(Run("merge more --out all --move --replace"), "all: 1 tensor\n");
  EXPECT_FALSE(Snapshot().contains("more.index"));
}

TEST_F(CheckpointCommand, ComparesAcrossFormats) {
  EXPECT_EQ(Run("diff model old"), "3 of 3 tensors equal\n");
  Save("next", {{"step", Tensor::Scalar<int32_t>(7)},
                {"bias", Tensor::Scalar(true)},
                {"dense/w", Tensor::Of<float>({2, 3}, {1, 2, 3, -4, 0.1F, 8})}});
  EXPECT_EQ(Run("diff model next", 1),
            "bias: only in next\n"
            "dense/w: differs in 2 of 6 elements, by up to 2\n"
            "step: int64[] against int32[]\n"
            "words: only in model\n"
            "0 of 4 tensors equal\n");
}

TEST_F(CheckpointCommand, SaysWhatToPassInPlaceOfAFileOrFolder) {
  EXPECT_THAT(Run("ls model.index", 1), EndsWith("pass its prefix, model\n"));
  EXPECT_THAT(Run(std::string("verify model") + kData, 1), EndsWith("pass its prefix, model\n"));
  EXPECT_THAT(Run("ls .", 1), EndsWith("such as ./model\n"));
  EXPECT_THAT(Run("ls absent", 1), HasSubstr("absent.index"));
}

}  // namespace
}  // namespace opdock::testing
