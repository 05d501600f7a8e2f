// Which cases there are. They come in units: an op, or one of the parts named here.
#pragma once

#include <functional>

#include "conform/checks.h"

namespace opdock::conform {

inline constexpr const char* kDevices = "devices";
inline constexpr const char* kUnloading = "unloading";

struct Job {
  std::string name;  // such as "Conv2D/2/float/empty", for the op's second recipe
  std::function<Verdict(const Announce&)> run;
};

class Suite {
 public:
  // Reads the files that the options name.
  explicit Suite(const Options& options);

  // Those that the options select, without kUnloading.
  std::vector<std::string> Units(const Harness& harness) const;
  // The same every time. The jobs refer to the harness and to the suite.
  std::vector<Job> Jobs(Harness& harness, const std::string& unit) const;
  // Loads the plugin, runs a case of each unit, and unloads it, twice.
  Verdict CheckUnloading(const std::vector<std::string>& units) const;

 private:
  std::vector<Recipe> RecipesFor(const Harness& harness, const std::string& op) const;

  const Options& options_;
  std::vector<Recipe> recipes_;
  std::vector<std::filesystem::path> saved_cases_;
};

// Adds what the probe saw, which explains more than a wrong value does.
Verdict RunJob(Harness& harness, const Job& job, const Announce& announce);

bool Matches(const std::string& pattern, const std::string& name);

}  // namespace opdock::conform
