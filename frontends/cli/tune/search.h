// The search for the fastest config.
#pragma once

#include "tune/choices.h"
#include "tune/speedup.h"

namespace opdock::cli {

struct Outcome {
  Candidate chosen;                      // the default, unless a gain was confirmed
  std::optional<Speedup> speedup;        // of the search's best, over pairs of fresh processes
  std::vector<std::string> unconfirmed;  // the labels of that best, if it is not the one chosen
  double default_seconds = 0;            // for a run
  double chosen_seconds = 0;
  int callers = 0;
  bool is_complete = false;         // or else the time ran out before every choice was tried
  std::vector<std::string> trials;  // a line for each
};

// Prints its progress to standard error. Throws if the model runs under no default.
Outcome Search(const Config& given, const ModelOptions& model, const TuneOptions& options);

// Such as "1.31x (1.28x to 1.35x)".
std::string SpeedupText(const Speedup& speedup);
// Such as "1.25 ms a run", or "800 runs/s".
std::string SpeedText(double seconds, const TuneOptions& options);

}  // namespace opdock::cli
