// Runs a graph, and holds the variables and other state of those runs.
#pragma once

#include <opdock/graph.h>

#include <atomic>
#include <chrono>

namespace opdock {

namespace internal {
class SessionState;
}

struct SessionOptions {
  int threads = 0;                       // at most this many of the runtime's; 0 means all
  std::chrono::milliseconds timeout{0};  // of runs that set none
  // How many devices of a name, such as "GPU", the session may use. By default, all.
  std::map<std::string, int> device_counts;
  // Whether a node runs elsewhere if its device string names a device that cannot run it.
  bool soft_placement = true;
};

// A node's time in a run, or a part of it that its kernel marked.
struct Span {
  std::string name;
  std::string op;  // empty for a part
  std::string plugin;
  std::chrono::steady_clock::time_point start;
  std::chrono::nanoseconds duration{};
  int thread = 0;  // the system's number for it
};

struct RunOptions {
  std::chrono::milliseconds timeout{0};  // 0 means none
  std::vector<Span>* trace = nullptr;    // if set, the run appends to it
  // If set, gets the build id of each plugin that serves the run, by the plugin's name.
  std::map<std::string, std::string>* builds = nullptr;
  // If set, the run ends with CANCELLED soon after this turns true. A signal handler may set it.
  const std::atomic<bool>* cancel = nullptr;
  // With `trace`: the caller runs all tasks that kernels share out, one after another. Each set of
  // them adds a span named "task" for each, and then one named "tasks" for all.
  bool traces_tasks = false;
};

// What the nodes of a loaded model may do with the paths in a fed string tensor.
enum class PathUse : uint8_t {
  kReadAndSave,
  kRead,
  kNone,  // for a value that came from the model itself
};

struct Feed {
  Output output;
  Tensor value;
  PathUse paths = PathUse::kReadAndSave;
};

// Who runs a node, and why.
struct Placement {
  struct Input {
    std::string node;
    std::string copy;  // such as "CPU to GPU:0", if the tensor must change memory on its way
  };

  std::string node;
  std::string op;
  std::string plugin;  // "host" for graph structure; empty if nothing can run the node
  std::string reason;
  std::string device;  // such as "GPU:0"; empty for the CPU
  std::vector<Input> inputs;
};

// What one of the planner's passes made of a run.
struct PassOutput {
  std::string pass;
  std::string graph;  // for people to read, with a line for each node
};

// Thread-safe: many threads may run at once, and the graph may grow meanwhile.
class Session {
 public:
  explicit Session(const Graph& graph, const SessionOptions& options = {});
  // A session on another graph of the same runtime, which shares the variables, tables and other
  // named state of `other`. Either may outlive the other.
  Session(const Graph& graph, const Session& other);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  // Computes the fetches and runs the targets. The first run of each combination of feeds, fetches
  // and targets makes its plan. If a node fails, the effects of the nodes before it remain. A run
  // that restores a checkpoint waits for the runs in progress, and holds back later ones.
  std::vector<Tensor> Run(const std::vector<Feed>& feeds, const std::vector<Output>& fetches,
                          const std::vector<Operation>& targets = {},
                          const RunOptions& options = {});

  // Where each node of such a run would go. It runs nothing, and lists nodes that cannot run
  // instead of failing.
  std::vector<Placement> Explain(const std::vector<Output>& feeds,
                                 const std::vector<Output>& fetches,
                                 const std::vector<Operation>& targets = {});
  // Likewise, the graph of such a run after each of the planner's passes, in their order.
  std::vector<PassOutput> ExplainPasses(const std::vector<Output>& feeds,
                                        const std::vector<Output>& fetches,
                                        const std::vector<Operation>& targets = {});

  // The program that the last such runs have left, for people to read: its steps, their shapes and
  // its arena. It is empty if there is none; the third run makes one.
  std::string ExplainProgram(const std::vector<Feed>& feeds, const std::vector<Output>& fetches,
                             const std::vector<Operation>& targets = {});

  // Rehearses a run on copies of the session's state, once with the runtime's plugins and once, in
  // a child process, with those of `against`. No variable and no file changes. Throws if the
  // runtime's own side fails, or `against` does not load.
  Comparison Compare(const Config& against, const std::vector<Feed>& feeds,
                     const std::vector<Output>& fetches, const std::vector<Operation>& targets = {},
                     double tolerance = kDefaultTolerance);

  // Ends runs in progress with CANCELLED and waits for them. Later runs fail.
  void Close();

 private:
  friend class Model;
  std::shared_ptr<internal::RuntimeState> runtime_;
  std::unique_ptr<internal::SessionState> state_;
};

}  // namespace opdock
