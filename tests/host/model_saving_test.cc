// Model::Save holds all of a model's state, or fails.

#include "building.h"
#include "support/saved_model.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAre;

Output Handle(Graph& graph, const std::string& name, Attrs attrs = {}) {
  attrs.insert({{"dtype", DType::kFloat32}, {"shape", Shape()}});
  return graph.Add("VarHandleOp", {}, attrs, name);
}

Output Table(Graph& graph, const std::string& op, const std::string& name, Attrs attrs = {}) {
  attrs.insert({{"key_dtype", DType::kInt64}, {"value_dtype", DType::kFloat32}});
  return graph.Add(op, {}, attrs, name);
}

void Set(Model& model, const std::string& name, float value) {
  Graph& graph = model.graph();
  const Output variable = graph.GetOutput(name);
  const char* op = variable.is_ref() ? "Assign" : "AssignVariableOp";
  model.session().Run({}, {}, {graph.Add(op, {variable, Scalar(graph, value)})});
}

float Get(Model& model, const std::string& name) {
  const Output variable = model.graph().GetOutput(name);
  const Output value = variable.is_ref() ? variable : Read(model.graph(), variable);
  return model.session().Run({}, {value})[0].scalar<float>();
}

// Leaves the table with this one entry.
void Fill(Model& model, const std::string& name, int64_t key, float value) {
  Graph& graph = model.graph();
  const Output table = graph.GetOutput(name);
  const std::vector<Output> inputs = {table, graph.Constant(Tensor::Of<int64_t>({1}, {key})),
                                      graph.Constant(Floats({value}))};
  const char* op = table.is_ref() ? "LookupTableImport" : "LookupTableImportV2";
  model.session().Run({}, {}, {graph.Add(op, inputs)});
}

float Find(Model& model, const std::string& name, int64_t key) {
  Graph& graph = model.graph();
  const Output table = graph.GetOutput(name);
  const Output found = graph.Add(table.is_ref() ? "LookupTableFind" : "LookupTableFindV2",
                                 {table, Scalar(graph, key), Scalar(graph, -1.0F)});
  return model.session().Run({}, {found})[0].scalar<float>();
}

Operation Call(Graph& graph, const std::string& function, const std::vector<Output>& inputs,
               const std::string& name, const std::vector<DType>& results = {}) {
  return graph.NewOperation("StatefulPartitionedCall", name)
      .InputList(inputs)
      .Attr("f", FunctionRef{function})
      .Attr("Tout", results)
      .Finish();
}

class ModelSaving : public ::testing::Test {
 protected:
  fs::path File(const Graph& graph) const { return folder_.Write("graph.pb", graph.Export()); }

  std::vector<std::string> Keys() const {
    const Tensor names = RunOp("ListCheckpoint", {Tensor::Scalar(prefix_.string())})[0];
    return {names.values<String>().begin(), names.values<String>().end()};
  }
  float Stored(const std::string& key) const {
    const std::vector<Tensor> inputs = {Tensor::Scalar(prefix_.string()),
                                        Tensor::Strings({1}, {key}), Tensor::Strings({1}, {""})};
    return RunOp("RestoreV2", inputs, {{"dtypes", std::vector{DType::kFloat32}}})[0]
        .scalar<float>();
  }

