// Which files a loaded model may use.

#include <opdock/model.h>

#include <fstream>
#include <thread>

#include "building.h"
#include "support/saved_model.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;

Tensor Text(const fs::path& path) { return Tensor::Scalar(path.string()); }

class ModelFiles : public ::testing::Test {
 protected:
  ModelFiles() {
    fs::create_directories(model_ / "assets");
    fs::create_directories(root_ / "out");
    root_folder_.Write("model/assets/words.txt", "words");
    root_folder_.Write("model/notes.txt", "notes");
  }

  Output Path(const fs::path& path) { return graph_.Constant(Text(path)); }
  Output Joined(Output start, const std::string& rest) {
    return graph_.Add("StringJoin", {start, Path(rest)});
  }
  void AddRead(Output path, const std::string& name) { graph_.Add("ReadFile", {path}, {}, name); }
  void AddSave(Output prefix, const std::string& name) {
    graph_.Add("SaveV2",
               {prefix, graph_.Constant(Tensor::Strings({1}, {"w"})),
                graph_.Constant(Tensor::Strings({1}, {""})), Scalar(graph_, 1.0F)},
               {}, name);
  }

  // Writes `graph_` as a SavedModel, and loads it.
  Model Load(const std::string& more = "", const Runtime& runtime = Portable()) {
    std::ofstream(model_ / "saved_model.pbtxt")
        << "meta_graphs { graph_def {" << graph_.Export(GraphFormat::kText) << "}" << more << "}";
    return {runtime, model_};
  }

  // Runs a node, with `fed` in the placeholder if it is given.
  static std::string Run(Model& model, const std::string& node, const fs::path& fed = {}) {
    std::vector<Feed> feeds;
    if (!fed.empty()) feeds.push_back({model.graph().GetOutput("fed"), Text(fed)});
    const Operation operation = model.graph().FindOperation(node);
    const std::vector<Tensor> results =
        model.session().Run(feeds, operation.outputs(), {operation});
    return results.empty() ? "" : std::string(results[0].scalar<String>().view());
  }
  static ::testing::AssertionResult Denies(Model& model, const std::string& node,
                                           const fs::path& fed = {}) {
    return Fails(Code::kPermissionDenied, {"[files]"}, [&] { Run(model, node, fed); });
  }

  TempFolder root_folder_;
  fs::path root_ = fs::canonical(root_folder_.path());
  fs::path model_ = root_ / "model";
  fs::path secret_ = root_folder_.Write("secret.txt", "secret");
  Graph graph_{Portable()};
  Output fed_ = Input(graph_, DType::kString, {}, "fed");
};

TEST_F(ModelFiles, ItReadsItsAssetsAndWhatItIsFed) {
  AddRead(Path(model_ / "assets/words.txt"), "asset");
  AddRead(fed_, "given");
  AddRead(Path(secret_), "secret");
  AddRead(Path(model_ / "assets/../notes.txt"), "notes");
  AddRead(Joined(fed_, "/secret.txt"), "below");
  Model model = Load();
  EXPECT_EQ(Run(model, "asset"), "words");
  EXPECT_EQ(Run(model, "given", secret_), "secret");
  EXPECT_TRUE(Denies(model, "secret"));
  EXPECT_TRUE(Denies(model, "notes"));
  EXPECT_TRUE(Denies(model, "below", root_));
}

TEST_F(ModelFiles, TheRefusalGivesAConfigThatAllowsIt) {
  const fs::path odd = root_ / "a \"quoted\" \\ folder";
  fs::create_directory(odd);
  fs::copy(secret_, odd);
  AddRead(Path(odd / "secret.txt"), "secret");
  AddRead(Path(model_ / "assets/words.txt"), "asset");
  AddRead(fed_, "given");
  Model confined = Load();
  std::string lines;
  try {
    Run(confined, "secret");
  } catch (const Error& error) {
    lines = error.what();
  }
  lines.erase(0, lines.find("[files]"));
  Model trusted = Load("", Runtime(Config::FromFile(root_folder_.Write("files.toml", lines))));
  EXPECT_EQ(Run(trusted, "secret"), "secret");
  EXPECT_EQ(Run(trusted, "asset"), "words");
  EXPECT_TRUE(Denies(trusted, "given", secret_));  // the table replaces the default
}

TEST_F(ModelFiles, OnlySaveOpsWriteAndOnlyUnderAFedPrefix) {
  graph_.Add("WriteFile", {fed_, fed_}, {}, "write");
  AddSave(fed_, "save");
  AddSave(Path(root_ / "out/fixed"), "fixed");
  AddSave(Joined(fed_, "0"), "neighbour");
  AddSave(Path(model_ / "variables/variables"), "own");
  AddSave(Joined(fed_, "_temp/part-00000-of-00001"), "shard");
  const Output shards = graph_.Add("Pack", {Joined(fed_, "_temp/part-00000-of-00001")});
  graph_.Add("MergeV2Checkpoints", {shards, fed_}, {}, "merge");
  Model model = Load();
  const fs::path prefix = root_ / "out/ckpt-1";
  for (const char* node : {"write", "fixed", "neighbour", "own"}) {
    EXPECT_TRUE(Denies(model, node, prefix)) << node;
  }
  EXPECT_TRUE(fs::is_empty(root_ / "out"));
  for (const char* node : {"save", "save", "shard", "merge"}) Run(model, node, prefix);
  EXPECT_EQ(std::distance(fs::directory_iterator(root_ / "out"), {}), 2);

  fs::create_directory_symlink(root_, root_ / "out/ckpt-1_temp");
  EXPECT_TRUE(Denies(model, "shard", prefix));
}

