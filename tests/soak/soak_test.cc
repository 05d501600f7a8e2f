// Eight threads do everything at once on one runtime, for OPDOCK_SOAK_SECONDS or else five.

#include <opdock/train.h>

#include <fstream>
#include <random>
#include <thread>

#include "host/building.h"

namespace opdock::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

double ResidentMegabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

double Median(std::span<const double> samples) {
  std::vector<double> sorted(samples.begin(), samples.end());
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

void Require(bool condition, const char* problem) {
  if (!condition) throw std::runtime_error(problem);
}

Output NeverReady(Graph& graph) {
  const Output accumulator =
      graph.Add("ConditionalAccumulator", {}, {{"dtype", DType::kFloat32}, {"shape", Shape()}});
  return graph.Add("AccumulatorTakeGradient", {accumulator, Scalar(graph, 1)},
                   {{"dtype", DType::kFloat32}});
}

// A chain of additions that one thread lengthens while another runs it.
struct Chain {
  explicit Chain(const Runtime& runtime) : graph(runtime) {}

  void RunToEnd() {
    const std::vector<Operation> nodes = graph.Operations();
    const Tensor sum = session.Run({{x, Tensor::Scalar(1.0F)}}, {nodes.back()})[0];
    Require(sum.scalar<float>() == static_cast<float>(nodes.size()), "a chain has a wrong sum");
  }

  Graph graph;
  Session session{graph};
  Output x = Input(graph);
};

// Each public method is one round of an activity, and throws if its result is wrong.
class Activities {
 public:
  explicit Activities(const Runtime& runtime) : runtime_(runtime) {
    saver_.RestoreOrInitialize(session_);
  }

  void Infer(int64_t round) {
    const Shape shape = {1 + round % 3, 3 + round % 29, 3 + round % 31, 16};
    Tensor image(DType::kFloat32, shape);
    std::ranges::fill(image.mutable_values<float>(), 1.0F);
    const std::vector<Tensor> results =
        session_.Run({{image_, image}}, {features_, tag_, second_tag_});
    for (const float value : results[0].values<float>())
      Require(std::abs(value - 144) < 1e-2, "a convolution is wrong");
    Require(Same(results[1], results[2]), "a run mixed two builds");
  }

  void TrainAndSave(int64_t round) {
    for (int i = 0; i < 20; ++i) session_.Run({}, {}, {training_.update});
    const std::vector<Tensor> saved = session_.Run({}, {weights_, training_.step});
    Require(saved[1].scalar<int64_t>() == 20 * (round + 1), "a training step was lost");
    saver_.Save(session_, round);
    Session restored(graph_);
    saver_.RestoreOrInitialize(restored);
    Require(Same(restored.Run({}, {weights_})[0], saved[0]), "a checkpoint has other values");
  }

  void Grow(int64_t round) {
    if (round % 100 == 99) {
      auto fresh = std::make_shared<Chain>(runtime_);
      const std::lock_guard lock(chain_mutex_);
      std::swap(chain_, fresh);
    }
    const std::shared_ptr<Chain> chain = this->chain();
    chain->graph.Add("Add", {chain->graph.Operations().back(), chain->x});
    chain->RunToEnd();
  }

  void RunGrowing(int64_t /*round*/) { chain()->RunToEnd(); }

  void Swap(int64_t round) {
    runtime_.Swap("tagger", TestPlugin(round % 2 == 0 ? "tagger-TWO" : "tagger-ONE").path);
    // The plugin that runs the convolutions.
    if (round % 20 == 1) runtime_.Swap(runtime_.Plugins().at(2).name);
    std::this_thread::sleep_for(100ms);  // no session opens or ends during a swap
  }

  void MissDeadline(int64_t /*round*/) {
    Require(Fails(Code::kDeadlineExceeded, {},
                  [&] { session_.Run({}, {never_}, {}, {.timeout = 2ms}); }),
            "a run outlived its deadline");
  }

  void Close(int64_t round) {
    Session session(graph_);
    const std::jthread closer([&] {
      std::this_thread::sleep_for(round % 20 * 100us);
      session.Close();
    });
    Require(Fails(Code::kCancelled, {}, [&] { session.Run({}, {never_}); }),
            "a run outlived its session");
  }

 private:
  std::shared_ptr<Chain> chain() {
    const std::lock_guard lock(chain_mutex_);
    return chain_;
  }

  Runtime runtime_;
  TempFolder folder_;
  Scope scope_{runtime_};
  Graph graph_ = scope_.graph();
  Session session_{graph_};

  Output image_ = Input(graph_);
  Output features_ = ops::Relu(
      scope_, ops::Conv2D(scope_, image_, Tensor::Of({3, 3, 16, 16}, std::vector<float>(2304, 1)),
                          {1, 1, 1, 1}, "VALID"));
  Output tag_ = graph_.Add("Tag");
  Output second_tag_ = After(graph_, features_.operation(), "Tag", {});
  Output never_ = NeverReady(graph_);

  train::Variables variables_;
  train::Variable weights_ =
      variables_.Add(scope_, "weights", train::GlorotUniform(scope_, {64, 64}, 1));
  train::Training training_ = train::Minimize(
      scope_, ops::L2Loss(scope_, ops::Sub(scope_, ops::MatMul(scope_, weights_, weights_), 1.0F)),
      variables_);
  train::Saver saver_{scope_, variables_, folder_.path()};

  std::mutex chain_mutex_;
  std::shared_ptr<Chain> chain_ = std::make_shared<Chain>(runtime_);
};

struct Worker {
  const char* name;
  void (Activities::*round)(int64_t);
  std::atomic<int64_t> rounds = 0;
};

// Returns samples of the memory in use.
std::vector<double> Soak(Activities& activities, std::chrono::seconds length) {
  std::array<Worker, 8> workers = {{{"inferences", &Activities::Infer},
                                    {"inferences", &Activities::Infer},
                                    {"saves", &Activities::TrainAndSave},
                                    {"added nodes", &Activities::Grow},
                                    {"runs of a growing graph", &Activities::RunGrowing},
                                    {"swaps", &Activities::Swap},
                                    {"deadlines", &Activities::MissDeadline},
                                    {"closes", &Activities::Close}}};
  std::vector<std::jthread> threads;
  threads.reserve(workers.size());
  for (Worker& worker : workers) {
    threads.emplace_back([&](const std::stop_token& stop) {
      do {
        ASSERT_NO_THROW((activities.*worker.round)(worker.rounds)) << worker.name;
        ++worker.rounds;
      } while (!stop.stop_requested() || worker.rounds < 3);
    });
  }
  std::vector<double> memory;
  for (const Clock::time_point end = Clock::now() + length;
       Clock::now() < end || memory.size() < 4;) {
    std::this_thread::sleep_for(250ms);
    memory.push_back(ResidentMegabytes());
  }
  threads.clear();  // a deadlock shows here
  for (const Worker& worker : workers) std::cout << worker.rounds << ' ' << worker.name << '\n';
  return memory;
}

TEST(Soak, NoRunFailsAndMemoryStaysFlat) {
  const char* seconds = std::getenv("OPDOCK_SOAK_SECONDS");
  const std::chrono::seconds length(seconds != nullptr ? std::stoi(seconds) : 5);
  SetLogLevel(LogLevel::kWarning);
  Config config = Config::FromEnvironment();
  config.threads = 3;
  config.plugins.insert(config.plugins.begin(),
                        {.name = "tagger", .path = TestPlugin("tagger-ONE").path});
  const Runtime runtime(config);
  const std::vector<double> memory = Soak(*std::make_unique<Activities>(runtime), length);

  const size_t quarter = memory.size() / 4;
  const double early = Median(std::span(memory).subspan(quarter, quarter));
  const double late = Median(std::span(memory).last(quarter));
  std::cout << early << " MB in the second quarter, " << late << " MB in the last\n";
  // In a short soak the caches are still filling.
  if (length >= 5min) {
    EXPECT_LT(late, 1.05 * early);
  }
  EXPECT_THAT(runtime.Status(), ::testing::HasSubstr("\"bytes\": 0,"));
}

}  // namespace
}  // namespace opdock::testing
