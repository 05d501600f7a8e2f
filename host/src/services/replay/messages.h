// What a runtime and the child process of a candidate build tell each other.
//
// The runtime sends a Setup, and then any number of Replays. The child answers each with Replies,
// of which the last is final. Both sides are one build of libopdock, so the format is not stable.
#pragma once

#include <opdock/session.h>

#include <unordered_map>

#include "memory/record.h"
#include "registry/plugin_file.h"
#include "services/replay/channel.h"
#include "services/replay/tally.h"

namespace opdock::internal {

struct Setup {
  Config config;  // complete
  // By plugin, the private copy to load in place of its path.
  std::map<std::string, SharedFile> copies;
  std::vector<std::string> fresh;  // the plugins whose builds are under test
  double tolerance = kDefaultTolerance;
  bool consults_reference = false;  // a difference counts only if cpu-portable's is one too
  bool wants_cases = true;
};

// An output of a kernel, or a variable that it wrote.
struct Result {
  Tensor value;
  std::string plugin;
};
// By a name such as "output 0 of 'relu'", which has several in a loop.
using Results = std::unordered_map<std::string, std::vector<Result>>;

// A run, the state in which it begins, and what the active builds made of it.
struct Replay {
  struct Port {
    std::string node;
    int index = 0;
  };
  struct Input {
    Port port;
    Tensor value;
    PathUse paths = PathUse::kNone;
  };

  std::shared_ptr<const std::string> graph_def;  // null for that of the last replay
  SessionOptions options;
  std::vector<Input> feeds;
  std::vector<Port> fetches;
  std::vector<std::string> targets;
  std::shared_ptr<RecordTable> records = std::make_shared<RecordTable>(/*is_scratch=*/true);

  Results expected;
  std::vector<KernelTally> active_kernels;
  std::chrono::nanoseconds active_time{};

  std::string case_of;  // a node: the reply that comes before its kernel is to hold its case
};

struct Reply {
  // Until the last, one comes before each kernel of a fresh build, and its divergence names that
  // node. So the runtime knows where the child was if it dies.
  bool is_final = true;
  Code code = Code::kOk;  // of a Setup
  std::string error;
  Comparison comparison;
  std::vector<std::string> accepted;  // differences that the reference excuses, as sentences
};

// These throw what the channel throws, and INVALID_ARGUMENT for bytes that are no such message.
template <class Message>
void Send(Channel& channel, const Message& message);
template <class Message>
Message Receive(Channel& channel);

}  // namespace opdock::internal
