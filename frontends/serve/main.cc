// The program that `opdock serve` starts. It exits with 0 after SIGTERM or SIGINT, with 1 if it
// cannot start, and with 2 for wrong usage.

#include <opdock/log.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "serve/flags.h"
#include "serve/server.h"

namespace opdock::serve {
namespace {

sem_t stop_request;
std::atomic<bool> has_requests_to_finish = false;

// Before the ports are open there is nothing to finish, and a second signal does not wait either.
void OnSignal(int /*number*/) {
  if (!has_requests_to_finish.exchange(false)) _exit(0);
  sem_post(&stop_request);
}

void PrepareProcess() {
  sem_init(&stop_request, 0, 0);
  struct sigaction action{};
  action.sa_handler = OnSignal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  sigaction(SIGINT, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  // The usual soft limit is lower than that on connections.
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

void Serve(const Settings& settings) {
  PrepareProcess();
  Server server(settings);
  has_requests_to_finish = true;
  server.OpenPorts();
  while (sem_wait(&stop_request) != 0) {
  }
  Log(LogLevel::kNotice, "stopping, once the accepted requests are answered");
}

}  // namespace
}  // namespace opdock::serve

int main(int argc, char** argv) {
  try {
    opdock::serve::Serve(opdock::serve::ParseFlags(argc, argv));
    return 0;
  } catch (...) {
    opdock::Log(opdock::LogLevel::kError, opdock::serve::CurrentStatus().message);
    return 1;
  }
}
