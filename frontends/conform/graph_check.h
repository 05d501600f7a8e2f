// Judging a graph that a plugin claims, over the life of a session.
#pragma once

#include "conform/checks.h"

namespace opdock::conform {

struct GraphCheck {
  Random random;  // draws the inputs of the later runs
  bool fences = true;
  bool goes_large = false;  // one run has a batch that takes an input past 2^16 elements
};

bool CanGoLarge(const Case& test);

// Runs it on the plugin and on the reference while its feeds, shapes and variables change. Says
// what went wrong first, or nothing.
std::string FindFault(Harness& harness, const Case& test, GraphCheck check);
// The same for runs of one session that overlap.
std::string FindRace(Harness& harness, const Case& test, Random random);

// A graph in which `find` still finds a fault, and from which no node and no fetch can be taken
// without losing it.
Case Shrink(Case test, const Runtime& reference, const std::function<bool(const Case&)>& find);

}  // namespace opdock::conform
