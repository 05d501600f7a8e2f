// Loading SavedModels, MetaGraphs and files that are neither.

#include "building.h"
#include "support/saved_model.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

class Models : public ::testing::Test {
 protected:
  Models() { WriteSavedModel(model_); }

  static std::vector<double> Infer(Model& model) {
    return ToDoubles(model.Call("", {{"x", Floats({1, 2})}}).at("y"));
  }

  TempFolder folder_;
  fs::path model_ = folder_.path() / "a modèl";
};

TEST_F(Models, SavedModelRestoresInitializesTrainsAndSaves) {
  Model model(Portable(), model_);
  EXPECT_THAT(model.tags(), ElementsAre("serve"));
  EXPECT_THAT(Infer(model), ElementsAre(3, 6));
  EXPECT_EQ(model.Call("asset", {}).at("path").scalar<String>().view(),
            (model_ / "assets/words.txt").string());
  model.Call("train", {});
  model.Save(folder_.path() / "trained");
  Model resumed(Portable(), model_ / "saved_model.pbtxt",
                {.checkpoint = folder_.path() / "trained"});
  EXPECT_THAT(Infer(resumed), ElementsAre(4, 8));

  EXPECT_TRUE(
      Fails(Code::kNotFound, {"'predict'", "serving_default"}, [&] { model.Call("predict", {}); }));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'x' is missing"}, [&] { model.Call("", {}); }));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"no input 'z'"},
                    [&] { model.Call("", {{"z", Floats({})}}); }));
  EXPECT_TRUE(Fails(Code::kNotFound, {"{gpu}", "{serve}"},
                    [&] { Model(Portable(), model_, {.tags = {{"gpu"}}}); }));
}

TEST_F(Models, MetaGraphFindsItsCheckpointAndAGraphDefGetsASaver) {
  Model saved(Portable(), model_);
  saved.Call("train", {});
  saved.Save(folder_.path() / "ckpt");
  folder_.Write("ckpt.meta", saved.ReadMetaGraph());
  Model meta(Portable(), folder_.path() / "ckpt");
  EXPECT_EQ(meta.format(), ModelFormat::kMetaGraph);
  EXPECT_THAT(Infer(meta), ElementsAre(4, 8));

  Graph graph(Portable());
  const Output w =
      graph.Add("VarHandleOp", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, "w");
  const Output value = Read(graph, w);
  Model bare(Portable(), folder_.Write("graph.pb", graph.Export()),
             {.checkpoint = folder_.path() / "ckpt"});
  EXPECT_EQ(bare.session().Run({}, {bare.graph().GetOutput(value.name())})[0].scalar<float>(), 4);
}

TEST_F(Models, OtherFilesAreCalledWhatTheyAre) {
  const std::string meta = Model(Portable(), model_).ReadMetaGraph();
  fs::remove_all(model_ / "variables");
  const std::vector<std::pair<fs::path, std::string>> cases = {
      {folder_.Write("m.keras", "PK\3\4...."), "model.export"},
      {folder_.Write("m.h5", "\x89HDF\r\n"), "HDF5"},
      {folder_.Write("m.tflite", "\x1c...TFL3...."), "TensorFlow Lite"},
      {folder_.Write("m.onnx", "\x08\x07"), "ONNX"},
      {folder_.Write("lfs.pb", "version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
      {folder_.Write("cut.meta", meta.substr(0, 100)), "cut short"},
      {folder_.Write("empty.pb", ""), "empty"},
      {folder_.Write("c.index", "\1"), "part of a checkpoint"},
      {folder_.path() / "absent", "No such file"},
      {folder_.path(), "no saved_model.pb"},
      {model_, "variables.index is missing"},
  };
  for (const auto& [path, words] : cases) {
    try {
      const Model model(Portable(), path);
      ADD_FAILURE() << path << " loaded";
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::AllOf(::testing::HasSubstr(path.string()),
                                                 ::testing::HasSubstr(words)));
    }
  }
}

TEST(UnknownOps, AreNamedWhicheverOutputIsWanted) {
  const TempFolder folder;
  folder.Write("saved_model.pbtxt", R"(meta_graphs { graph_def { node { name: "n" op: "Novel" } }
      signature_def { key: "serving_default" value { outputs { key: "y" value { name: "n:1" } } } } })");
  Model model(Portable(), folder.path());
  const std::vector<std::string> words = {"'n' (Novel)", "no loaded plugin defines"};
  EXPECT_TRUE(Fails(Code::kNotFound, words, [&] { model.Call("", {}); }));
  EXPECT_TRUE(Fails(Code::kNotFound, words, [&] { model.graph().GetOutput("n:2"); }));
  EXPECT_TRUE(Fails(Code::kNotFound, words, [&] {
    model.session().Run({}, {model.graph().FindOperation("n").output(2)});
  }));
}

}  // namespace
}  // namespace opdock::testing
