// Loading plugins, good and bad, and the shape of the libraries.

#include "building.h"

namespace opdock::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

const std::string kBuild = OPDOCK_BUILD_DIR;

std::vector<std::string> NamesOf(const Runtime& runtime) {
  std::vector<std::string> names;
  for (const PluginInfo& plugin : runtime.Plugins()) names.push_back(plugin.name);
  return names;
}

auto Loading(const PluginConfig& plugin) {
  return [plugin] { const Runtime runtime(Config{.plugins = {plugin}}); };
}

TEST(Loading, PlainCPluginAddsAnOpWithShapeKernelAndGradient) {
  Graph graph{Runtime(Config{.plugins = {TestPlugin("plain-c")}})};
  const Output x = Input(graph, DType::kFloat32, {3});
  const Output y = graph.Add("Cube", {x});
  EXPECT_EQ(y.shape(), Shape({3}));
  const auto results =
      Session(graph).Run({{x, Floats({1, -2, 3})}}, {y, graph.AddGradients({y}, {x})[0]});
  EXPECT_TRUE(Same(results[0], Floats({1, -8, 27})));
  EXPECT_TRUE(Same(results[1], Floats({3, 12, 27})));
}

TEST(Loading, DefaultsSurroundTheListedPlugins) {
  const Runtime runtime(Config{.plugins = {TestPlugin("vendor"), TestPlugin("plain-c")}});
  std::vector<std::string> wanted = NamesOf(Tuned());
  wanted.insert(wanted.begin() + 1, {"vendor", "plain-c"});
  EXPECT_EQ(NamesOf(runtime), wanted);
  const std::vector<PluginInfo> plugins = runtime.Plugins();

  EXPECT_EQ(plugins[2].version, "2.5");
  EXPECT_THAT(plugins[2].defined_ops, ::testing::ElementsAre("Cube"));
  EXPECT_THAT(NamesOf(Runtime(Config{.defaults = false, .plugins = {TestPlugin("plain-c")}})),
              ::testing::ElementsAre("plain-c"));
}

TEST(Loading, TwoRuntimesShareNothing) {
  Graph plain{Runtime(Config{.threads = 1})};
  {
    Graph extended{Runtime(Config{.threads = 3, .plugins = {TestPlugin("plain-c")}})};
    const Output cube = extended.Add("Cube", {Scalar(extended, 2.0F)});
    EXPECT_EQ(Evaluate(extended, cube).scalar<float>(), 8);
    EXPECT_TRUE(
        Fails(Code::kNotFound, {"Cube"}, [&] { plain.Add("Cube", {Scalar(plain, 2.0F)}); }));
    EXPECT_TRUE(
        Fails(Code::kInvalidArgument, {"another graph"}, [&] { plain.Add("Neg", {cube}); }));
  }
  EXPECT_THAT(ReadFile("/proc/self/maps"), Not(HasSubstr("plain-c.so")));
  EXPECT_EQ(Evaluate(plain, plain.Add("Neg", {Scalar(plain, 2.0F)})).scalar<float>(), -2);
}

TEST(Loading, RefusesFilesThatAreNoPlugin) {
  const TempFolder folder;
  const std::string library = ReadFile(TestPlugin("plain-c").path);
  EXPECT_TRUE(Fails(Code::kNotFound, {"cpu-protable", "installed plugins", "cpu-portable"},
                    Loading({.name = "cpu-protable"})));
  EXPECT_TRUE(Fails(Code::kNotFound, {"absent.so", "starts at the config's folder"},
                    Loading({"acme", folder.path() / "absent.so"})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"not a file"}, Loading({"acme", folder.path()})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"acme", "text.so", "not a shared library"},
                    Loading({"acme", folder.Write("text.so", "hello")})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"cut short"},
                    Loading({"acme", folder.Write("half.so", library.substr(0, 5000))})));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"path"}, Loading({.name = "../acme"})));
}

TEST(Loading, RefusesFaultyPluginsAndKeepsNothingOfThem) {
  const std::vector<std::tuple<std::string, Code, std::vector<std::string>>> faults = {
      {"NEWER_ABI", Code::kFailedPrecondition, {"needs plugin ABI 1.99", "offers 1.1"}},
      {"NO_ENTRY", Code::kInvalidArgument, {"od_plugin_query"}},
      {"UNDEFINED_SYMBOL", Code::kFailedPrecondition, {"FunctionThatNothingDefines"}},
      {"HALFWAY", Code::kUnavailable, {"no accelerator is plugged in"}},
      {"THROWS", Code::kInternal, {"thrown by init"}},
      {"BAD_SIGNATURE", Code::kInvalidArgument, {"expected ':' at column 10"}},
      {"REDEFINES", Code::kAlreadyExists, {"Relu", "std-ops"}},
  };
  for (auto [fault, code, words] : faults) {
    PluginConfig plugin = TestPlugin("faulty-" + fault);
    words.push_back(plugin.name);
    EXPECT_TRUE(Fails(code, words, Loading(plugin)));

    plugin.optional = true;
    ::testing::internal::CaptureStderr();
    const Runtime runtime(Config{.plugins = {plugin}});
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr(words[0]));
    EXPECT_EQ(NamesOf(runtime), NamesOf(Tuned()));
    EXPECT_TRUE(Fails(Code::kNotFound, {}, [&] { Graph(runtime).Add("RegisteredFirst"); }));
  }
}

