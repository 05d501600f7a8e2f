// The TOML file, and the placement of nodes that it rules.

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Config, ReadsEveryKey) {
  const TempFolder folder;
  const Config config = Config::FromFile(folder.Write("all keys é.toml",
                                                      "\xEF\xBB\xBFthreads = 3\r\n"
                                                      R"(fallback = "error"
defaults = false
[[plugin]]
name = "acme"
path = "build/acme.so"
optional = true
options = { device = 1, scale = 0.5, fast = true, mode = "x", sizes = [1, 2] }
[[place]]
ops = ["AvgPool*"]
nodes = ["encoder/*"]
plugin = "acme")"));
  EXPECT_EQ(config.threads, 3);
  EXPECT_EQ(config.fallback, Fallback::kError);
  EXPECT_FALSE(config.defaults);
  const PluginConfig& plugin = config.plugins.at(0);
  EXPECT_EQ(plugin.path, folder.path() / "build/acme.so");
  EXPECT_TRUE(plugin.optional);
  EXPECT_EQ(AttrValue(FunctionRef{"", plugin.options}).ToString(),
            "(device=1,fast=true,mode='x',scale=0.5,sizes=[1,2])");
  EXPECT_THAT(config.rules.at(0).ops, ElementsAre("AvgPool*"));
  EXPECT_THAT(config.rules.at(0).nodes, ElementsAre("encoder/*"));
}

TEST(Config, ErrorsNameFileLineAndCure) {
  std::string dotted = "a";
  for (int i = 0; i < 50'000; ++i) dotted += ".a";
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"\ntreads = 2", {"bad.toml:2", "'treads'", "did you mean 'threads'?"}},
      {"[[plugin]]\nname = 'a'\noptinal = true", {"bad.toml:3", "'optional'"}},
      {"programs = false", {"bad.toml:1", "it belongs under [optimize]"}},
      {"[[plugin]]\nname = 'a'\nthreads = 2", {"bad.toml:3", "above the first table"}},
      {"colour = 1", {"threads, fallback"}},
      {"threads = 'two'", {"bad.toml:1", "whole number"}},
      {"threads = 0", {"from 1"}},
      {"threads = 4294967297", {"from 1"}},
      {"fallback = 'never'", {"never", "allow"}},
      {"[plugin]\nname = 'a'", {"[[plugin]]"}},
      {"[[plugin]]\npath = 'a.so'", {"'name'"}},
      {"[[plugin]]\nname = 'a'\n[[plugin]]\nname = 'a'", {"bad.toml:3", "twice"}},
      {"[[plugin]]\nname = 'a'\noptions = { x = [1, 'y'] }", {"bad.toml:3", "option"}},
      {"[[place]]\nops = 'Relu'\nplugin = 'cpu-portable'", {"bad.toml:2", "list"}},
      {"[[place]]\nplugin = 'cpu-protable'", {"bad.toml:2", "'cpu-portable'"}},
      {"\n\nthreads = ", {"bad.toml:3"}},
      {std::string("\xff\xfet\0", 4), {"bad.toml:1", "utf-8"}},
      {dotted + " = 1", {"dots"}},
  };
  const TempFolder folder;
  for (const auto& [text, words] : cases) {
    const std::filesystem::path file = folder.Write("bad.toml", text);
    EXPECT_TRUE(Fails(Code::kInvalidArgument, words, [&] { Config::FromFile(file); }));
  }
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"folder"}, [&] { Config::FromFile(folder.path()); }));
  EXPECT_TRUE(Fails(Code::kNotFound, {"absent.toml"}, [] { Config::FromFile("absent.toml"); }));
}

// The vendor plugin runs Neg on float vectors, and declines other shapes.
class Placing : public ::testing::Test {
 protected:
  static Placement NegOf(const Config& config, const Shape& shape,
                         const std::string& name = "neg") {
    Graph graph{Runtime(config)};
    const Output x = Input(graph, DType::kFloat32, shape);
    return PlacementOf(graph, graph.Add("Neg", {x}, {}, name), {x});
  }

  Config config_{.plugins = {TestPlugin("vendor"), {"cpu-portable"}}};
};

