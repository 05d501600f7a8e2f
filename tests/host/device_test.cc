// Placing nodes on devices, and moving tensors between them.

#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Devices : public ::testing::Test {
 protected:
  // Uploads, downloads and live buffers of the first device.
  std::vector<double> Counts() { return ToDoubles(session_.Run({}, {count_})[0]); }

  Operation On(const std::string& device, const std::string& op,
               const std::vector<Output>& inputs) {
    OperationBuilder builder = graph_.NewOperation(op);
    for (const Output& input : inputs) builder.Input(input);
    return builder.Device(device).Finish();
  }

  Operation Descend(Output variable, Output gradient, const std::string& device = "") {
    return On(device, "ResourceApplyGradientDescent", {variable, Scalar(graph_, 1.0F), gradient});
  }

  Config config_{.plugins = {TestPlugin("abacus")}};
  Runtime runtime_{config_};
  Graph graph_{runtime_};
  Session session_{graph_};
  Output count_ = graph_.Add("CountBeads");
  Output x_ = Input(graph_);
};

TEST_F(Devices, ConstantsCrossOnceAndFeedsEachRun) {
  const Output sum = graph_.Add("AddV2", {x_, graph_.Constant(Floats({10, 20}))});
  const Output column =
      graph_.Add("Reshape", {sum, graph_.Constant(Tensor::Of<int32_t>({2}, {2, 1}))});
  const Output y = graph_.Add("Neg", {graph_.Add("AddV2", {column, column})});
  Tensor fed = Floats({1, 2});
  float& first = fed.mutable_values<float>()[0];
  EXPECT_THAT(ToDoubles(session_.Run({{x_, fed}}, {y})[0]), ElementsAre(-22, -44));
  EXPECT_THAT(Counts(), ElementsAre(2, 1, 1));
  first = 5;
  EXPECT_THAT(ToDoubles(session_.Run({{x_, fed}}, {y})[0]), ElementsAre(-30, -44));
  EXPECT_THAT(Counts(), ElementsAre(3, 2, 1));
  EXPECT_EQ(session_.Run({{x_, Floats({})}}, {graph_.Add("AddV2", {x_, x_})})[0].size(), 0);

  const std::vector<Placement> placements = session_.Explain({x_}, {y});
  EXPECT_EQ(placements.back().inputs.at(0).copy, "ABACUS:0 to CPU");
  EXPECT_EQ(placements.end()[-2].device, "ABACUS:0");
  EXPECT_EQ(placements.end()[-2].inputs.at(0).copy, "");
}

TEST_F(Devices, VariablesStayThroughSavesSwapsAndConfigs) {
  const Output v = Variable(graph_, session_, Floats({100, 200}));
  const Operation step = Descend(v, graph_.Constant(Floats({1, 2})));
  const Output value = Read(graph_, v);
  for (int i = 0; i < 5; ++i) session_.Run({}, {}, {step});
  EXPECT_THAT(Counts(), ElementsAre(2, 0, ::testing::_));
  const Tensor before = session_.Run({}, {value})[0];
  runtime_.Swap("abacus");
  session_.Run({}, {}, {step});
  EXPECT_THAT(Counts(), ElementsAre(2, 1, ::testing::_));
  EXPECT_THAT(ToDoubles(before), ElementsAre(95, 190));
  EXPECT_THAT(runtime_.Status(), HasSubstr("ten beads a wire"));

  // An update on the CPU, or on another device, takes the variable along.
  session_.Run({}, {}, {graph_.Add("AssignAddVariableOp", {v, graph_.Constant(Floats({6, 12}))})});
  session_.Run({{x_, Floats({50, 100})}}, {}, {Descend(v, x_, "/device:ABACUS:1")});
  session_.Run({}, {}, {step});
  EXPECT_THAT(ToDoubles(session_.Run({}, {value})[0]), ElementsAre(49, 98));
}

