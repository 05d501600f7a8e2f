// The whole way from C++. tests/python holds each part against its reference.
#include <opdock/functions.h>
#include <opdock/train.h>

#include "support/support.h"

namespace opdock::testing {
namespace {

// Writes a model whose output is x times the cube of a variable, which a loop reads.
void WriteRecurrentModel(const std::filesystem::path& folder) {
  const Scope scope(Portable());
  train::Variables variables;
  const train::Variable weight = variables.Add(scope, "cell/weight", 1.0);
  const Output x = ops::Placeholder(scope, DType::kFloat32, {.shape = {-1}});
  const Outputs results = WhileLoop(
      scope, {0, x, weight.handle},
      [](const Scope& s, const Outputs& v) { return ops::Less(s, v[0], 3); },
      [](const Scope& s, const Outputs& v) {
        const Output factor = ops::ReadVariableOp(s, v[2], {.dtype = DType::kFloat32});
        return Outputs{ops::AddV2(s, v[0], 1), ops::Mul(s, v[1], factor), v[2]};
      });
  Session session(scope.graph());
  session.Run({}, {}, variables.initializers());
  const ModelSignature signature{.inputs = {{"x", x}}, .outputs = {{"y", results[1]}}};
  WriteSavedModel(folder, scope.graph(), session, {.signatures = {{"serving_default", signature}}});
}

TEST(FineTuning, TrainsALoadedLoopAndExportsIt) {
  const TempFolder folder;
  WriteRecurrentModel(folder.path() / "model");
  Model model(Tuned(), folder.path() / "model");
  const Scope scope(model.graph());
  const AppliedSignature applied = model.Apply("", {{"x", scope.Value({1.0, -2.0})}});
  train::Variables variables;
  variables.Adopt(scope, applied.variables, {.trainable = {{"cell/*"}}});
  const Output loss = ops::L2Loss(scope, ops::Sub(scope, applied.outputs.at("y"), {8, -16}));
  const train::Optimizer optimizer{.settings = {{"lr", 0.1}},
                                   .schedule = train::Schedule{10, 190},
                                   .clip_norm = 1,
                                   .accumulate = 2};
  const train::Training training = train::Minimize(scope, loss, variables, optimizer);
  model.session().Run({}, {}, variables.initializers());
  for (int run = 0; run < 400; ++run) model.session().Run({}, {}, {training.update});

  model.Export(folder.path() / "model");
  Model trained(Portable(), folder.path() / "model");
  const Tensor y = trained.Call("", {{"x", Tensor::Of<float>({1}, {3})}}).at("y");
  EXPECT_TRUE(Near(y, Tensor::Of<float>({1}, {24}), 1e-2));
}

// An event file is a TFRecord file too.
TEST(FineTuning, AReaderEndsWhileItsThreadWorksAhead) {
  const TempFolder folder;
  EventWriter log(folder.path());
  log.AddScalar("loss", 0.5, 1);
  log.AddHistogram("weights", Random(DType::kFloat32, {9}, 1), 1);

  RecordReader once({log.path()}, {.batch_size = 5});
  const Tensor events = once.Next().value_or(Tensor());
  ASSERT_EQ(events.size(), 3);
  EXPECT_THAT(std::string(events.values<String>()[2].view()), ::testing::HasSubstr("weights"));
  EXPECT_FALSE(once.Next());

  RecordReader endless({log.path()}, {.batch_size = 2, .shuffle_buffer = 2, .epochs = 0});
  for (int i = 0; i < 100; ++i) EXPECT_TRUE(endless.Next());
}

}  // namespace
}  // namespace opdock::testing
