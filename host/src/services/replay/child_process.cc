#include "services/replay/child_process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/errors.h"
#include "registry/plugin.h"

namespace opdock::internal {
namespace {

std::filesystem::path HostLibrary() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&HostLibrary), &info);
  return HostFolder() / std::filesystem::path(info.dli_fname).filename();
}

// With a launcher's variables, the child would take the place of its parent in an MPI job.
std::vector<char*> ChildEnvironment() {
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    if (!text.starts_with("OMPI_") && !text.starts_with("PMI_") && !text.starts_with("PMIX_"))
      variables.push_back(*variable);
  }
  variables.push_back(nullptr);
  return variables;
}

// Returns errno, or 0. The child has a group of its own, so that what it starts ends with it, and
// what it prints goes to standard error.
int Spawn(std::string program, int socket, pid_t& pid) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, kChildSocket);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, kChildSocket + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  std::string library = HostLibrary();
  const std::array<char*, 3> arguments = {program.data(), library.data(), nullptr};
  const int error = posix_spawn(&pid, program.c_str(), &files, &attributes, arguments.data(),
                                ChildEnvironment().data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

ChildProcess::ChildProcess(std::stop_token stop) {
  const std::filesystem::path program = HostFolder() / "opdock/replay/opdock-replay";
  std::array<int, 2> sockets{};
  int error = 0;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0) {
    channel_.emplace(sockets[0], std::move(stop));
    error = Spawn(program, sockets[1], pid_);
    close(sockets[1]);
  } else {
    error = errno;
  }
  if (error == 0) return;
  Fail(Code::kFailedPrecondition,
       "cannot start {}, in which a candidate build runs: {}. Check opdock's installation, and "
       "the limits on processes and files",
       program.string(), std::generic_category().message(error));
}

bool ChildProcess::Collect(int options, int& status) {
  while (pid_ != 0) {
    const pid_t result = waitpid(pid_, &status, options);
    if (result == 0) return false;
    if (result > 0 || errno != EINTR) pid_ = 0;
  }
  return true;
}

void ChildProcess::Kill() {
  int status = 0;
  if (!is_ours() || Collect(WNOHANG, status)) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // it may have left its group
  Collect(0, status);
}

std::string ChildProcess::CauseOfEnd() {
  using namespace std::chrono_literals;
  const auto deadline = Channel::Clock::now() + 5s;
  int status = 0;
  while (!Collect(WNOHANG, status)) {
    if (Channel::Clock::now() > deadline) return "stopped answering";
    std::this_thread::sleep_for(200us);
  }
  if (WIFSIGNALED(status))
    return fmt::format("crashed ({})", TextOrEmpty(sigdescr_np(WTERMSIG(status))));
  if (WEXITSTATUS(status) != 0) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return "";
}

}  // namespace opdock::internal