  // Like TensorFlow 2's export of a Keras 3 model with the one variable "kernel", which is 3.
  // "Variable" is initialized from `source`, and the saver stores `saved` under their names.
  fs::path KerasExport(const std::string& source, const std::vector<std::string>& saved) const {
    Graph graph(Portable());
    const Output kernel = Handle(graph, "kernel");
    const Output second = Handle(graph, "kernel_1");
    const Output copy = Handle(graph, "Variable");
    graph.Add("AssignVariableOp", {copy, Read(graph, source == "kernel" ? kernel : second)});

    Graph body(Portable());
    std::vector<Output> arguments = {Input(body, DType::kString)};
    std::vector<Output> inputs = {Input(graph, DType::kString, {}, "saver_filename")};
    const Shape list = {std::ssize(saved)};
    std::vector<Output> entry = {arguments[0], body.Constant(Tensor::Strings(list, saved)),
                                 body.Constant(Tensor(DType::kString, list))};
    const Operation read =
        body.Add("RestoreV2", entry, {{"dtypes", std::vector(saved.size(), DType::kFloat32)}});
    std::vector<Operation> assignments;
    for (int i = 0; i < std::ssize(saved); ++i) {
      inputs.push_back(graph.GetOutput(saved[i]));
      arguments.push_back(Input(body, DType::kResource));
      entry.push_back(Read(body, arguments.back()));
      assignments.push_back(body.Add("AssignVariableOp", {arguments.back(), read.output(i)}));
    }
    graph.AddFunction(body, {"traced_save", arguments, {}, {body.Add("SaveV2", entry)}});
    graph.AddFunction(body, {"traced_restore", arguments, {}, assignments});
    const Operation save = Call(graph, "traced_save", inputs, "save");
    Call(graph, "traced_restore", inputs, "restore");

    const fs::path path = folder_.path() / "keras";
    fs::create_directories(path);
    folder_.Write("keras/saved_model.pbtxt",
                  "meta_graphs { graph_def {" + graph.Export(GraphFormat::kText) + R"(}
        saver_def { filename_tensor_name: "saver_filename:0" save_tensor_name: "save"
                    restore_op_name: "restore" } })");
    Session session(graph);
    for (const Output& variable : {kernel, second, copy}) {
      session.Run({}, {}, {graph.Add("AssignVariableOp", {variable, Scalar(graph, 3.0F)})});
    }
    session.Run({{inputs[0], Tensor::Scalar((path / "variables/variables").string())}}, {}, {save});
    return path;
  }

  TempFolder folder_;
  fs::path prefix_ = folder_.path() / "out/trained";
};

TEST_F(ModelSaving, KeepsVariablesOfOneNameApart) {
  Graph graph(Portable());
  Handle(graph, "a", {{"shared_name", "w"}});
  Handle(graph, "same", {{"shared_name", "w"}, {"container", "localhost"}});
  Handle(graph, "b", {{"shared_name", "w"}, {"container", "other"}});
  graph.Add("VariableV2", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}}, "w");
  Model model(Portable(), File(graph));
  EXPECT_EQ(model.Variables().size(), 3);
  Set(model, "a", 1);
  Set(model, "b", 2);
  Set(model, "w", 3);
  model.Save(prefix_);
  EXPECT_EQ(Stored("w"), 1);
  Model resumed(Portable(), File(graph), {.checkpoint = prefix_});
  EXPECT_THAT((std::array{Get(resumed, "same"), Get(resumed, "b"), Get(resumed, "w")}),
              ElementsAre(1, 2, 3));
}

TEST_F(ModelSaving, HoldsTablesOfEveryKind) {
  Graph graph(Portable());
  Table(graph, "MutableHashTableV2", "mutable");
  Table(graph, "MutableHashTable", "old");
  Table(graph, "HashTableV2", "static");
  Table(graph, "HashTableV2", "never_filled");
  Table(graph, "MutableHashTableV2", "empty");
  graph.Add("MutableDenseHashTableV2", {Scalar<int64_t>(graph, -1), Scalar<int64_t>(graph, -2)},
            {{"value_dtype", DType::kFloat32}}, "dense");
  const std::array names = {"mutable", "old", "static", "dense"};
  Model model(Portable(), File(graph));
  for (const char* name : names) Fill(model, name, 7, 0.5);
  model.Save(prefix_);
  Model resumed(Portable(), File(graph), {.checkpoint = prefix_});
  for (const char* name : names) EXPECT_EQ(Find(resumed, name, 7), 0.5) << name;

  Fill(model, "empty", 8, 1);
  Fill(model, "mutable", 8, 1);
  model.Restore(prefix_);
  EXPECT_EQ(Find(model, "empty", 8), -1);
  EXPECT_EQ(Find(model, "mutable", 8), -1);
}

