// Every rank of a job runs these tests, in step with the others.

#include <dlfcn.h>
#include <opdock/train.h>

#include <thread>

#include "support/support.h"

namespace opdock::testing {
namespace {

using namespace std::chrono_literals;

class Job : public ::testing::Test {
 protected:
  Tensor Run(const std::string& op, const Tensor& input, const Attrs& attrs = {}) const {
    return RunOp(op, {input}, attrs, runtime)[0];
  }
  Tensor CountRanks() const { return Run("MpiAllReduce", Tensor::Scalar(1)); }

  Runtime runtime{train::ForLauncher(Config())};
  train::Ranks ranks{runtime};
  int rank = ranks.rank();
  int size = ranks.size();
};
using Collectives = Job;
using Endings = Job;  // each of these is a job of its own

TEST_F(Collectives, SumInTheOrderOfTheRanks) {
  ASSERT_GT(size, 1);
  const auto inputs_of = [](int owner) {
    std::vector<Tensor> inputs;
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{100'003}, Shape{2, 5}}) {
      inputs.push_back(Random(DType::kFloat32, shape, owner));
    }
    return inputs;
  };
  std::vector<Tensor> wanted = inputs_of(0);
  for (int other = 1; other < size; ++other) {
    const std::vector<Tensor> parts = inputs_of(other);
    for (size_t i = 0; i < parts.size(); ++i) wanted[i] = RunOp("AddV2", {wanted[i], parts[i]})[0];
  }
  const std::vector<Tensor> sums = RunOp("MpiAllReduce", inputs_of(rank), {}, runtime);
  for (size_t i = 0; i < sums.size(); ++i) EXPECT_TRUE(Same(sums[i], wanted[i]));
}

TEST_F(Collectives, ReduceEveryDType) {
  const std::map<std::string, double> results = {
      {"sum", size * (size - 1)}, {"mean", size - 1}, {"min", 0}, {"max", 2 * (size - 1)}};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16,
                            DType::kInt32, DType::kInt64}) {
    for (const auto& [reduction, result] : results) {
      const Tensor own = FromDoubles(dtype, {}, {2.0 * rank});
      EXPECT_TRUE(Same(Run("MpiAllReduce", own, {{"reduction", reduction}}),
                       FromDoubles(dtype, {}, {result})));
    }
  }
}

TEST_F(Collectives, BroadcastNumbersAndStrings) {
  const auto inputs_of = [](int owner) {
    return std::vector{Tensor::Strings({2}, {std::string(owner, 'x'), ""}),
                       Random(DType::kFloat64, {300, 70}, owner)};
  };
  const auto got = RunOp("MpiBroadcast", inputs_of(rank), {{"root", size - 1}}, runtime);
  for (const int i : {0, 1}) EXPECT_TRUE(Same(got[i], inputs_of(size - 1)[i]));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"root"},
                    [&] { Run("MpiBroadcast", Tensor::Scalar(1), {{"root", size}}); }));
}

TEST_F(Collectives, GatherAnyNumberOfRows) {
  std::vector<int32_t> wanted;
  for (int other = 0; other < size; ++other) wanted.insert(wanted.end(), 2L * other, other);
  EXPECT_TRUE(Same(Run("MpiAllGather", Tensor::Of({rank, 2}, std::vector(2L * rank, rank))),
                   Tensor::Of({std::ssize(wanted) / 2, 2}, wanted)));
  EXPECT_TRUE(
      Fails(Code::kInvalidArgument, {"scalar"}, [&] { Run("MpiAllGather", Tensor::Scalar(1)); }));
}

TEST_F(Collectives, RefuseOnAllRanksIfTheyDisagree) {
  const bool is_odd = rank == 1;
  const Tensor plain = Tensor::Zeros(DType::kFloat32, {2, 3});
  const auto refused = [&](const char* word, const std::string& op, const Tensor& odd) {
    return Fails(Code::kInvalidArgument, {"disagree", "rank 1", word},
                 [&] { Run(op, is_odd ? odd : plain); });
  };
  EXPECT_TRUE(refused("[3,2]", "MpiAllReduce", plain.Reshaped({3, 2})));
  EXPECT_TRUE(refused("int32", "MpiBroadcast", Tensor::Zeros(DType::kInt32, {2, 3})));
  EXPECT_TRUE(refused("[?,2]", "MpiAllGather", plain.Reshaped({3, 2})));
  EXPECT_TRUE(refused("MpiBroadcast", is_odd ? "MpiBroadcast" : "MpiAllReduce", plain));
  EXPECT_EQ(CountRanks().scalar<int32_t>(), size);
}

TEST_F(Collectives, GoOnWhileOneRankSwapsThePlugin) {
  const Scope scope(runtime);
  const Output mean = ranks.Mean(scope, {scope.Value(2.0 * rank)})[0];
  Session session(scope.graph());
  for (int round = 0; round < 3; ++round) {
    if (rank == round % size) runtime.Swap("mpi");
    EXPECT_EQ(session.Run({}, {mean})[0].scalar<float>(), size - 1);
  }
}

TEST_F(Collectives, FuseIntoBuckets) {
  const Scope scope(runtime);
  std::vector<Output> values(6, train::Zeros(scope, {1 << 19}));  // 2 MiB each
  values.insert(values.begin() + 1, scope.Value(2 * rank, DType::kFloat64));
  const std::vector<Output> means = ranks.Mean(scope, values);
  EXPECT_EQ(scope.graph().CountOps().at("MpiAllReduce"), 4);
  EXPECT_EQ(Session(scope.graph()).Run({}, means)[1].scalar<double>(), size - 1);
}

TEST_F(Endings, Deadline) {
  const Scope scope(runtime);
  const Output mean = ranks.Mean(scope, {scope.Value(1.0)})[0];
  Session session(scope.graph());
  if (rank != 0) std::this_thread::sleep_for(1h);
  ASSERT_TRUE(
      Fails(Code::kDeadlineExceeded, {}, [&] { session.Run({}, {mean}, {}, {.timeout = 50ms}); }));
  runtime.Swap("mpi");
  ASSERT_TRUE(Fails(Code::kAborted, {"out of step"}, [&] { CountRanks(); }));
}

TEST_F(Endings, Close) {
  const Scope scope(runtime);
  const Output mean = ranks.Mean(scope, {scope.Value(1.0)})[0];
  Session session(scope.graph());
  if (rank != 0) std::this_thread::sleep_for(1h);
  const std::jthread closer([&] {
    std::this_thread::sleep_for(200ms);
    session.Close();
  });
  ASSERT_TRUE(Fails(Code::kCancelled, {}, [&] { session.Run({}, {mean}); }));
}

TEST_F(Endings, Finalize) {
  void* plugin = dlopen(OPDOCK_BUILD_DIR "/lib/opdock/mpi.so", RTLD_NOW);
  reinterpret_cast<int (*)()>(dlsym(plugin, "MPI_Finalize"))();
  ASSERT_TRUE(Fails(Code::kUnavailable, {"MPI_Finalize"}, [&] { CountRanks(); }));
}

// The launcher kills all ranks once one is gone, so the early one lingers until the other has
// reported. This handler runs after the plugin's, since it is registered before.
bool lingers = false;
[[maybe_unused]] const int kLingering = std::atexit([] {
  if (lingers) sleep(60);
});

TEST_F(Endings, EarlyExit) {
  lingers = rank != 0;
  if (lingers) std::exit(0);
  ASSERT_TRUE(Fails(Code::kAborted, {"rank 1 has exited"}, [&] { CountRanks(); }));
}

}  // namespace
}  // namespace opdock::testing
