// Swapping plugins under live sessions.

#include <thread>

#include "building.h"

namespace opdock::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::internal::CaptureStderr;
using ::testing::internal::GetCapturedStderr;

fs::path Build(const std::string& name) { return TestPlugin("tagger-" + name).path; }

int64_t EntriesIn(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), {});
}

// A session that has run both of the tagger's kernels.
struct Model {
  explicit Model(const Config& config) : runtime(config) { Run(); }

  int Run(const RunOptions& options = {}) {
    return session.Run({}, {tag, square}, {}, options)[0].scalar<int>();
  }

  Runtime runtime;
  Graph graph{runtime};
  Session session{graph};
  Output tag = graph.Add("Tag");
  Output square = graph.Add("Square", {Scalar(graph, 3.0F)}, {}, "square");
};

class Swapping : public ::testing::Test {
 protected:
  // Writes over the file in place, as `cp` does.
  void Deliver(const std::string& build) const {
    folder_.Write("tagger.so", ReadFile(Build(build)));
  }

  TempFolder folder_;
  fs::path library_ = folder_.Write("tagger.so", ReadFile(Build("ONE")));
  Config config_{.plugins = {{.name = "tagger", .path = library_, .watch = true}}};
  Config unwatched_{.plugins = {{.name = "tagger", .path = Build("ONE")}}};
};

TEST_F(Swapping, SwapsReportsAndRollsBack) {
  Model model(unwatched_);
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"no earlier build"},
                    [&] { model.runtime.RollBack("tagger"); }));
  Deliver("TWO");
  CaptureStderr();
  model.runtime.Swap("tagger", library_);
  EXPECT_THAT(GetCapturedStderr(),
              HasSubstr("'tagger' swapped to build " + BuildIdOf(Build("TWO"))));
  std::map<std::string, std::string> builds;
  EXPECT_EQ(model.Run({.builds = &builds}), 2);
  EXPECT_THAT(builds, ::testing::ElementsAre(std::pair("tagger", BuildIdOf(Build("TWO")))));
  EXPECT_EQ(model.graph.Add("Tag").output(0).shape(), Shape());

  Deliver("ONE");
  model.runtime.Swap("tagger");
  EXPECT_EQ(model.Run(), 1);
  fs::remove(library_);
  model.runtime.RollBack("tagger");
  EXPECT_EQ(model.Run(), 2);
}

TEST_F(Swapping, BadBuildsAreRefusedAndTheOldOneStays) {
  Model model(unwatched_);
  const std::string whole = ReadFile(Build("TWO"));
  const std::string half = whole.substr(0, whole.size() / 2);
  const std::vector<std::tuple<fs::path, Code, std::string>> cases = {
      {folder_.Write("short.so", half), Code::kInvalidArgument, "cut short"},
      {folder_.Write("holes.so", half + std::string(whole.size() - half.size(), '\0')),
       Code::kInvalidArgument, "half written"},
      {folder_.path() / "absent.so", Code::kNotFound, "absent.so"},
      {TestPlugin("faulty-HALFWAY").path, Code::kUnavailable, "no accelerator"},
      {TestPlugin("plain-c").path, Code::kFailedPrecondition, "op Tag is in use"},
      {Build("SANITIZED"), Code::kFailedPrecondition, "-fsanitize=hwaddress"},
      {Build("NO_KERNEL"), Code::kFailedPrecondition, "node 'square' (Square)"},
      {Build("NEW_SIGNATURE"), Code::kFailedPrecondition, "signature"},
  };
  for (const auto& [library, code, reason] : cases) {
    CaptureStderr();
    EXPECT_TRUE(Fails(code, {reason}, [&] { model.runtime.Swap("tagger", library); }));
    const std::string log = GetCapturedStderr();
    EXPECT_THAT(log, AllOf(HasSubstr("'tagger' kept"), HasSubstr(reason)));
    EXPECT_EQ(std::ranges::count(log, '\n'), 1);
    EXPECT_EQ(model.Run(), 1);
  }
  EXPECT_EQ(EntriesIn(folder_.path()), 3);
}

TEST_F(Swapping, WatchedFileIsSwappedInOrRefused) {
  Model model(config_);
  Deliver("TWO");
  model.runtime.WaitForBuild("tagger", BuildIdOf(library_), 60s);
  EXPECT_EQ(model.Run(), 2);
  Deliver("NO_KERNEL");
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"was refused", "Square"},
                    [&] { model.runtime.WaitForBuild("tagger", BuildIdOf(library_), 60s); }));
  EXPECT_TRUE(Fails(Code::kDeadlineExceeded, {BuildIdOf(Build("TWO"))},
                    [&] { model.runtime.WaitForBuild("tagger", "0123", 1ms); }));
  EXPECT_EQ(model.Run(), 2);
}

TEST_F(Swapping, WatchedConfigIsAppliedWhenItsLinkTurns) {
  const auto turn_to = [&](const std::string& build) {
    const fs::path file =
        folder_.Write(build + ".toml", "watch = true\n[[plugin]]\nname = 'tagger'\npath = '" +
                                           Build(build).string() + "'");
    fs::create_symlink(file, folder_.path() / "next");
    fs::rename(folder_.path() / "next", folder_.path() / "live.toml");
  };
  turn_to("ONE");
  Model model(Config::FromFile(folder_.path() / "live.toml"));
  turn_to("TWO");
  model.runtime.WaitForBuild("tagger", BuildIdOf(Build("TWO")), 60s);
  EXPECT_EQ(model.Run(), 2);
}