TEST_F(Placing, FollowsPreferenceAndDeclines) {
  EXPECT_EQ(NegOf(config_, {2}).plugin, "vendor");
  EXPECT_EQ(NegOf(config_, {2, 2}).plugin, "cpu-portable");
  EXPECT_THAT(NegOf(config_, {2, 2}).reason,
              HasSubstr("vendor declines it: it takes only vectors"));
}

TEST_F(Placing, FirstMatchingRuleWins) {
  config_.rules = {{{"N?g"}, {"encoder/*"}, "cpu-portable"}, {{}, {}, "vendor"}};
  EXPECT_EQ(NegOf(config_, {2}, "encoder/a/b").plugin, "cpu-portable");
  EXPECT_EQ(NegOf(config_, {2}, "decoder/a").reason, "rule 2 of the config");
}

TEST_F(Placing, PatternThatFitsNoOpIsWarnedOf) {
  config_.rules = {{{"Neg*", "MATMUL"}, {}, "vendor"}};
  ::testing::internal::CaptureStderr();
  const Runtime runtime(config_);
  EXPECT_EQ(
      ::testing::internal::GetCapturedStderr(),
      "opdock: warning: the pattern 'MATMUL' of a rule matches no op; did you mean 'MatMul'?\n");
}

TEST_F(Placing, FallbackIsAllowedWarnedOfOrRefused) {
  config_.rules = {{{"Neg"}, {}, "vendor"}};
  const auto run = [&](Fallback fallback) {
    config_.fallback = fallback;
    return RunOp("Neg", {Tensor::Scalar(1.0F)}, {}, Runtime(config_))[0].scalar<float>();
  };
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(run(Fallback::kAllow), -1);
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(run(Fallback::kWarn), -1);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("runs on cpu-portable"));
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"vendor", "only vectors", "fallback"},
                    [&] { run(Fallback::kError); }));
}

TEST_F(Placing, NodeWithoutKernelNamesOpTypesAndPlugins) {
  const Runtime runtime(Config{.plugins = {TestPlugin("plain-c")}});
  EXPECT_TRUE(Fails(Code::kNotFound, {"(Cube)", "T=double", "plain-c", "cpu-portable"},
                    [&] { RunOp("Cube", {Tensor::Scalar(1.0)}, {}, runtime); }));
}

class Claiming : public ::testing::Test {
 protected:
  Graph graph_{
      Runtime(Config{.plugins = {TestPlugin("vendor", {{"fuse", true}}), {"cpu-portable"}}})};
  Output x_ = Input(graph_);
  Output product_ = graph_.Add("Mul", {x_, x_});
  std::vector<Feed> feeds_ = {{x_, Floats({2, 3})}};
};

TEST_F(Claiming, RunsNodesAsOneKernel) {
  const Output sum = graph_.Add("AddV2", {product_, graph_.Add("Abs", {x_})});
  EXPECT_EQ(PlacementOf(graph_, sum, {x_}).reason, "claimed as part of MultiplyAdd");
  std::vector<Span> trace;
  const Output root = graph_.Add("Square", {sum});
  EXPECT_TRUE(
      Same(Session(graph_).Run(feeds_, {root}, {}, {.trace = &trace})[0], Floats({36, 144})));
  ASSERT_EQ(trace.size(), 3);
  EXPECT_EQ(trace[1].op, "MultiplyAdd");
}

TEST_F(Claiming, HostRefusesToHideATensorThatIsRead) {
  const Output sum = graph_.Add("AddV2", {product_, x_});
  const auto results = Session(graph_).Run(feeds_, {sum, product_});
  EXPECT_TRUE(Same(results[0], Floats({6, 12})));
  EXPECT_TRUE(Same(results[1], Floats({4, 9})));
}

TEST_F(Claiming, HostRefusesAPathThatLeavesAndReturns) {
  const Output sum =
      graph_.Add("AddV2", {product_, After(graph_, product_.operation(), "Abs", {x_})});
  EXPECT_EQ(PlacementOf(graph_, sum, {x_}).plugin, "cpu-portable");
  EXPECT_TRUE(Same(Evaluate(graph_, sum, feeds_), Floats({6, 12})));
}

}  // namespace
}  // namespace opdock::testing
