// The cases of random graphs for a plugin's claimers.
#pragma once

#include "conform/suite.h"

namespace opdock::conform {

// One for each op that a claimer might take. `recipes` give the first node of graphs, and must
// outlive the jobs.
std::vector<Job> RandomGraphJobs(Harness& harness, const std::vector<Recipe>& recipes);

}  // namespace opdock::conform
