// Claims that compile: groups, shapes, frozen values and the cache on disk.

#include <cmath>
#include <fstream>
#include <latch>
#include <random>
#include <set>
#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class Compiling : public ::testing::Test {
 protected:
  Compiling() {
    SetLogSink([this](LogLevel /*level*/, std::string_view line) { log_.emplace_back(line); });
  }
  ~Compiling() override { SetLogSink(nullptr); }

  Config ConfigWith(Attrs options) const {
    options.emplace("verbose", true);
    return {.plugins = {TestPlugin("compiler", options)}, .cache = {.folder = folder_.path()}};
  }

  // Of the lines since the last call, what follows `word`.
  std::vector<std::string> Logged(const std::string& word) {
    std::vector<std::string> rests;
    for (const std::string& line : std::exchange(log_, {})) {
      if (const size_t at = line.find(word); at != std::string::npos)
        rests.push_back(line.substr(at + word.size()));
    }
    return rests;
  }

  // Runs Relu(x * weight) in a new runtime.
  std::vector<double> RunLayer(const Config& config, float weight, const std::string& name = "") {
    Graph graph{Runtime(config)};
    const Output x = Input(graph);
    const Output y = graph.Add("Relu", {graph.Add("Mul", {x, Scalar(graph, weight)}, {}, name)});
    return ToDoubles(Evaluate(graph, y, {{x, Floats({-1, 2})}}));
  }

  TempFolder folder_;
  std::vector<std::string> log_;
  Runtime runtime_{ConfigWith({})};
  Graph graph_{runtime_};
  Session session_{graph_};
  Output x_ = Input(graph_);
};

TEST_F(Compiling, HappensOnceForEachShapeAndEachValueOfAVariable) {
  const Output weights = Variable(graph_, session_, Floats({2}));
  const Output scale = graph_.Add("AddV2", {Read(graph_, weights), Scalar(graph_, 1.0F)});
  const Output y = graph_.Add("Relu", {graph_.Add("Mul", {x_, scale})});
  const auto run = [&](const std::vector<float>& x) {
    return ToDoubles(session_.Run({{x_, Floats(x)}}, {y})[0]);
  };
  for (int i = 0; i < 6; ++i) {
    EXPECT_THAT(run({-1, 1}), ElementsAre(0, 3));
    EXPECT_THAT(run({2}), ElementsAre(6));
  }
  EXPECT_THAT(Logged("loaded"), SizeIs(2));
  for (int i = 0; i < 6; ++i) run({2});
  session_.Run({}, {},
               {graph_.Add("AssignAddVariableOp", {weights, graph_.Constant(Floats({1}))})});
  for (int i = 0; i < 6; ++i) EXPECT_THAT(run({2}), ElementsAre(8));
  EXPECT_THAT(Logged("compiled "), ElementsAre("2 nodes"));
}

TEST_F(Compiling, HappensOnceForAllCallers) {
  Graph graph{Runtime(ConfigWith({{"on_device", false}}))};
  Session session(graph);
  const Output x = Input(graph);
  const Output scale = graph.Add("Exp", {Read(graph, Variable(graph, session, Floats({0})))});
  const Output y = graph.Add("Relu", {graph.Add("Mul", {x, scale})});
  std::latch start(4);
  std::vector<std::jthread> threads;
  for (const float value : {1, 2, 3, 4}) {
    threads.emplace_back([&, value] {
      start.arrive_and_wait();
      for (int i = 0; i < 200; ++i)
        ASSERT_TRUE(Same(session.Run({{x, Floats({value})}}, {y})[0], Floats({value})));
    });
  }
  threads.clear();
  EXPECT_THAT(Logged("loaded"), SizeIs(1));
}

