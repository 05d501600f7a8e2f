// `opdock conform`: tests a plugin without its source. docs/conform.md is the manual.
//
//   recipe, sizes, terms, generator   make a test case from a line of text
//   trial                             runs a case in a runtime
//   suite                             lists the cases of an op
//   checks, gradient, hostile, leaks,
//   device                            judge one
//   claims, random_graph, graph_check show random graphs to claimers, and shrink those that fail
//   probe, watched_call, fence        watch the ABI
//   child                             survives crashes and hangs
//   report                            prints the table, and writes JUnit XML
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opdock::conform {

struct Options {
  std::string plugin;
  std::vector<std::string> plugin_options;  // KEY=VALUE
  std::string reference;                    // asked before cpu-portable
  std::vector<std::string> ops;             // patterns; none means all
  std::string only_case;                    // a pattern
  std::vector<std::string> case_files;
  std::string precision;
  std::string junit;
  uint64_t seed = 1;
  double timeout = 60;  // seconds for one case
  int graphs = 48;      // the most random graphs to check for one op
  bool timings = false;
  bool verbose = false;
  bool in_process = false;
};

// Returns the exit status.
int Run(const Options& options);

}  // namespace opdock::conform
