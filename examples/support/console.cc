#include "console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <set>

namespace examples {
namespace {

constexpr size_t kLineWidth = 80;
constexpr int64_t kBarWidth = 24;
constexpr std::chrono::milliseconds kRedrawPeriod(200);

std::atomic<bool> interrupted = false;

}  // namespace

void Mute() {
  if (std::freopen("/dev/null", "w", stdout) == nullptr)
    throw std::runtime_error("cannot open /dev/null");
}

void PrintPlacement(const std::vector<opdock::Placement>& placements) {
  std::map<std::string, std::set<std::string>> ops_by_plugin;
  for (const opdock::Placement& placement : placements) {
    ops_by_plugin[placement.plugin.empty() ? "no plugin" : placement.plugin].insert(placement.op);
  }
  fmt::print("Who runs which ops:\n");
  for (const auto& [plugin, ops] : ops_by_plugin) {
    std::string line = fmt::format("  {:<13}", plugin);
    const size_t indent = line.size();
    for (const std::string& op : ops) {
      if (line.size() + 1 + op.size() > kLineWidth) {
        fmt::print("{}\n", line);
        line.assign(indent, ' ');
      }
      line += " " + op;
    }
    fmt::print("{}\n", line);
  }
}

Progress::Progress(int64_t total_steps, std::string unit)
    : total_steps_(total_steps), unit_(std::move(unit)), is_terminal_(isatty(STDOUT_FILENO) != 0) {}

Progress::~Progress() {
  if (is_line_open_) std::putchar('\n');
}

void Progress::Update(int64_t steps_done, float loss, int64_t items) {
  loss_sum_ += loss;
  ++steps_;
  items_ += items;
  const std::chrono::duration<double> elapsed = Clock::now() - since_;
  const bool is_due = is_terminal_ ? elapsed >= kRedrawPeriod
                                   : steps_done % std::max<int64_t>(total_steps_ / 10, 1) == 0;
  if (!is_due && steps_done != total_steps_) return;

  const std::string figures =
      fmt::format("step {}/{}  loss {:.4f}  {:.0f} {}/s", steps_done, total_steps_,
                  loss_sum_ / steps_, items_ / elapsed.count(), unit_);
  if (is_terminal_) {
    const std::string bar(kBarWidth * steps_done / total_steps_, '#');
    fmt::print("\r[{:.<{}}] {}\033[K", bar, kBarWidth, figures);
    if (steps_done == total_steps_) std::putchar('\n');
  } else {
    fmt::print("{}\n", figures);
  }
  std::fflush(stdout);
  is_line_open_ = is_terminal_ && steps_done != total_steps_;
  since_ = Clock::now();
  loss_sum_ = 0;
  steps_ = items_ = 0;
}

void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  fmt::print("Ctrl-C saves and stops.\n");
  std::fflush(stdout);
}

bool Interrupted() { return interrupted; }

}  // namespace examples