TEST_F(Compiling, AFailureFollowsTheConfigsFallback) {
  for (const char* fault : {"never-compiles", "declines"}) {
    Config config = ConfigWith({{"fault", fault}});
    EXPECT_THAT(RunLayer(config, 3), ElementsAre(0, 6));
    EXPECT_THAT(Logged("run one by one"), SizeIs(1));
    config.fallback = Fallback::kError;
    EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"the claim of compiler failed"},
                      [&] { RunLayer(config, 3); }));
  }
}

TEST_F(Compiling, TheHashStandsForWhatIsComputedAndNotForNames) {
  RunLayer(ConfigWith({}), 3, "one");
  RunLayer(ConfigWith({}), 3, "other");
  RunLayer(ConfigWith({}), std::nextafter(3.0F, 4.0F));
  RunLayer(ConfigWith({{"on_device", false}}), 3);
  for (const float alpha : {0.25F, std::nextafter(0.25F, 1.0F)}) {
    const Output y = graph_.Add("LeakyRelu", {x_}, {{"alpha", alpha}});
    session_.Run({{x_, Floats({1, 2})}}, {y});
    session_.Run({{x_, Floats({1, 2}).Reshaped({2, 1})}}, {y});
  }
  const std::vector<std::string> hashes = Logged("loaded ");
  ASSERT_THAT(hashes, SizeIs(8));
  EXPECT_EQ(hashes[0], hashes[1]);
  EXPECT_THAT(std::set(hashes.begin(), hashes.end()), SizeIs(7));
  EXPECT_THAT(hashes[0], ::testing::MatchesRegex("[0-9a-f]{32}"));
}

TEST_F(Compiling, ASecondProcessUsesTheCacheAndMendsIt) {
  const fs::path config = folder_.Write(
      "c.toml",
      "cache.folder = 'kept'\n[[plugin]]\nname = 'acme'\noptions.verbose = true\npath = '" +
          TestPlugin("compiler").path.string() + "'");
  const auto compiles = [&] {
    const ProcessResult result =
        Shell(OPDOCK_BUILD_DIR "/bin/opdock bench " OPDOCK_SOURCE_DIR
                               "/examples/tiny-model --seconds 0.01 --config " +
              config.string());
    EXPECT_EQ(result.status, 0) << result.output;
    EXPECT_THAT(result.output, HasSubstr("loaded"));
    return result.output.find("compiled") != std::string::npos;
  };
  EXPECT_TRUE(compiles());
  EXPECT_FALSE(compiles());
  const fs::path entry = *fs::directory_iterator(folder_.path() / "kept/acme");
  const std::string whole = ReadFile(entry);
  for (const std::string& damaged : {std::string(), whole.substr(0, 12), "C" + whole.substr(1)}) {
    std::ofstream(entry) << damaged;
    EXPECT_TRUE(compiles());
    EXPECT_EQ(ReadFile(entry), whole);
  }
}

TEST_F(Compiling, TheCacheDropsItsOldestEntries) {
  fs::create_directory(folder_.path() / "compiler");
  const fs::path other = folder_.Write("compiler/notes", "");
  const fs::path oldest = folder_.Write("compiler/0.entry", "");
  fs::last_write_time(oldest, fs::last_write_time(oldest) - std::chrono::hours(1));
  for (int i = 1; i < 1000; ++i) folder_.Write("compiler/" + std::to_string(i) + ".entry", "");
  RunLayer(ConfigWith({}), 3);
  EXPECT_EQ(std::distance(fs::directory_iterator(other.parent_path()), {}), 1001);
  EXPECT_TRUE(fs::exists(other));
  EXPECT_FALSE(fs::exists(oldest));
}

TEST_F(Compiling, ACacheThatIsOffOrUnwritableCostsOnlyTime) {
  Config config = ConfigWith({});
  config.cache.enabled = false;
  EXPECT_THAT(RunLayer(config, 3), ElementsAre(0, 6));
  EXPECT_TRUE(fs::is_empty(folder_.path()));
  config.cache = {.folder = folder_.Write("file", "")};
  EXPECT_THAT(RunLayer(config, 3), ElementsAre(0, 6));
  EXPECT_THAT(Logged("cannot write"), SizeIs(1));
}