TEST(DevicesAlone, VariableOutlivesItsPlugin) {
  const Runtime runtime(Config{.plugins = {TestPlugin("abacus")}});
  Graph graph(runtime);
  Session session(graph);
  const Output v = Variable(graph, session, Floats({3}));
  session.Run({}, {},
              {graph.Add("ResourceApplyGradientDescent",
                         {v, Scalar(graph, 1.0F), graph.Constant(Floats({1}))})});
  runtime.Apply({});
  EXPECT_THAT(ToDoubles(session.Run({}, {Read(graph, v)})[0]), ElementsAre(2));
}

TEST_F(Devices, StringsRulesAndOptionsChooseTheDevice) {
  const auto device_of = [&](Output node, const SessionOptions& options = {}) {
    return Session(graph_, options).Explain({x_}, {node}).back().device;
  };
  const Output plain = On("", "AddV2", {x_, x_});
  const Output absent = On("/job:worker/gpu:0", "AddV2", {x_, x_});
  EXPECT_EQ(device_of(plain), "ABACUS:0");
  EXPECT_EQ(device_of(plain, {.device_counts = {{"ABACUS", 0}}}), "");
  EXPECT_EQ(device_of(On("/cpu:0", "AddV2", {x_, x_})), "");
  EXPECT_EQ(device_of(On("/job:a/device:ABACUS:1", "AddV2", {x_, x_})), "ABACUS:1");
  EXPECT_EQ(device_of(absent), "ABACUS:0");
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"/job:worker/gpu:0", "soft placement"}, [&] {
    Session(graph_, {.soft_placement = false}).Run({{x_, Floats({1})}}, {absent});
  }));
  config_.rules.push_back({.ops = {"AddV2"}, .plugin = "abacus", .device = 1});
  runtime_.Apply(config_);
  EXPECT_EQ(device_of(absent), "ABACUS:1");
}

TEST_F(Devices, LateFaultFailsOnlyItsRun) {
  const Output y = graph_.Add("AddV2", {x_, x_});
  EXPECT_TRUE(Fails(Code::kDataLoss, {"ABACUS:0", "a bead broke"},
                    [&] { session_.Run({{x_, Floats({1})}}, {y}, {graph_.Add("BreakBead")}); }));
  EXPECT_THAT(ToDoubles(session_.Run({{x_, Floats({1})}}, {y})[0]), ElementsAre(2));
}

TEST_F(Devices, ThreadsThatPullVariablesEveryWayLoseNoUpdate) {
  constexpr int kSteps = 300;
  const Output a = Variable(graph_, session_, Floats({0}));
  const Output b = Variable(graph_, session_, Floats({0}));
  const std::vector<std::vector<Operation>> runs = {
      {Descend(a, x_, "/device:ABACUS:0"), Descend(b, x_, "/device:ABACUS:1")},
      {Descend(a, x_, "/device:ABACUS:1"), Descend(b, x_, "/device:ABACUS:0")},
      {Descend(b, x_, "/cpu:0"), Descend(a, x_, "/cpu:0")}};
  {
    std::vector<std::jthread> threads;
    threads.reserve(runs.size());
    for (const std::vector<Operation>& targets : runs) {
      threads.emplace_back([&] {
        for (int i = 0; i < kSteps; ++i) session_.Run({{x_, Floats({1})}}, {}, targets);
      });
    }
  }
  for (const Output& v : {a, b})
    EXPECT_THAT(ToDoubles(session_.Run({}, {Read(graph_, v)})[0]), ElementsAre(-3 * kSteps));
}

TEST_F(Devices, CompareHoldsTheDeviceAgainstTheCpu) {
  Graph graph{Runtime(Config{})};
  Session session(graph);
  const Output v = Variable(graph, session, Floats({3, 4}));
  const Output twice = graph.Add("AddV2", {Read(graph, v), Read(graph, v)});
  const Comparison report =
      session.Compare(config_, {}, {},
                      {graph.Add("ResourceApplyGradientDescent", {v, Scalar(graph, 0.5F), twice})});
  EXPECT_EQ(report.ops.size(), 2) << report.ToString();
  EXPECT_FALSE(report.divergence);
}

}  // namespace
}  // namespace opdock::testing
