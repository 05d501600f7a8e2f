// A restore beside a session's other runs.

#include <future>
#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

using namespace std::chrono_literals;

class Restoring : public ::testing::Test {
 protected:
  static constexpr int kVariables = 50;

  Restoring() {
    std::vector<std::string> names;
    for (int i = 0; i < kVariables; ++i) {
      handles_.push_back(Variable(graph_, session_, Tensor::Scalar(0.0F)));
      reads_.push_back(Read(graph_, handles_.back()));
      names.push_back(std::to_string(i));
    }
    std::vector<Output> inputs = {prefix_, graph_.Constant(Tensor::Strings({kVariables}, names)),
                                  graph_.Constant(Tensor(DType::kString, {kVariables}))};
    const Operation read =
        graph_.Add("RestoreV2", inputs, {{"dtypes", std::vector(kVariables, DType::kFloat32)}});
    for (int i = 0; i < kVariables; ++i) {
      assigns_.push_back(graph_.Add("AssignVariableOp", {handles_[i], read.output(i)}));
    }
    const Output value = Input(graph_);
    inputs.insert(inputs.end(), kVariables, value);
    const Operation save = graph_.Add("SaveV2", inputs);
    for (const int version : {0, 1}) {
      session_.Run({Prefix(version), {value, Tensor::Scalar<float>(version)}}, {}, {save});
    }
  }

  Feed Prefix(int version) const {
    return {prefix_, Tensor::Scalar((folder_.path() / std::to_string(version)).string())};
  }
  void Restore(int version, const RunOptions& options = {.timeout = 60s}) {
    session_.Run({Prefix(version)}, {}, assigns_, options);
  }

  TempFolder folder_;
  Graph graph_{Portable()};
  Session session_{graph_};
  Output prefix_ = Input(graph_, DType::kString);
  std::vector<Output> handles_;
  std::vector<Output> reads_;
  std::vector<Operation> assigns_;
};

TEST_F(Restoring, EachRunSeesOneVersion) {
  std::atomic<int> runs = 0;
  std::atomic<int> mixed = 0;
  const auto read = [&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++runs) {
      const std::vector<Tensor> values = session_.Run({}, reads_);
      if (values.front().scalar<float>() != values.back().scalar<float>()) ++mixed;
    }
  };
  const std::array readers = {std::jthread(read), std::jthread(read), std::jthread(read)};
  for (int i = 0; i < 300 || runs < 300; ++i) Restore(i % 2);
  EXPECT_EQ(mixed, 0);
}

TEST_F(Restoring, GivesUpAtItsDeadlineAndLetsOthersGoOn) {
  const Output x = Input(graph_);
  graph_.AddFunction(graph_, {"Same", {x}, {x}});
  const Output forever = graph_.Add("While", {reads_[0]},
                                    {{"cond", FunctionRef{"Same"}}, {"body", FunctionRef{"Same"}}});
  Restore(1);
  std::atomic<bool> cancel = false;
  const std::jthread looper(
      [&] { EXPECT_THROW(session_.Run({}, {forever}, {}, {.cancel = &cancel}), Error); });
  // The restores go through until the loop has begun.
  while (!Fails(Code::kDeadlineExceeded, {}, [&] { Restore(1, {.timeout = 200ms}); })) continue;
  EXPECT_EQ(session_.Run({}, {reads_[0]}, {}, {.timeout = 60s})[0].scalar<float>(), 1);
  cancel = true;
}

TEST_F(Restoring, PassesARunThatWaitsForAnother) {
  const Attrs scalars = {{"dtype", DType::kFloat32}, {"shape", Shape()}};
  const Output accumulator = graph_.Add("ConditionalAccumulator", {}, scalars);
  const Output take = graph_.Add("AccumulatorTakeGradient", {accumulator, Scalar(graph_, 1)},
                                 {{"dtype", DType::kFloat32}});
  const Operation apply = graph_.Add(
      "AccumulatorApplyGradient", {accumulator, Scalar(graph_, int64_t{99}), Scalar(graph_, 5.0F)});
  const auto start = [&](const std::vector<Output>& fetches) {
    return std::async(std::launch::async, [this, fetches] { return session_.Run({}, fetches); });
  };

  auto only_waits = start({take});
  while (only_waits.wait_for(20ms) != std::future_status::ready) {
    Restore(1);
    session_.Run({}, {}, {apply});
  }
  EXPECT_EQ(only_waits.get()[0].scalar<float>(), 5);

  // This one has read a variable by the time it waits, so it cannot go on with the new ones.
  const Output never = graph_.Add("AccumulatorTakeGradient", {accumulator, Scalar(graph_, 1 << 30)},
                                  {{"dtype", DType::kFloat32}});
  auto has_read = start({reads_[0], never});
  while (has_read.wait_for(20ms) != std::future_status::ready) {
    Restore(0);
    session_.Run({}, {}, {apply});  // wakes it
  }
  EXPECT_TRUE(Fails(Code::kAborted, {"restore"}, [&] { has_read.get(); }));
}

}  // namespace
}  // namespace opdock::testing