TEST(Loading, OptionsReachThePlugin) {
  ::testing::internal::CaptureStderr();
  Loading(TestPlugin("vendor", {{"greeting", "good day"}}))();
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("vendor: good day"));
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"'greting'", "greeting, fuse"},
                    Loading(TestPlugin("vendor", {{"greting", "x"}}))));
}

TEST(Libraries, HostLinksNoBackend) {
  const ProcessResult needs = Shell("ldd " + kBuild + "/lib/libopdock.so");
  EXPECT_THAT(needs.output, HasSubstr("libc.so"));
  for (const char* backend : {"dnnl", "gomp", "cuda"}) {
    EXPECT_THAT(needs.output, Not(HasSubstr(std::string("lib") + backend)));
  }
}

TEST(Libraries, EachPluginExportsOneSymbolAndLinksNoHost) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(kBuild + "/lib/opdock")) {
    if (file.is_directory()) continue;
    const std::string path = "'" + file.path().string() + "'";
    EXPECT_EQ(Shell("nm -D --defined-only -j " + path).output, "od_plugin_query\n") << path;
    const std::string needs = Shell("ldd -r " + path + " | grep -v 'symbol: __.*san'").output;
    EXPECT_THAT(needs, HasSubstr("libc.so"));
    EXPECT_THAT(needs, Not(HasSubstr("libopdock")));
    EXPECT_THAT(needs, Not(HasSubstr("undefined symbol")));
    ++count;
  }
  EXPECT_GE(count, 3);
}

TEST(Libraries, PluginBuildsOnItsOwnAgainstTheInstalledApi) {
  const TempFolder folder;
  const std::string root = folder.path();
  folder.Write("CMakeLists.txt",
               "cmake_minimum_required(VERSION 3.25)\nproject(alone C)\n"
               "find_package(opdock REQUIRED)\n"
               "opdock_add_plugin(alone \"" OPDOCK_SOURCE_DIR "/tests/plugins/plain_c.c\")\n");
  const ProcessResult build = Shell(
      "cd " + root + " && cmake --install '" + kBuild + "' --component plugin-api --prefix p" +
      " && cmake -S . -B b -G Ninja -DCMAKE_PREFIX_PATH=$PWD/p && cmake --build b");
  ASSERT_EQ(build.status, 0) << build.output;
  const Runtime runtime(Config{.plugins = {{"alone", root + "/b/alone.so"}}});
  EXPECT_TRUE(Same(RunOp("Cube", {Floats({2})}, {}, runtime)[0], Floats({8})));
}

TEST(Loading, ANewRuntimeGetsTheBuildThatTheFileNowHolds) {
  const TempFolder folder;
  const auto path = folder.Write("tagger.so", ReadFile(TestPlugin("tagger-ONE").path));
  const Config config{.plugins = {{"tagger", path}}};
  const Runtime first(config);
  const Runtime same(config);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  rename(folder.Write("new.so", ReadFile(TestPlugin("tagger-TWO").path)), path);
  EXPECT_EQ(RunOp("Tag", {}, {}, Runtime(config))[0].scalar<int32_t>(), 2);
  EXPECT_EQ(RunOp("Tag", {}, {}, first)[0].scalar<int32_t>(), 1);
}

TEST(Loading, WritingOverAPluginsFileDoesNotReachItsCode) {
  const TempFolder folder;
  const auto path = folder.Write("tagger.so", ReadFile(TestPlugin("tagger-ONE").path));
  const Config config{.plugins = {{"tagger", path}}};
  const Runtime runtime(config);
  for (const std::string& content : {std::string(), ReadFile(TestPlugin("tagger-TWO").path)}) {
    folder.Write("tagger.so", content);
    EXPECT_EQ(RunOp("Tag", {}, {}, runtime)[0].scalar<int32_t>(), 1);
  }
  EXPECT_EQ(RunOp("Tag", {}, {}, Runtime(config))[0].scalar<int32_t>(), 2);
}

TEST(Loading, TheTunedPluginIsADefaultUnlessThePortableOneIsListed) {
  const TempFolder folder;
  const auto names = [&](std::string_view text) {
    return NamesOf(Runtime(Config::FromFile(folder.Write("config.toml", text))));
  };
  EXPECT_EQ(names("threads = 2"), NamesOf(Tuned()));
  EXPECT_EQ(NamesOf(Runtime(Config())), NamesOf(Tuned()));
  EXPECT_THAT(
      names("[[plugin]]\nname = 'cpu-portable'"),
      ::testing::ElementsAre("std-ops", "cpu-portable", "checkpoint", "cpu-linalg", "cpu-images"));
  EXPECT_THAT(names(ReadFile(OPDOCK_SOURCE_DIR "/configs/portable.toml")),
              ::testing::ElementsAre("std-ops", "checkpoint", "cpu-portable"));
}

}  // namespace
}  // namespace opdock::testing
