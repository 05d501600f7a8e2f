// What `opdock conform` prints and writes.
#pragma once

#include <vector>

#include "conform/conform.h"
#include "conform/verdict.h"

namespace opdock::conform {

struct CaseResult {
  std::string name;
  std::string graph;
  Verdict verdict;
  double seconds = 0;
};

struct UnitResult {
  int Count(Verdict::Kind kind) const;
  bool has_failed() const { return Count(Verdict::Kind::kFailed) > 0; }
  // Whether the plugin gave a result in any case.
  bool is_tested() const;

  std::string name;
  std::vector<CaseResult> cases;
};

class Report {
 public:
  // Prints the head of the table.
  Report(const Options& options, const std::string& plugin, const std::vector<std::string>& units);

  void Add(UnitResult unit);
  // Prints the failures and the totals, and writes the XML. Returns the exit status.
  int Finish() const;

 private:
  std::string CommandFor(const CaseResult& result) const;
  // Why too little was tested for a pass, or nothing.
  std::string FindGap() const;
  void WriteJUnit() const;

  const Options& options_;
  size_t name_width_ = 4;
  std::vector<UnitResult> units_;
};

}  // namespace opdock::conform
