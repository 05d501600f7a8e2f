// What an example shows while it trains, and how it hears Ctrl-C.
#pragma once

#include <opdock/session.h>

#include <chrono>

namespace examples {

// Drops what the process prints from now on, except to standard error.
void Mute();

// Lists, for each plugin, the ops that it runs.
void PrintPlacement(const std::vector<opdock::Placement>& placements);

// A bar on a terminal, and otherwise a line for each tenth of the steps.
class Progress {
 public:
  // `unit` names what is counted, such as "images".
  Progress(int64_t total_steps, std::string unit);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Shows the mean loss and the speed since it last showed them.
  void Update(int64_t steps_done, float loss, int64_t items);

 private:
  using Clock = std::chrono::steady_clock;

  int64_t total_steps_;
  std::string unit_;
  bool is_terminal_;
  bool is_line_open_ = false;
  Clock::time_point since_ = Clock::now();
  double loss_sum_ = 0;
  int64_t steps_ = 0;
  int64_t items_ = 0;
};

// After this, the first SIGINT or SIGTERM only makes Interrupted true. A second ends the program.
void CatchInterrupts();
bool Interrupted();

}  // namespace examples
