// Variables, random streams and accumulators.
#include <future>

#include "table.h"

namespace opdock::testing {
namespace {

using std::chrono_literals::operator""ms;

Attrs OfFloats() { return {{"dtype", DType::kFloat32}}; }

TEST(Variables, RefsChangeInPlace) {
  Bench bench;
  const Operation v = bench.Variable("[3] 1 2 3");
  ExpectTensors(bench.Run("IsVariableInitialized", {v}), {"bool 1"});
  ExpectTensors(bench.Run("AssignAdd", {v}, {"[3] 10 10 10"}), {"[3] 11 12 13"});
  ExpectTensors(bench.Run("AssignSub", {v}, {"[3] 1 2 3"}), {"[3] 10 10 10"});
  ExpectTensors(bench.Run("ScatterAdd", {v}, {"int32[2] 1 1", "[2] 1 2"}), {"[3] 10 13 10"});
  ExpectTensors(bench.Run("ScatterSub", {v}, {"int32[2] 0 2", "float 4"}), {"[3] 6 13 6"});
  ExpectTensors(bench.Run("ScatterUpdate", {v}, {"int64[2] 2 2", "[2] 7 8"}), {"[3] 6 13 8"});

  EXPECT_TRUE(Refuses("indices[1] = 3",
                      [&] { bench.Run("ScatterAdd", {v}, {"int32[2] 0 3", "[2] 1 1"}); }));
  EXPECT_TRUE(
      Refuses("updates", [&] { bench.Run("ScatterUpdate", {v}, {"int32[1] 0", "[2] 1 1"}); }));
  EXPECT_TRUE(Refuses("shape [3]", [&] { bench.Run("AssignAdd", {v}, {"[1] 1"}); }));
  EXPECT_TRUE(Refuses("validate_shape", [&] { bench.Run("Assign", {v}, {"[1] 1"}); }));
  ExpectTensors(bench.Fetch(v), {"[3] 6 13 8"});
  ExpectTensors(bench.Run("Assign", {v}, {"[1] 1"}, {{"validate_shape", false}}), {"[1] 1"});
}

TEST(Variables, ResourcesHaveValueSemantics) {
  Bench bench;
  const Operation v = bench.Resource("[2,1] 1 2");
  const std::vector<Tensor> before = bench.Run("ReadVariableOp", {v}, {}, OfFloats());
  bench.Run("AssignAddVariableOp", {v}, {"[2,1] 10 20"});
  bench.Run("AssignSubVariableOp", {v}, {"[2,1] 1 1"});
  bench.Run("ResourceScatterAdd", {v}, {"int32[1] 0", "[1,1] 5"});
  bench.Run("ResourceScatterSub", {v}, {"int32 1", "[1] 2"});
  ExpectTensors(bench.Run("ResourceGather", {v}, {"int32[2] 1 0"}, OfFloats()), {"[2,1] 19 15"});
  ExpectTensors(bench.Run("VariableShape", {v}), {"int32[2] 2 1"});
  ExpectTensors(before, {"[2,1] 1 2"});
  EXPECT_TRUE(Refuses("int32", [&] { bench.Run("AssignAddVariableOp", {v}, {"int32[2,1] 1 1"}); }));

  bench.Run("DestroyResourceOp", {v});
  ExpectTensors(bench.Run("VarIsInitializedOp", {v}), {"bool 0"});
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {v.name()},
                    [&] { bench.Run("ReadVariableOp", {v}, {}, OfFloats()); }));
  EXPECT_TRUE(Fails(Code::kNotFound, {v.name()}, [&] {
    bench.Run("DestroyResourceOp", {v}, {}, {{"ignore_lookup_error", false}});
  }));
}

TEST(Variables, ScatteredStringsOutliveTheirRun) {
  Bench bench;
  const Operation v = bench.Resource("string[2] old other");
  bench.Run("ResourceScatterUpdate", {v}, {"int32[1] 0", "string[1] replacement"});
  ExpectTensors(bench.Run("ReadVariableOp", {v}, {}, {{"dtype", DType::kString}}),
                {"string[2] replacement other"});
}

TEST(Variables, NamesAreSharedWithinOneForm) {
  Bench bench;
  const auto open = [&](const char* op, DType dtype) {
    return bench.graph().Add(op, {}, {{"dtype", dtype}, {"shape", Shape{}}, {"shared_name", "w"}});
  };
  bench.Run("Assign", {open("Variable", DType::kFloat32)}, {"float 3"});
  ExpectTensors(bench.Fetch(open("VariableV2", DType::kFloat32)), {"float 3"});
  ExpectTensors(bench.Run("VarIsInitializedOp", {open("VarHandleOp", DType::kFloat32)}),
                {"bool 0"});
  EXPECT_TRUE(Refuses("'w' is shared", [&] { bench.Fetch(open("VariableV2", DType::kInt32)); }));
}

