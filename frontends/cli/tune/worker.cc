// The parent and the child talk over a socket. A request is a verb and its arguments. An answer is
// a status code, and then the values or the error's message.

#include "tune/worker.h"

#include <fmt/format.h>
#include <opdock/serialized.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <csignal>
#include <cstring>
#include <sstream>

namespace opdock::cli {
namespace {

using Message = std::vector<std::string>;

// A peer that is gone shows in the next Receive.
void Send(int socket, const Message& message) {
  std::string bytes;
  const auto add_size = [&](size_t size) {
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
  };
  add_size(message.size());
  for (const std::string& field : message) {
    add_size(field.size());
    bytes += field;
  }
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(send(socket, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) return;
    rest.remove_prefix(count);
  }
}

bool ReadBytes(int socket, void* into, size_t size, Clock::time_point deadline) {
  for (std::span rest(static_cast<char*>(into), size); !rest.empty();) {
    const Seconds left = std::min<Seconds>(deadline - Clock::now(), std::chrono::hours(1));
    if (left.count() <= 0) return false;
    pollfd readable{.fd = socket, .events = POLLIN};
    if (poll(&readable, 1, static_cast<int>(left.count() * 1000) + 1) <= 0) continue;
    const ssize_t count = TEMP_FAILURE_RETRY(read(socket, rest.data(), rest.size()));
    if (count <= 0) return false;
    rest = rest.subspan(count);
  }
  return true;
}

// Empty if the peer is gone, or at the deadline.
Message Receive(int socket, Clock::time_point deadline = Clock::time_point::max()) {
  size_t size = 0;
  if (!ReadBytes(socket, &size, sizeof size, deadline)) return {};
  Message message(size);
  for (std::string& field : message) {
    if (!ReadBytes(socket, &size, sizeof size, deadline)) return {};
    field.resize(size);
    if (!ReadBytes(socket, field.data(), size, deadline)) return {};
  }
  return message;
}

// Without what a deployment does beside its runs.
Config ForTiming(Config config) {
  config.watched_file.clear();
  config.profile.clear();
  config.shadow.reset();
  for (PluginConfig& plugin : config.plugins) plugin.watch = false;
  return config;
}

// The child's side of each of Worker's requests.
class Child {
 public:
  Child(const Config& config, const Config& reference, const ModelOptions& model)
      : config_(ForTiming(config)), reference_(ForTiming(reference)), model_(model) {}

  Message Answer(const Message& request) try {
    Message answer = Serve(request);
    answer.insert(answer.begin(), std::to_string(OD_OK));
    return answer;
  } catch (const Error& error) {
    return {std::to_string(static_cast<int>(error.code())), error.what()};
  } catch (const std::exception& error) {
    return {std::to_string(OD_UNKNOWN), error.what()};
  }

 private:
  Message Serve(const Message& request) {
    const std::string& verb = request[0];
    if (verb == "plugins") return LoadPlugins(static_cast<LogLevel>(std::stoi(request[1])));
    if (verb == "run") return LoadAndRun();
    if (verb == "trace") return Trace();
    if (verb == "compare") return CompareNodes(std::stod(request[1]));
    return Time(Seconds(std::stod(request[1])), std::stoi(request[2]));
  }

  Message LoadPlugins(LogLevel shown) {
    SetLogLevel(shown);
    runtime_.emplace(config_);
    Message answer = {std::to_string(runtime_->threads())};
    for (const PluginInfo& plugin : runtime_->Plugins()) {
      const std::string kernels = fmt::format("{}", fmt::join(plugin.kernel_ops, " "));
      answer.insert(answer.end(), {plugin.name, plugin.path.string(), kernels});
    }
    return answer;
  }

  Message LoadAndRun() {
    constexpr int kFirstRunOnProgram = 4;
    job_.emplace(*runtime_, model_, Unfed::kSeed);
    Message answer;
    for (int run = 1; run <= kFirstRunOnProgram; ++run) {
      const std::vector<Tensor> results = job_->Run();
      if (run != 1 && run != kFirstRunOnProgram) continue;
      for (size_t i = 0; i < results.size(); ++i) {
        const DType dtype = results[i].dtype();
        if (dtype == DType::kResource || dtype == DType::kVariant) continue;
        answer.insert(answer.end(), {job_->labels[i], SerializeAttrValue(results[i])});
      }
    }
    return answer;
  }

  Message Trace() {
    std::vector<Span> spans;
    job_->Run({.trace = &spans});
    std::map<std::pair<std::string, std::string>, Seconds> totals;
    for (const Span& span : spans) {
      if (!span.op.empty()) totals[{span.op, span.plugin}] += span.duration;
    }
    Message answer;
    for (const auto& [step, total] : totals)
      answer.insert(answer.end(), {step.first, step.second, fmt::to_string(total.count())});
    return answer;
  }

