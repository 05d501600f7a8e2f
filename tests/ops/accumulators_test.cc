#include <future>

#include "ops/bench.h"

namespace opdock::testing {
namespace {

using std::chrono_literals::operator""ms;

class Accumulator : public ::testing::Test {
 protected:
  Output Take(int count) {
    return bench_.graph.Add("AccumulatorTakeGradient",
                            {handle_, bench_.graph.Constant(Tensor::Scalar(count))},
                            {{"dtype", DType::kFloat32}});
  }
  void Apply(const char* step, const char* gradient) {
    bench_.Run("AccumulatorApplyGradient", {handle_}, {step, gradient});
  }

  Bench bench_;
  Output handle_ =
      bench_.graph.Add("ConditionalAccumulator", {},
                       {{"dtype", DType::kFloat32}, {"shape", Shape{Shape::kUnknown}}});
};

TEST_F(Accumulator, ATakeWaitsForOtherThreads) {
  const Output take = Take(2);
  auto taken = std::async(std::launch::async, [&] { return bench_.Fetch(take); });
  Apply("int64:0", "{1}");
  EXPECT_EQ(taken.wait_for(20ms), std::future_status::timeout);
  Apply("int64:0", "{5}");
  ExpectTensors(taken.get(), {"{3}"});
}

TEST_F(Accumulator, ATimedOutTakeConsumesNothing) {
  Apply("int64:0", "{4}");
  EXPECT_TRUE(Fails(Code::kDeadlineExceeded, {},
                    [&] { bench_.session.Run({}, {Take(2)}, {}, {.timeout = 10ms}); }));
  ExpectTensors(bench_.Fetch(Take(1)), {"{4}"});
}

// The take of 3 is known to be queued once a take of 1, which could be served, has to wait.
TEST_F(Accumulator, TakesAreServedInOrderAndEndOnClose) {
  const Output three = Take(3);
  const Output one = Take(1);
  auto ending = std::async(std::launch::async, [&] {
    return Fails(Code::kCancelled, {}, [&] { bench_.Fetch(three); });
  });
  bool queued = false;
  for (int attempt = 0; attempt < 1000 && !queued; ++attempt) {
    ending.wait_for(1ms);
    Apply("int64:1000000", "{1}");
    queued = Fails(Code::kDeadlineExceeded, {},
                   [&] { bench_.session.Run({}, {one}, {}, {.timeout = 50ms}); });
  }
  EXPECT_TRUE(queued);
  bench_.session.Close();
  EXPECT_TRUE(ending.get());
}

}  // namespace
}  // namespace opdock::testing