TEST_F(ModelSaving, RestoresACheckpointThatHoldsOnlyTheFirstVariableOfEachName) {
  Graph graph(Portable());
  Handle(graph, "w");
  Model small(Portable(), File(graph));
  Set(small, "w", 5);
  small.Save(prefix_);
  Handle(graph, "twin", {{"shared_name", "w"}, {"container", "other"}});
  Table(graph, "MutableHashTableV2", "table");
  Model large(Portable(), File(graph), {.checkpoint = prefix_});
  EXPECT_EQ(Get(large, "w"), 5);
  Handle(graph, "missing");
  EXPECT_TRUE(Fails(Code::kNotFound, {"'missing'"},
                    [&] { Model(Portable(), File(graph), {.checkpoint = prefix_}); }));
}

TEST_F(ModelSaving, AddsWhatTheModelsOwnSaverLeavesOut) {
  const fs::path path = folder_.path() / "model";
  WriteSavedModel(path);
  const auto extend = [](Model& model) {
    Handle(model.graph(), "slot", {{"shared_name", "w"}});
    Table(model.graph(), "MutableHashTableV2", "table");
  };
  Model model(Portable(), path);
  model.Save(prefix_);
  EXPECT_THAT(Keys(), ElementsAre("w"));  // and not the variable that holds an asset's path

  extend(model);
  Set(model, "w", 4);
  Set(model, "slot", 6);
  Fill(model, "table", 7, 0.5);
  prefix_ = folder_.path() / "more/trained";
  model.Save(prefix_);
  EXPECT_EQ(Stored("w"), 4);
  EXPECT_EQ(std::distance(fs::directory_iterator(prefix_.parent_path()), {}), 3);

  Model resumed(Portable(), path);
  extend(resumed);
  resumed.Restore(prefix_);
  EXPECT_THAT((std::array{Get(resumed, "w"), Get(resumed, "slot"), Find(resumed, "table", 7)}),
              ElementsAre(4, 6, 0.5));
  resumed.Restore(path / "variables/variables");
  EXPECT_THAT((std::array{Get(resumed, "w"), Get(resumed, "slot")}), ElementsAre(3, 6));
}

TEST_F(ModelSaving, TheInitOpDoesNotUndoARestore) {
  Graph graph(Portable());
  graph.Add("AssignVariableOp", {Handle(graph, "local"), Scalar(graph, 0.0F)}, {}, "init");
  const fs::path meta =
      folder_.Write("m.meta", "graph_def {" + graph.Export(GraphFormat::kText) + R"(}
      collection_def { key: "table_initializer" value { node_list { value: "init" } } })");
  Model model(Portable(), meta);
  Set(model, "local", 2);
  model.Save(prefix_);
  Model resumed(Portable(), meta, {.checkpoint = prefix_});
  EXPECT_EQ(Get(resumed, "local"), 2);
}

TEST_F(ModelSaving, AKerasExportGetsTheTrainedValueUnderBothKeys) {
  Model model(Portable(), KerasExport("kernel_1", {"Variable", "kernel_1"}));
  Set(model, "kernel_1", 4);
  model.Save(prefix_);
  EXPECT_THAT(Keys(), UnorderedElementsAre("Variable", "kernel_1"));
  EXPECT_EQ(Stored("kernel_1"), 4);
  EXPECT_EQ(Stored("Variable"), 4);
}

TEST_F(ModelSaving, SoDoesOneWhoseVariableWasExportedAgainAfterItsCopy) {
  Model model(Portable(), KerasExport("kernel", {"kernel_1", "Variable"}));
  Set(model, "kernel_1", 4);
  model.Save(prefix_);
  EXPECT_EQ(Stored("Variable"), 4);
}