TEST_F(Compiling, AGroupEndsOnlyWhereAPathLeavesAndReturns) {
  const Output first = graph_.Add("Relu", {x_});
  const Output beside = graph_.Add("Relu6", {x_});
  const Output outside = graph_.Add("Neg", {first});
  const Output y =
      graph_.Add("Sub", {graph_.Add("Mul", {first, beside}), graph_.Add("Relu6", {outside})});
  EXPECT_THAT(ToDoubles(session_.Run({{x_, Floats({7})}}, {y})[0]), ElementsAre(42));
  EXPECT_THAT(Logged("compiled "), ElementsAre("3 nodes", "2 nodes"));
}

TEST_F(Compiling, BranchesGetGroupsOfTheirOwn) {
  const Output condition = Input(graph_, DType::kBool);
  const Operation fork = graph_.Add("Switch", {x_, condition});
  const Output before = graph_.Add("Relu", {x_});
  const Output left = graph_.Add("Relu6", {graph_.Add("Mul", {fork.output(0), before})});
  const Output right = graph_.Add("Relu", {graph_.Add("AddV2", {fork.output(1), before})});
  const Output y = graph_.Add("Merge", {left, right});
  for (const auto& [taken, wanted] : {std::pair(false, 6), {true, 8}}) {
    EXPECT_THAT(
        ToDoubles(session_.Run({{x_, Floats({4})}, {condition, Tensor::Scalar(taken)}}, {y})[0]),
        ElementsAre(wanted));
  }
  for (const Placement& placement : session_.Explain({x_, condition}, {y}))
    EXPECT_THAT(placement.plugin, ::testing::AnyOf("compiler", "host"));
}

TEST_F(Compiling, RandomGraphsWithControlEdgesAreTakenWholeAndRight) {
  std::mt19937 random(1);
  for (int round = 0; round < 16; ++round) {
    Graph graph{Runtime(ConfigWith({{"on_device", round % 2 == 0}}))};
    std::vector<Output> tensors = {Input(graph)};
    const auto pick = [&] {
      return tensors[tensors.size() - 1 - random() % std::min<size_t>(tensors.size(), 5)];
    };
    for (int i = 0; i < 25; ++i) {
      const char* op = std::array{"AddV2", "Sub", "Maximum"}[random() % 3];
      const std::vector<Output> inputs = {pick(), pick()};
      tensors.emplace_back(random() % 4 == 0 ? After(graph, pick().operation(), op, inputs)
                                             : graph.Add(op, inputs));
    }
    const std::vector<Output> fetches = {tensors.back(), pick(), tensors[10]};
    Session session(graph);
    for (const Placement& placement : session.Explain({tensors[0]}, fetches)) {
      if (placement.plugin == "host") continue;
      EXPECT_EQ(placement.plugin == "compiler", placement.op != "Maximum") << placement.node;
    }
    const Comparison comparison = session.Compare({.plugins = {{"cpu-portable"}}},
                                                  {{tensors[0], Floats({1, -2})}}, fetches, {}, 0);
    EXPECT_FALSE(comparison.divergence) << comparison.ToString();
    EXPECT_THAT(Logged("one by one"), IsEmpty());
  }
}

TEST_F(Compiling, MoreThanSixtyFourInputsMayStayOnTheHost) {
  Output sum = x_;
  for (int i = 1; i <= 100; ++i)
    sum = graph_.Add("AddV2", {sum, graph_.Constant(Floats({static_cast<float>(i)}))});
  std::vector<Span> trace;
  EXPECT_THAT(ToDoubles(session_.Run({{x_, Floats({1})}}, {sum}, {}, {.trace = &trace})[0]),
              ElementsAre(5051));
  EXPECT_THAT(trace, SizeIs(1));
  EXPECT_THAT(runtime_.Status(), HasSubstr(R"("bytes": 0)"));
}

}  // namespace
}  // namespace opdock::testing
