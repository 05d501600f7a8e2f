// Turns element-wise nodes into a formula, and adds them to a claim.
#pragma once

#include "formula/block_formula.h"
#include "fusion/fuser.h"

namespace tuned {

// Whether a builder takes this node. A Select brings along the comparison that only it reads.
bool HasFormula(const Fuser& fuser, int node);
// The Select that brings this node along, or kNone.
int SelectOf(const Fuser& fuser, int comparison);
// Whether this node splits a last axis in equal parts, all of whose readers have formulas.
bool SplitsForFormulas(const Fuser& fuser, int node);

// Whether this is a BroadcastTo of floats that only formulas read.
bool BroadcastsForFormulas(const Fuser& fuser, int node);

class FormulaBuilder {
 public:
  FormulaBuilder(const Fuser& fuser, Draft& draft) : fuser_(fuser), draft_(draft) {}

  // Comes first, if at all.
  void SetExtraInput(od_edge source);
  // Producers first.
  void Add(int node);
  void AddSplit(int node);
  // See fusion/summaries.h. An Any brings along the nodes that make its mask.
  void AddSummary(int node);
  // These two are for resource variables. Each one that is read must also be assigned.
  void AddRead(int node);
  void AddAssignment(int node);

  // Its outputs, which become the claim's, are the results that are read outside, or not at all.
  Formula Finish() &&;
  // Its output is that of the last node.
  Formula FinishChain() &&;

 private:
  int ValueOf(od_edge reader);
  // The same, and counts the use.
  int Use(od_edge reader);
  // The value that the variable of this node holds by now.
  int& VariableOf(int node);
  std::optional<int> AddActivation(int node);

  const Fuser& fuser_;
  Draft& draft_;
  Formula formula_;
  std::vector<int> nodes_;
  std::map<std::pair<int, int>, int> values_;  // by source
  std::map<int, int> inner_uses_;
  std::vector<int> summarizers_;  // the nodes of the formula's summaries
  std::map<int, int> variables_;  // their values, by the kernel's input
};

// Element-wise nodes that lead from `source` to the last of them. They may be none.
BlockFormula MakeBlockFormula(const Fuser& fuser, Draft& draft, od_edge source,
                              std::span<const int> nodes);

// As many nodes after this one as make one result of the same shape, and nothing else. It keeps
// clear of the nodes for which `is_taken` has a mark.
std::vector<int> FindEpilogue(const Fuser& fuser, int node, const std::vector<bool>& is_taken = {});

}  // namespace tuned
