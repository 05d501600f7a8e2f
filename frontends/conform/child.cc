#include "conform/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <opdock/error.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>
#include <utility>

namespace opdock::conform {
namespace {

// ASCII's unit and record separators.
constexpr char kEndOfField = '\x1f';
constexpr char kEndOfMessage = '\x1e';

void Send(int pipe, const Message& message) {
  std::string bytes;
  for (std::string field : message) {
    std::erase_if(field, [](char c) { return c == kEndOfField || c == kEndOfMessage; });
    bytes += field + kEndOfField;
  }
  bytes += kEndOfMessage;
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = write(pipe, rest.data(), rest.size());
    if (count < 0 && errno != EINTR) _exit(1);
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

[[noreturn]] void BeChild(const std::function<void(const Post&)>& work, int pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{};
  setrlimit(RLIMIT_CORE, &no_core_file);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // what a plugin prints stays out of the report
  try {
    work([&](const Message& message) { Send(pipe, message); });
    Send(pipe, {"finished"});
  } catch (const Error& error) {
    Send(pipe, {"threw", std::to_string(static_cast<int>(error.code())), error.what()});
  } catch (const std::exception& error) {
    Send(pipe, {"threw", std::to_string(OD_UNKNOWN), error.what()});
  }
  std::fflush(nullptr);
  _exit(0);
}

std::string Obituary(int status) {
  if (!WIFSIGNALED(status)) {
    return fmt::format("the process exits with status {}", WEXITSTATUS(status));
  }
  return fmt::format("crashes: {}{}", strsignal(WTERMSIG(status)),
                     WTERMSIG(status) == SIGSEGV ? ", as on any access past a buffer's end" : "");
}

}  // namespace

std::string RunInChild(const std::function<void(const Post&)>& work, const Post& receive,
                       double timeout) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) {
    throw Error(Code::kResourceExhausted, fmt::format("cannot fork: {}", std::strerror(errno)));
  }
  close(ends[child == 0 ? 0 : 1]);
  if (child == 0) BeChild(work, ends[1]);

  std::optional<Message> last_word;
  bool hangs = false;
  Message message(1);
  while (!last_word) {
    pollfd readable{.fd = ends[0], .events = POLLIN};
    const int ready = poll(&readable, 1, static_cast<int>(timeout * 1000));
    if (ready < 0 && errno == EINTR) continue;
    hangs = ready == 0;
    std::array<char, 4096> buffer{};
    const ssize_t count = ready > 0 ? read(ends[0], buffer.data(), buffer.size()) : 0;
    if (count <= 0) break;
    for (const char c : std::string_view(buffer.data(), count)) {
      if (c == kEndOfField) {
        message.emplace_back();
      } else if (c != kEndOfMessage) {
        message.back() += c;
      } else if (message[0] == "finished" || message[0] == "threw") {
        last_word = message;
      } else {
        receive(std::exchange(message, Message(1)));
      }
    }
  }
  close(ends[0]);
  if (hangs) kill(child, SIGKILL);
  int status = 0;
  waitpid(child, &status, 0);
  if (hangs) return fmt::format("hangs: no result after {} s", timeout);
  if (!last_word) return Obituary(status);
  if ((*last_word)[0] == "threw") throw Error(Code{std::stoi((*last_word)[1])}, (*last_word)[2]);
  return "";
}

}  // namespace opdock::conform
