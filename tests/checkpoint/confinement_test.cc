// The config's [files] table: ops may write in open/, may read in shelf/, and may not see secret/.

#include "checkpoint/fixture.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;

class Confinement : public Checkpoints {
 protected:
  Confinement() {
    for (const std::string folder : {"open", "shelf", "secret"}) {
      Save(folder + "/v2", {{"w", value_}});
      Save(folder + "/v1", {{"w", value_}}, "Save");
    }
  }

  void Link(const std::string& link, const std::string& target) const {
    fs::remove(Path(link));
    fs::create_symlink(Path(target), Path(link));
  }

  // A merge takes `path` as its input.
  void Run(const std::string& op, const std::string& path,
           const std::string& destination = "open/merged") const {
    const Tensor names = Tensor::Strings({1}, {"w"});
    const Tensor specs = Tensor::Strings({1}, {""});
    const Tensor file = Tensor::Scalar(Path(path));
    const std::map<std::string, std::pair<std::vector<Tensor>, Attrs>> calls = {
        {"SaveV2", {{file, names, specs, value_}, {}}},
        {"SaveSlices", {{file, names, specs, value_}, {}}},
        {"Save", {{file, names, value_}, {}}},
        {"RestoreV2", {{file, names, specs}, {{"dtypes", std::vector{DType::kInt32}}}}},
        {"Restore", {{file, names.Reshaped({})}, {{"dt", DType::kInt32}}}},
        {"RestoreSlice", {{file, names.Reshaped({}), specs.Reshaped({})}, {{"dt", DType::kInt32}}}},
        {"LoadAndRemapMatrix",
         {{file, names, Tensor::Of<int64_t>({1}, {0}), Tensor::Of<int64_t>({1}, {0}),
           Tensor::Of<float>({1}, {0})},
          {{"num_rows", 1}, {"num_cols", 1}}}},
        {"ListCheckpoint", {{file}, {}}},
        {"VerifyCheckpoint", {{file}, {}}},
        {kMerge, {{file.Reshaped({1}), Tensor::Scalar(Path(destination))}, {}}}};
    RunOp(op, calls.at(op).first, calls.at(op).second, runtime_);
  }
  ::testing::AssertionResult Denies(const std::string& op, const std::string& path,
                                    const std::string& destination = "open/merged") const {
    return Refuses(Code::kPermissionDenied, {"[files]"}, [&] { Run(op, path, destination); })
           << " (" << op << " " << path << ")";
  }

  static constexpr const char* kMerge = "MergeV2Checkpoints";
  const Tensor value_ = Tensor::Scalar(1);
  const Runtime runtime_{Config{.files = {.read = std::vector<fs::path>{Path("shelf")},
                                          .write = std::vector<fs::path>{Path("open")}}}};
};

TEST_F(Confinement, AllowsTheListedFolders) {
  Link("open/door", "shelf");
  for (const char* path : {"shelf/v2", "open/../shelf/v1", "open/door/v2", "shelf/*v1"})
    Run("RestoreV2", path);
  Run("Save", "open/v1");
  Run("SaveV2", "open/v2");
  Run("SaveV2", "open/parts/a");
  Run(kMerge, "open/parts/a", "open/v2");
  EXPECT_EQ(std::distance(fs::directory_iterator(Path("open")), {}), 4);
}

TEST_F(Confinement, DeniesEveryOpEveryWayOut) {
  Link("open/door", "secret");
  for (const std::string folder :
       {"secret", "open/../secret", "open/door", "open/door/../secret"}) {
    for (const char* op : {"SaveV2", "SaveSlices", "Save", "RestoreV2", "Restore", "RestoreSlice",
                           "LoadAndRemapMatrix", "ListCheckpoint", "VerifyCheckpoint", kMerge}) {
      for (const char* name : {"/v1", "/v2", "/absent/v2"}) EXPECT_TRUE(Denies(op, folder + name));
    }
    EXPECT_TRUE(Denies(kMerge, "open/v2", folder + "/new/merged"));
  }
}

TEST_F(Confinement, ChangesNothingThatItMayOnlyRead) {
  for (const char* op : {"SaveV2", "Save", kMerge}) EXPECT_TRUE(Denies(op, "shelf/v2"));
  // Where the links lead may be written, but the links themselves may not be replaced.
  Link("shelf/v2.index", "open/v2.index");
  Link(std::string("shelf/v2") + kData, std::string("open/v2") + kData);
  for (const char* op : {"SaveV2", kMerge}) EXPECT_TRUE(Denies(op, "shelf/v2"));
}

TEST_F(Confinement, ChecksDataFilesAndMatches) {
  Link(std::string("open/v2") + kData, std::string("secret/v2") + kData);
  for (const char* op : {"RestoreV2", "SaveV2", kMerge}) EXPECT_TRUE(Denies(op, "open/v2"));
  Link("open/v1", "secret/v1");
  Link("open/door", "secret");
  for (const char* pattern : {"open/v1", "open/*v1", "open/d*/v1", "open/d*/../secret/v1"}) {
    EXPECT_TRUE(Denies("Restore", pattern));
  }
}

}  // namespace
}  // namespace opdock::testing
