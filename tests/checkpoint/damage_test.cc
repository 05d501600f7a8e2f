// Files that were damaged after their save, and files of an earlier release.

#include "checkpoint/fixture.h"
#include "checkpoint/store.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

// Each truncation, and then each flipped bit.
std::vector<std::string> DamagedForms(const std::string& sound) {
  std::vector<std::string> forms;
  forms.reserve(9 * sound.size());
  for (size_t size = 0; size < sound.size(); ++size) forms.push_back(sound.substr(0, size));
  for (size_t bit = 0; bit < 8 * sound.size(); ++bit) {
    char& byte = forms.emplace_back(sound)[bit / 8];
    byte = static_cast<char>(byte ^ 1 << bit % 8);
  }
  return forms;
}

// Truncating a file in place would make ext4 flush it.
void Replace(const TempFolder& folder, const std::string& name, std::string_view content) {
  fs::remove(folder.path() / name);
  folder.Write(name, content);
}

// What the files in samples/ hold. Those files must never change.
class Samples : public Checkpoints {
 protected:
  Samples() { fs::copy(OPDOCK_SOURCE_DIR "/tests/checkpoint/samples", folder_.path()); }

  const std::vector<Saved> tensors_ = {{"names", Tensor::Strings({2}, {"ab", "c"})},
                                       {"step", Tensor::Scalar(int64_t{7})},
                                       {"w", Tensor::Of<float>({2, 2}, {1, -2, 0.5, 4})}};
};

TEST_F(Samples, StillOpen) {
  ExpectHolds("v1", tensors_);
  ExpectHolds("v2", tensors_);
}

TEST_F(Samples, GiveNoWrongValueAfterAnyFlippedBitOrCut) {
  size_t count = 0;
  size_t refused = 0;
  for (const auto& [file, sound] : Snapshot()) {
    for (const std::string& form : DamagedForms(sound)) {
      Replace(folder_, file, form);
      ++count;
      try {
        ExpectHolds(file.substr(0, 2), tensors_);
        // A table has padding and an empty block, which nothing reads.
        EXPECT_EQ(form.size(), sound.size()) << file;
      } catch (const Error& error) {
        ++refused;
        EXPECT_EQ(error.code(), Code::kDataLoss) << error.what();
        EXPECT_THAT(error.what(), HasSubstr(Path(file)));
      }
    }
    Replace(folder_, file, sound);
  }
  std::printf("%zu damaged files, of which %zu were refused\n", count, refused);
}

class Latest : public ::testing::Test {
 protected:
  Latest() {
    for (const int step : {9, 10, 11}) {
      session.Run({}, {}, {ops::AssignVariableOp(scope, count.handle, step)});
      saver.Save(session, step);
    }
  }
  int Resume() {
    saver.RestoreOrInitialize(session);
    return session.Run({}, {count})[0].scalar<int32_t>();
  }

  TempFolder folder;
  Scope scope{Portable()};
  Session session{scope.graph()};
  train::Variables variables;
  train::Variable count = variables.Add(scope, "count", 0);
  train::Saver saver{scope, variables, folder.path()};
  CapturedLog log;
};

TEST_F(Latest, FallsBackToTheNewestSoundCheckpoint) {
  folder.Write(std::string("ckpt-11") + kData, "oops");
  EXPECT_EQ(Resume(), 10);
  EXPECT_THAT(log.text, HasSubstr("ckpt-11.data"));
  EXPECT_THAT(log.text, HasSubstr("fell back to '" + (folder.path() / "ckpt-10").string()));
  fs::remove(folder.path() / (std::string("ckpt-10") + kData));
  EXPECT_EQ(Resume(), 9);
  fs::remove(folder.path() / "ckpt-11.index");
  EXPECT_EQ(Resume(), 9);
  folder.Write("ckpt-9.index", "");
  EXPECT_TRUE(Fails(Code::kDataLoss, {"no checkpoint", "sound"}, [&] { Resume(); }));
}

TEST_F(Latest, DoesNotTakeAnotherModelForDamage) {
  variables.Add(scope, "extra", 0);
  const train::Saver wider(scope, variables, folder.path());
  EXPECT_TRUE(Fails(Code::kNotFound, {"'extra'"}, [&] { wider.RestoreOrInitialize(session); }));
  EXPECT_EQ(log.text, "");
}

TEST_F(Latest, SurvivesAnyFlippedBitOrCutOfTheList) {
  for (const std::string& form : DamagedForms(ReadFile(folder.path() / "checkpoint"))) {
    Replace(folder, "checkpoint", form);
    log.text.clear();
    const int step = Resume();  // one bit turns "ckpt-11" into "ckpt-10"
    ASSERT_TRUE(step == 11 || (step == 10 && log.text.find("ckpt-11") != std::string::npos))
        << form;
  }
}

}  // namespace
}  // namespace opdock::testing
