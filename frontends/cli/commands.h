// The program's commands. Each returns the exit status, or throws an Error.
#pragma once

#include <opdock/opdock.h>

namespace opdock::cli {

struct ModelOptions {
  std::string model;
  std::vector<std::string> tags;
  std::string signature;
  std::vector<std::string> feeds;  // NAME=FILE.npy or FILE.npz; `explain` takes a bare NAME
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
  std::vector<std::string> initializers;
  std::string restore;
  std::string save;
  std::string out;
  std::string profile;
  int64_t steps = 1;
  double timeout = 0;  // of each run, in seconds; 0 means none
  bool as_dot = false;
  bool shows_passes = false;
  bool shows_program = false;

  // For seeded inputs.
  std::vector<std::string> shapes;  // NAME=SIZE,...
  int64_t batch = 1;
  unsigned seed = 0;

  double seconds = 2;  // for `bench`
  int callers = 1;
  std::string against;  // for `compare`
  double tolerance = kDefaultTolerance;
};

struct CheckpointOptions {
  std::string path;                 // a V2 prefix, a V1 file or a pattern of V1 files
  std::string other;                // for `diff`
  std::vector<std::string> inputs;  // for `merge`
  bool moves = false;
  bool replaces = false;
  std::string name;
  std::string slice;
  std::string out;
  int64_t limit = 100;  // on the elements that `show` prints
};

int ListPlugins(const Runtime& runtime, bool as_json);
int Explain(const Runtime& runtime, const ModelOptions& options, bool as_json);
int Show(const Runtime& runtime, const ModelOptions& options);
int Run(const Runtime& runtime, const ModelOptions& options);
int Export(const Runtime& runtime, const ModelOptions& options);
int Bench(const Runtime& runtime, const ModelOptions& options);
int Compare(const Runtime& runtime, const ModelOptions& options);

struct TuneOptions {
  std::string goal = "latency";  // or "throughput"
  int callers = 0;               // 0: one for latency, and one for each thread for throughput
  double seconds = 60;
  bool narrows = false;
  std::optional<double> tolerance;
};
// It forks, so the process must have no runtime. An empty `config` means $OPDOCK_CONFIG.
int Tune(const std::string& config, const ModelOptions& model, const TuneOptions& options);

struct NewPluginOptions {
  std::string name;
  std::string folder;
  bool in_c = false;
};
int NewPlugin(const NewPluginOptions& options);

// Replaces this process with the server.
int Serve(const std::string& config, std::vector<std::string> arguments);

int ListCheckpoint(const Runtime& runtime, const CheckpointOptions& options);
int ShowTensor(const Runtime& runtime, const CheckpointOptions& options);
int VerifyCheckpoint(const Runtime& runtime, const CheckpointOptions& options);
int MergeCheckpoints(const Runtime& runtime, const CheckpointOptions& options);
int DiffCheckpoints(const Runtime& runtime, const CheckpointOptions& options);

}  // namespace opdock::cli