// The numbers are those that TensorFlow draws for these seeds.
TEST(Random, FollowsTensorFlowsStream) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"RandomUniform", "[6] 0.40639675 0.85759962 0.05539584 0.08587229 0.4121536 0.03663087",
       "0.49945498"},
      {"RandomStandardNormal", "[6] -1.0467793 0.8397046 1.2358364 2.0637853 0.3037427 1.2963251",
       "0.4533023"},
      {"TruncatedNormal", "[6] -1.0467793 0.8397046 1.2358364 0.3037427 0.3886909 1.2367047",
       "0.4533023"}};
  for (const auto& [op, first_run, next_value] : cases) {
    Bench bench;
    const Output draw = bench.graph().Add(op, {bench.graph().Constant(Literal("int32[1] 6"))},
                                          {{"dtype", DType::kFloat32}, {"seed", 1}, {"seed2", 2}});
    ExpectTensors(bench.Fetch(draw), {first_run});
    EXPECT_NEAR(bench.Fetch(draw)[0].values<float>()[0], std::stod(next_value), 1e-6) << op;
  }
  const Attrs seeds = {{"seed", 1}, {"seed2", 2}};
  ExpectResults({
      {"RandomUniformInt",
       {"int32[1] 4", "int32 -3", "int32 100"},
       {"int32[4] 89 -1 90 59"},
       seeds},
      {"RandomUniformInt",
       {"int32[1] 3", "int64 0", "int64 1000000000000"},
       {"int64[3] 248698053839 816833414966 863528943987"},
       seeds},
  });
  ExpectRefusals({
      {"RandomUniform", {"int32[1] -1"}, "negative", OfFloats()},
      {"RandomUniformInt", {"int32[1] 1", "int32 2", "int32 2"}, "below maxval"},
  });
}

TEST(Random, UnseededStreamsDiffer) {
  const auto draw = [] { return RunOp("RandomUniform", {Literal("int32[1] 8")}, OfFloats())[0]; };
  EXPECT_FALSE(Same(draw(), draw()));
}

class Accumulator : public ::testing::Test {
 protected:
  Operation Open(const char* reduction, const Shape& shape = {Shape::kUnknown}) {
    return bench_.graph().Add("ConditionalAccumulator", {},
                              {{"dtype", DType::kFloat32},
                               {"shape", shape},
                               {"shared_name", "sum"},
                               {"reduction_type", reduction}});
  }
  Output Take(int count) {
    return bench_.graph().Add("AccumulatorTakeGradient",
                              {handle_, bench_.graph().Constant(Tensor::Scalar(count))},
                              OfFloats());
  }
  void Apply(const char* step, const char* gradient) {
    bench_.Run("AccumulatorApplyGradient", {handle_}, {step, gradient});
  }
  std::vector<Tensor> Count() { return bench_.Run("AccumulatorNumAccumulated", {handle_}); }

  Bench bench_;
  Operation handle_ = Open("MEAN");
};

TEST_F(Accumulator, AveragesAllFreshGradients) {
  ExpectTensors(bench_.Fetch(handle_), {"string[2] localhost sum"});
  bench_.Run("AccumulatorSetGlobalStep", {handle_}, {"int64 5"});
  Apply("int64 4", "[2] 100 100");
  Apply("int64 5", "[2] 1 2");
  Apply("int64 9", "[2] 3 6");
  ExpectTensors(Count(), {"int32 2"});
  ExpectTensors(bench_.Fetch(Take(1)), {"[2] 2 4"});
  Apply("int64 5", "[2] 100 100");
  ExpectTensors(Count(), {"int32 0"});
  Apply("int64 6", "[1] 7");
  ExpectTensors(bench_.Fetch(Take(1)), {"[1] 7"});
}

TEST_F(Accumulator, RefusesMismatches) {
  EXPECT_TRUE(Refuses("does not fit", [&] { Apply("int64 0", "float 1"); }));
  Apply("int64 0", "[1] 1");
  EXPECT_TRUE(Refuses("shape [1]", [&] { Apply("int64 0", "[2] 1 2"); }));
  EXPECT_TRUE(Refuses("not double", [&] { Apply("int64 0", "double[1] 1"); }));
  EXPECT_TRUE(Refuses("local_step", [&] { Apply("int64[1] 0", "[1] 1"); }));
  EXPECT_TRUE(Refuses("positive", [&] { bench_.Fetch(Take(0)); }));
  EXPECT_TRUE(Refuses("already exists", [&] { bench_.Fetch(Open("SUM")); }));
  EXPECT_TRUE(Refuses("already exists", [&] { bench_.Fetch(Open("MEAN", Shape::Unknown())); }));
  ExpectTensors(Count(), {"int32 1"});
}

TEST_F(Accumulator, ATakeWaitsForOtherThreads) {
  const Output take = Take(2);
  auto taken = std::async(std::launch::async, [&] { return bench_.Fetch(take); });
  Apply("int64 0", "[1] 1");
  EXPECT_EQ(taken.wait_for(20ms), std::future_status::timeout);
  Apply("int64 0", "[1] 5");
  ExpectTensors(taken.get(), {"[1] 3"});
}

TEST_F(Accumulator, ATimedOutTakeConsumesNothing) {
  Apply("int64 0", "[1] 4");
  EXPECT_TRUE(Fails(Code::kDeadlineExceeded, {},
                    [&] { bench_.session().Run({}, {Take(2)}, {}, {.timeout = 10ms}); }));
  ExpectTensors(bench_.Fetch(Take(1)), {"[1] 4"});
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
    Apply("int64 1000000", "[1] 1");
    queued = Fails(Code::kDeadlineExceeded, {},
                   [&] { bench_.session().Run({}, {one}, {}, {.timeout = 50ms}); });
  }
  EXPECT_TRUE(queued);
  bench_.session().Close();
  EXPECT_TRUE(ending.get());
}

}  // namespace
}  // namespace opdock::testing