  Message CompareNodes(double tolerance) {
    const Comparison comparison = job_->model.session().Compare(
        reference_, job_->feeds, job_->fetches, job_->targets, tolerance);
    if (!comparison.divergence) return {};
    const Divergence& divergence = *comparison.divergence;
    throw Error(Code::kFailedPrecondition,
                fmt::format("node '{}' ({}) differs by {:.2g}, over the tolerance of {}",
                            divergence.node, divergence.op, divergence.difference, tolerance));
  }

  Message Time(Seconds duration, int callers) {
    const Clock::time_point start = Clock::now();
    const std::vector<double> latencies = TimeRuns(*job_, duration, callers);
    const Seconds elapsed = Clock::now() - start;
    const double median = latencies[(latencies.size() - 1) / 2] / 1e6;
    const double per_run = elapsed.count() / static_cast<double>(latencies.size());
    return {fmt::to_string(median), fmt::to_string(per_run)};
  }

  const Config config_;
  const Config reference_;
  const ModelOptions& model_;
  std::optional<Runtime> runtime_;
  std::optional<Job> job_;
};

[[noreturn]] void BeChild(Child& child, int socket, pid_t parent) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // what a plugin prints stays out of the report
  for (Message request = Receive(socket); !request.empty(); request = Receive(socket))
    Send(socket, child.Answer(request));
  _exit(0);
}

}  // namespace

Worker::Worker(const Config& config, const Config& reference, const ModelOptions& model,
               const TimeLimits& limits)
    : limits_(limits) {
  Child child(config, reference, model);
  const pid_t parent = getpid();
  std::array<int, 2> ends = {-1, -1};
  std::fflush(nullptr);
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0) child_ = fork();
  if (child_ == 0) BeChild(child, ends[1], parent);
  const int error = errno;
  close(ends[1]);
  socket_ = ends[0];
  if (child_ < 0) {
    close(socket_);
    throw Error(Code::kResourceExhausted, fmt::format("cannot fork: {}", std::strerror(error)));
  }
  // In a group of its own, it is stopped and killed with whatever it starts.
  setpgid(child_, child_);
}

Worker::~Worker() {
  Reap();
  close(socket_);
}

int Worker::Reap() {
  int status = 0;
  if (child_ < 0) return status;
  kill(-child_, SIGKILL);
  kill(child_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child_, &status, 0));
  child_ = -1;
  return status;
}

Message Worker::Ask(const Message& request) {
  assert(child_ > 0);
  const auto patience = std::chrono::duration_cast<Clock::duration>(limits_.patience);
  const Clock::time_point deadline = std::min(Clock::now() + patience, limits_.end);
  kill(-child_, SIGCONT);
  Send(socket_, request);
  Message answer = Receive(socket_, deadline);
  if (answer.empty()) {
    const bool is_late = Clock::now() >= deadline;
    const int status = Reap();
    if (is_late && deadline == limits_.end) throw OutOfTime();
    if (is_late) {
      throw Error(Code::kDeadlineExceeded,
                  fmt::format("it gives no answer in {:.1f} s", limits_.patience.count()));
    }
    if (WIFSIGNALED(status))
      throw Error(Code::kInternal, fmt::format("it crashes: {}", strsignal(WTERMSIG(status))));
    throw Error(Code::kInternal, fmt::format("it exits with status {}", WEXITSTATUS(status)));
  }
  kill(-child_, SIGSTOP);
  if (const Code code{std::stoi(answer[0])}; code != Code::kOk) throw Error(code, answer[1]);
  answer.erase(answer.begin());
  return answer;
}

RuntimeReport Worker::LoadPlugins(LogLevel shown) {
  const Message answer = Ask({"plugins", std::to_string(static_cast<int>(shown))});
  RuntimeReport report{.threads = std::stoi(answer[0])};
  for (size_t i = 1; i < answer.size(); i += 3) {
    PluginInfo plugin{.name = answer[i], .path = answer[i + 1]};
    std::istringstream kernels(answer[i + 2]);
    for (std::string op; kernels >> op;) plugin.kernel_ops.push_back(op);
    report.plugins.push_back(std::move(plugin));
  }
  return report;
}

std::vector<Result> Worker::LoadAndRun() {
  const Message answer = Ask({"run"});
  std::vector<Result> results;
  for (size_t i = 0; i < answer.size(); i += 2)
    results.push_back({answer[i], ParseAttrValue(answer[i + 1]).tensors()[0]});
  return results;
}

std::vector<StepCost> Worker::Trace() {
  const Message answer = Ask({"trace"});
  std::vector<StepCost> costs;
  for (size_t i = 0; i < answer.size(); i += 3)
    costs.push_back({answer[i], answer[i + 1], std::stod(answer[i + 2])});
  return costs;
}

void Worker::CompareNodes(double tolerance) { Ask({"compare", fmt::to_string(tolerance)}); }

double Worker::Time(Seconds duration, int callers, bool for_throughput) {
  const Message answer = Ask({"time", fmt::to_string(duration.count()), std::to_string(callers)});
  return std::stod(answer[for_throughput ? 1 : 0]);
}

}  // namespace opdock::cli
