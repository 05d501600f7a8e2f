// The passes, which lead from a request to a plan. Each has a file or a folder, which begins with
// its contract, and a test of the same name in tests/minimal-host/passes/. The list in pipeline.cc
// gives their order. All need the library's mutex.
#pragma once

#include "passes/plan.h"

namespace opdock::internal {

// What plans are made for.
struct Planner {
  Library& library;
  const Generation& generation;
  const SessionOptions& options;
  bool rehearses = false;  // each run has records of its own, so nothing is kept between runs

  const Optimizations& optimize() const { return generation.config().optimize; }
};

void Expand(const Planner& planner, WorkGraph& graph);
void FoldLogOfSoftmax(const Planner& planner, WorkGraph& graph);
void MergeEqualItems(const Planner& planner, WorkGraph& graph);
void DropImpliedControls(const Planner& planner, WorkGraph& graph);
void MarkFrozen(const Planner& planner, WorkGraph& graph);
void Place(const Planner& planner, WorkGraph& graph);
void BracketLoops(const Planner& planner, WorkGraph& graph);
void Order(const Planner& planner, WorkGraph& graph);
void MarkInvariants(const Planner& planner, WorkGraph& graph);

// In place of the passes before Place: the nodes of a claim that has failed, with the claim's
// inputs as feeds and its outputs as fetches.
WorkGraph PlainNodesOf(const Fusion& fusion);

// The last one, which uses the graph up.
Planned Lower(const Planner& planner, WorkGraph& graph);

}  // namespace opdock::internal