TEST_F(Swapping, NewConfigMovesNodesOrIsRefused) {
  Model model(unwatched_);
  Config changed = unwatched_;
  changed.rules = {{{"Square"}, {}, "cpu-portable"}};
  model.runtime.Apply(changed);
  std::map<std::string, std::string> builds;
  model.Run({.builds = &builds});
  EXPECT_TRUE(builds.contains("cpu-portable"));

  changed.threads = model.runtime.threads() + 1;
  EXPECT_TRUE(Fails(Code::kInvalidArgument, {"threads"}, [&] { model.runtime.Apply(changed); }));
  EXPECT_TRUE(Fails(Code::kFailedPrecondition, {"Tag"}, [&] { model.runtime.Apply({}); }));
  EXPECT_EQ(model.Run(), 1);
}

TEST_F(Swapping, RunInFlightFinishesOnTheOldBuild) {
  Model model(unwatched_);
  Graph& graph = model.graph;
  const Attrs of_floats = {{"dtype", DType::kFloat32}, {"shape", Shape()}};
  const auto give = [&](Output accumulator) {
    return graph.Add("AccumulatorApplyGradient",
                     {accumulator, Scalar(graph, int64_t{9}), Scalar(graph, 1.0F)});
  };
  const auto take = [&](Output accumulator) {
    return graph.Add("AccumulatorTakeGradient", {accumulator, Scalar(graph, 1)},
                     {{"dtype", DType::kFloat32}});
  };
  const Output started = graph.Add("ConditionalAccumulator", {}, of_floats);
  const Output released = graph.Add("ConditionalAccumulator", {}, of_floats);
  const Output late_tag = After(graph, take(released), "Tag", {});
  const std::jthread run(
      [&] { EXPECT_EQ(model.session.Run({}, {late_tag}, {give(started)})[0].scalar<int>(), 1); });
  model.session.Run({}, {}, {take(started)});
  for (int i = 0; i < 3; ++i) model.runtime.Swap("tagger", Build("TWO"));
  EXPECT_EQ(model.Run(), 2);
  model.session.Run({}, {}, {give(released)});
}

// Noisy gradient descent on |w|^2, with the tagger's kernels in each step.
struct Training : Model {
  using Model::Model;

  Output weights = Variable(graph, session, Random(DType::kFloat32, {64}, 1));
  Output value = Read(graph, weights);
  Output noise = graph.Add("RandomStandardNormal", {graph.Add("Shape", {value})},
                           {{"dtype", DType::kFloat32}, {"seed", 1}});
  Output loss = graph.Add("Square", {graph.Add("Square", {graph.Add("Sub", {value, noise})})});
  Operation step =
      graph.Add("ResourceApplyGradientDescent",
                {weights, Scalar(graph, 1e-5F), graph.AddGradients({loss}, {value})[0]});
  Output second_tag = After(graph, loss.operation(), "Tag", {});
  Output other_tag = After(graph, graph.Add("Square", {value}), "Tag", {});
};

TEST_F(Swapping, ThousandSwapsLoseNoRunAndLeakNothing) {
  Deliver("TWO");
  Training swapped(unwatched_);
  const auto footprint = [&] {
    const std::string maps = ReadFile("/proc/self/maps");
    int mappings = 0;
    for (size_t at = 0; (at = maps.find("tagger", at + 1)) != std::string::npos;) ++mappings;
    // The test's own threads may linger for a moment after they are joined.
    int threads = 0;
    for (const fs::directory_entry& task : fs::directory_iterator("/proc/self/task")) {
      threads += ReadFile(task.path() / "comm").starts_with("opdock") ? 1 : 0;
    }
    return std::tuple(mappings, EntriesIn("/proc/self/fd"), threads);
  };
  const auto swap_many = [&](int count) {
    int steps = 0;
    std::vector<std::jthread> threads;
    threads.emplace_back([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++steps)
        swapped.session.Run({}, {swapped.second_tag}, {swapped.step});
    });
    while (threads.size() < 4) {
      threads.emplace_back([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const auto tags = swapped.session.Run({}, {swapped.tag, swapped.other_tag});
          ASSERT_TRUE(Same(tags[0], tags[1]));
        }
      });
    }
    for (int i = 0; i < count; ++i)
      swapped.runtime.Swap("tagger", i % 2 == 0 ? library_ : Build("ONE"));
    threads.clear();
    return steps;
  };
  CaptureStderr();
  int steps = swap_many(10);
  const auto early = footprint();
  steps += swap_many(990);
  EXPECT_EQ(footprint(), early);
  GetCapturedStderr();

  Training unswapped(unwatched_);
  for (int i = 0; i < steps; ++i) unswapped.session.Run({}, {}, {unswapped.step});
  EXPECT_GT(steps, 1000);
  EXPECT_TRUE(Same(swapped.session.Run({}, {swapped.value})[0],
                   unswapped.session.Run({}, {unswapped.value})[0]));
}

}  // namespace
}  // namespace opdock::testing