TEST_F(ModelSaving, APlainSaveOfKerasRestoresTheVariableThatSignaturesUse) {
  Model model(Portable(), KerasExport("kernel", {"Variable"}));
  EXPECT_EQ(Get(model, "kernel"), 3);
  Set(model, "kernel", 4);
  model.Save(prefix_);
  EXPECT_THAT(Keys(), ElementsAre("Variable"));
  Set(model, "kernel", 5);
  model.Restore(prefix_);
  EXPECT_EQ(Get(model, "kernel"), 4);
}

TEST_F(ModelSaving, ACheckpointUnderOtherKeysNamesTheCure) {
  Model(Portable(), KerasExport("kernel", {"Variable"})).Save(prefix_);
  const fs::path other = KerasExport("kernel_1", {"Variable", "kernel_1"});
  const std::vector<std::string> words = {"kernel_1", "train.Saver"};
  EXPECT_TRUE(Fails(Code::kNotFound, words, [&] { Model(Portable(), other).Restore(prefix_); }));
  EXPECT_TRUE(Fails(Code::kNotFound, words,
                    [&] { const Model model(Portable(), other, {.checkpoint = prefix_}); }));
}

TEST_F(ModelSaving, ReachesAVariableInAFunctionOnlyByItsSharedName) {
  const auto file = [&](const std::string& shared_name) {
    Graph body(Portable());
    const Output hidden = Handle(body, "hidden", {{"shared_name", shared_name}});
    const Operation set = body.Add("AssignVariableOp", {hidden, Scalar(body, 2.0F)});
    Graph graph(Portable());
    graph.AddFunction(body, {"set", {}, {}, {set}});
    graph.AddFunction(body, {"get", {}, {Read(body, hidden)}});
    Call(graph, "set", {}, "setting");
    Call(graph, "get", {}, "getting", {DType::kFloat32});
    return File(graph);
  };
  Model named(Portable(), file("shared"));
  named.session().Run({}, {}, {named.graph().FindOperation("setting")});
  named.Save(prefix_);
  Model resumed(Portable(), file("shared"), {.checkpoint = prefix_});
  EXPECT_EQ(resumed.session().Run({}, {resumed.graph().GetOutput("getting")})[0].scalar<float>(),
            2);

  Model unnamed(Portable(), file(""));
  unnamed.session().Run({}, {}, {unnamed.graph().FindOperation("setting")});
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"hidden", "nothing was saved"},
                    [&] { unnamed.Save(prefix_); }));
  EXPECT_EQ(Stored("shared"), 2);
}

TEST_F(ModelSaving, RefusesGradientsThatWaitInAnAccumulator) {
  Graph source(Portable());
  Handle(source, "w");
  Model model(Portable(), File(source));
  Set(model, "w", 1);
  Graph& graph = model.graph();
  const Output sum = graph.Add("ConditionalAccumulator", {},
                               {{"dtype", DType::kFloat32}, {"shape", Shape()}}, "sum");
  model.Save(prefix_);
  const Operation add =
      graph.Add("AccumulatorApplyGradient", {sum, Scalar<int64_t>(graph, 0), Scalar(graph, 1.0F)});
  model.session().Run({}, {}, {add});
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"'sum'"}, [&] { model.Save(prefix_); }));
}

TEST_F(ModelSaving, RefusesAPrefixThatWouldMakeHiddenFiles) {
  WriteSavedModel(folder_.path() / "model");
  Model model(Portable(), folder_.path() / "model");
  for (const char* prefix : {"out/", "out/.", "out/.."}) {
    EXPECT_TRUE(Fails(Code::kInvalidArgument, {"names a folder", "/model'"},
                      [&] { model.Save(folder_.path() / prefix); }));
  }
  EXPECT_FALSE(fs::exists(folder_.path() / "out"));
}

}  // namespace
}  // namespace opdock::testing
