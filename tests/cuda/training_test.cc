// Updates that fail on the device, and whole training runs against cpu-portable.
#include "cuda/backend.h"

namespace opdock::testing {
namespace {

TEST(Updates, ABadIndexFailsTheRunAndSkipsTheUpdate) {
  const Scope scope(Gpu());
  train::Variables variables;
  const train::Variable x = variables.Add(scope, "x", train::Zeros(scope, {3}));
  const Output rows = ops::Placeholder(scope, DType::kInt32);
  const Operation add =
      ops::ResourceScatterAdd(scope.Named("tested"), x.handle, rows, Tensor::Scalar(1.0F));
  Session session(scope.graph());
  session.Run({}, {}, variables.initializers());
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'tested'", "indices[1] = 3 is not in [0, 3)"},
                      [&] { session.Run({{rows, Ints({0, 3, -1})}}, {}, {add}); }));
    session.Run({{rows, Ints({1, 2, 2})}}, {}, {add});
  }
  EXPECT_TRUE(Same(session.Run({}, {x})[0], Tensor::Of<float>({3}, {0, 3, 6})));
}

TEST(Updates, ABadIndexStopsAPlainAssignment) {
  const Scope scope(Gpu());
  train::Variables variables;
  const Tensor start = Tensor::Of<float>({2}, {1, 2});
  const train::Variable x = variables.Add(scope, "x", start);
  const Output rows = ops::Placeholder(scope, DType::kInt32);
  const Output picked = scope.graph().Add("Gather", {x, rows}, {}, "tested");
  const Operation assign = scope.graph().Add("AssignVariableOp", {x.handle, picked});
  Session session(scope.graph());
  session.Run({}, {}, variables.initializers());
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'tested'", "indices[1] = 2 is not in [0, 2)"},
                    [&] { session.Run({{rows, Ints({1, 2})}}, {}, {assign}); }));
  EXPECT_TRUE(Same(session.Run({}, {x})[0], start));
}

TEST(Training, ABadLabelChangesNoVariable) {
  DeviceModel model(Gpu(), ConvolveAndPool);
  model.Train(0, 4);
  std::vector<Feed> batch = model.Batch(0);
  batch[1].value.mutable_values<int64_t>()[5] = 17;
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"labels[5] = 17"},
                    [&] { model.session.Run(batch, {model.loss}, {model.training.update}); }));
  DeviceModel unharmed(Gpu(), ConvolveAndPool);
  unharmed.Train(0, 4);
  EXPECT_TRUE(Same(model.Train(4, 8), unharmed.Train(4, 8)));
}

TEST(Training, AReplayDrawsNewRandomNumbers) {
  const auto draws = [](const Runtime& runtime) {
    const Scope scope(runtime);
    Output x = ops::RandomUniform(scope, {50}, DType::kFloat32, {.seed = 1});
    for (int i = 0; i < 4; ++i) x = ops::Neg(scope, x);
    Session session(scope.graph());
    for (int i = 0; i < 5; ++i) session.Run({}, {x});
    return session.Run({}, {x})[0];
  };
  EXPECT_TRUE(Same(draws(Gpu()), draws(Portable())));
}

}  // namespace

const TestedDevice kDevice = {"cuda", GpuConfig, Gpu, ConvolveAndPool, 1};

}  // namespace opdock::testing
