// A run as a flat list of steps over numbered slots, each of which holds one tensor.
//
// A dead tensor, the untaken side of a Switch, is an empty slot. A slot is emptied after its last
// reader, so the next iteration of a loop starts clean.
#pragma once

#include <set>

#include "passes/work_graph.h"

namespace opdock::internal {

struct Step {
  Kind kind;
  bool may_be_dead = false;
  bool runs_once = false;  // its outputs stay in their slots from run to run
  // See invariants.cc. Its outputs stay in their slots, and it is skipped while they are current.
  bool is_invariant = false;
  bool reads_variable = false;  // it is invariant too, while the variable keeps its version
  bool is_frozen = false;   // it is invariant and depends on no shape, so a session needs it once
  bool is_pure = false;     // see Item
  bool uses_state = false;  // it takes a handle, or reads a ref
  std::vector<int> inputs;
  int first_output = 0;  // the outputs' slots are consecutive
  std::vector<DType> outputs;
  std::vector<bool> output_is_read;
  uint64_t last_reads = 0;  // bit i: nothing else reads input i's slot from here on
  std::vector<int> releases;
  std::vector<std::pair<int, int>> ref_reads;  // from a ref's slot into one among `inputs`

  // The step is dead if one of these slots is empty, or one of these steps is dead.
  std::vector<int> watched_slots;
  std::vector<int> watched_steps;
  // Pairs a kLoopStart with its kLoopEnd, which jumps back while one of its `watched_steps` is
  // live.
  int other_end = 0;
  std::vector<int> predecessors;  // only in a plan that reorders

  std::shared_ptr<const Kernel> kernel;
  Residence residence;
  std::shared_ptr<const Fusion> fusion;
  const Node* node = nullptr;
  std::string name;
  std::vector<int> overridden;  // see Item

  bool IsLastRead(size_t input) const { return input < 64 && (last_reads >> input & 1U) != 0; }
};

// Immutable, and shared by concurrent runs.
struct Plan {
  uint64_t id = 0;  // no other plan has it
  bool has_devices = false;
  bool gets_programs = false;
  bool forks = false;  // its programs may run branches side by side
  std::vector<Step> steps;
  int slot_count = 0;  // the feeds' come first
  int feed_count = 0;
  std::vector<std::pair<int, Tensor>> constants;
  std::vector<int> fetches;
  std::vector<std::string> fetch_names;
  std::vector<int> final_releases;  // what a successful run leaves in its slots
  std::vector<bool> is_lasting;     // for each slot: whether it is kept between runs
  // Whether steps may overtake one that waits. A loop then moves as a whole, and the slots outside
  // loops are released only at the end.
  bool reorders = false;
  bool needs_others = false;  // it waits for other runs, or talks to other processes
  bool restores = false;      // it reads a checkpoint, and changes state
  std::vector<std::shared_ptr<const Body>> bodies;
  std::set<const Plugin*> plugins;  // whose kernels it uses
};

struct Planned {
  Plan plan;
  std::vector<KernelInstance> instances;  // for each step: the one made while placing it
  std::vector<FallbackNote> fallbacks;
};

}  // namespace opdock::internal