TEST_F(ModelFiles, PathsThatComeFromTheModelGrantNothing) {
  AddRead(fed_, "read");
  const std::string init = R"(collection_def { key: "legacy_init_op"
      value { node_list { value: "read" } } })";
  EXPECT_TRUE(Fails(Code::kPermissionDenied, {"secret.txt"}, [&] {
    Load(init + R"(asset_file_def { tensor_info { name: "fed:0" } filename: "../../secret.txt" })");
  }));

  Model model = Load(R"(signature_def { key: "serving_default" value {
      inputs { key: "path" value { name: "fed:0" } } outputs { key: "text" value { name: "read:0" } }
      defaults { key: "path" value { dtype: DT_STRING string_val: ")" +
                     secret_.string() + "\" } } } }");
  EXPECT_TRUE(Fails(Code::kPermissionDenied, {"secret.txt"}, [&] { model.Call("", {}); }));
  EXPECT_TRUE(Same(model.Call("", {{"path", Text(secret_)}}).at("text"), Text("secret")));
}

TEST_F(ModelFiles, ARestoreGrantsNoWriting) {
  AddSave(fed_, "save");
  Model model = Load(R"(saver_def { filename_tensor_name: "fed:0" restore_op_name: "save" })");
  EXPECT_TRUE(Fails(Code::kPermissionDenied, {"write"}, [&] { model.Restore(root_ / "out/x"); }));
}

TEST_F(ModelFiles, FunctionsAreConfinedToo) {
  const Output path = Input(graph_, DType::kString);
  graph_.AddFunction(graph_, {"Read", {path}, {graph_.Add("ReadFile", {path})}});
  const std::vector strings = {DType::kString};
  graph_.Add("Read", {Path(secret_)}, {}, "by_name");
  graph_.Add("PartitionedCall", {Path(secret_)},
             {{"f", FunctionRef{"ReadFile"}}, {"Tout", strings}}, "op_as_function");
  graph_.Add("If", {Scalar(graph_, true), Path(secret_)},
             {{"then_branch", FunctionRef{"Read"}},
              {"else_branch", FunctionRef{"Read"}},
              {"Tout", strings}},
             "branch");
  Model model = Load();
  for (const char* node : {"by_name", "op_as_function", "branch"}) {
    EXPECT_TRUE(Denies(model, node)) << node;
  }
}

TEST_F(ModelFiles, TheProgramsOwnNodesAreFree) {
  AddRead(Path(secret_), "secret");
  Model model = Load();
  Graph& graph = model.graph();
  graph.Add("ReadFile", {graph.Constant(Text(secret_))}, {}, "added");
  graph.Import(graph_.Export(), {.prefix = "imported"});
  EXPECT_EQ(Run(model, "added"), "secret");
  EXPECT_EQ(Run(model, "imported/secret"), "secret");
  EXPECT_TRUE(
      Fails(Code::kPermissionDenied, {}, [&] { Evaluate(graph, graph.GetOutput("secret")); }));
}

TEST_F(ModelFiles, TheFolderOfALoneGraphIsNotItsOwn) {
  AddRead(Path(model_ / "assets/words.txt"), "asset");
  Model model(Portable(), root_folder_.Write("model/frozen.pb", graph_.Export()));
  EXPECT_TRUE(Denies(model, "asset"));
}

TEST_F(ModelFiles, LinksLeadOnlyIntoTheModelOrBesideItsRealGraph) {
  WriteSavedModel(model_);
  // As in Hugging Face's cache, each file becomes a link into one folder.
  const fs::path blobs = root_ / "blobs";
  fs::create_directory(blobs);
  for (const fs::path name : {"saved_model.pbtxt", "variables/variables.index",
                              "variables/variables.data-00000-of-00001"}) {
    fs::rename(model_ / name, blobs / name.filename());
    fs::create_symlink(fs::relative(blobs / name.filename(), (model_ / name).parent_path()),
                       model_ / name);
  }
  fs::create_directory_symlink(model_, root_ / "current");
  EXPECT_TRUE(Same(Model(Portable(), root_ / "current").Call("", {{"x", Floats({1})}}).at("y"),
                   Floats({3})));

  fs::remove(model_ / "saved_model.pbtxt");
  fs::copy(blobs / "saved_model.pbtxt", model_);
  EXPECT_TRUE(
      Fails(Code::kPermissionDenied, {"variables.index"}, [&] { Model(Portable(), model_); }));
}

TEST_F(ModelFiles, ALinkThatChangesMeanwhileLeadsNowhereElse) {
  const fs::path link = model_ / "assets/link";
  AddRead(Path(link), "read");
  Model model = Load();
  const std::jthread flipper([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) {
      fs::create_symlink(i % 2 == 0 ? secret_ : model_ / "notes.txt", model_ / "next");
      fs::rename(model_ / "next", link);
    }
  });
  int reads = 0;
  for (int i = 0; i < 3000 || reads == 0; ++i) {
    try {
      ASSERT_EQ(Run(model, "read"), "notes");
      ++reads;
    } catch (const Error& error) {
      ASSERT_NE(error.code(), Code::kInternal);
    }
  }
}

TEST_F(ModelFiles, WriteFileMakesNoFolderOutsideTheConfigs) {
  const Runtime runtime({.files = {.write = {{root_ / "out"}}}});
  const auto write = [&](const fs::path& path) {
    RunOp("WriteFile", {Text(path), Text("text")}, {}, runtime);
  };
  EXPECT_TRUE(Fails(Code::kPermissionDenied, {}, [&] { write(root_ / "made/../out/file"); }));
  EXPECT_FALSE(fs::exists(root_ / "made"));
  write(root_ / "out/a/b/file");
  EXPECT_EQ(ReadFile(root_ / "out/a/b/file"), "text");
}

}  // namespace
}  // namespace opdock::testing
