// The form of a run that the passes work on. Its *items* stand for the nodes that the run needs,
// with calls inlined and identities dropped. Unlike nodes, they may be rewritten.
#pragma once

#include <opdock/session.h>

#include <set>

#include "ir/library.h"

namespace opdock::internal {

enum class Kind : uint8_t {
  kFeed,
  kConstant,
  kKernel,
  kMissing,  // an unfed placeholder, or an op that no plugin defines
  kJoin,     // does nothing, after all that it depends on; dead if any of that is
  kForward,
  kSwitch,  // this and the rest are control flow
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopStart,
  kLoopEnd,
  kChoose,  // of an inlined If or Case: it has an output for each branch, and one is live
  kBranch,  // an If or a Case that calls its functions
  kWhile,
};

// A kernel made for one node. It owns what the plugin's `create` returned.
class KernelInstance {
 public:
  KernelInstance() = default;
  KernelInstance(const Kernel& kernel, const NodeView& node);

  void* get() const { return instance_.get(); }

 private:
  struct Destroy {
    void operator()(void* instance) const {
      if (function != nullptr) function(instance);
    }
    void (*function)(void*);
  };
  std::unique_ptr<void, Destroy> instance_{nullptr, {nullptr}};
};

// An output of an item.
struct Port {
  int item = -1;
  int index = 0;
  auto operator<=>(const Port& other) const = default;
};

struct Input {
  Port source;
  bool reads_ref = false;  // the source is a ref, and its value is wanted
  bool is_handle = false;  // a ref or a resource, passed as such
  bool writes = false;     // the item changes the record behind it
  bool is_frozen = false;  // set by MarkFrozen
};

enum class Memory : uint8_t { kHost, kDevice, kAny };

// Where a kernel runs, and where it takes and leaves its tensors.
struct Residence {
  Device* device = nullptr;  // null for the CPU
  std::vector<Memory> inputs;
  std::vector<Memory> outputs;
  bool carries_records = false;  // so that locking them moves nothing
  bool reads_only_shapes = false;
};

// The nodes that a claimed kernel stands for, producers first.
struct Fusion {
  static constexpr int kOutside = -1;   // an input of the kernel
  static constexpr int kConstant = -2;  // one of `constants`
  static constexpr int kUnknown = -3;   // any other tensor that the kernel does not take
  struct Part {
    const Node* node;
    std::string name;
    // A source's item is the number of an earlier part, or one of the three above.
    std::vector<Input> inputs;
    std::vector<int> overridden;  // see Item
    std::vector<DType> outputs;
  };

  // Whether the parts can run one by one, on the kernel's inputs.
  bool is_complete() const;

  std::vector<Part> parts;
  std::vector<const Node*> constants;  // that the kernel does not take
  std::vector<Port> outputs;           // of parts
  std::vector<bool> is_frozen;         // for each input of the kernel
  std::vector<bool> stays_on_host;     // likewise
  od_claim abi{};                      // flags and functions
};

inline constexpr int kNone = -1;  // in place of an item, a step or a slot
inline constexpr int kNoLoop = 0;

struct Item {
  Kind kind;
  const Node* node = nullptr;  // none for some joins and forwards
  std::string name;            // the node's, under those of the calls that it was inlined from
  std::vector<Input> inputs;
  std::vector<int> overridden;  // the node's inputs whose static values a feed may have changed
  std::vector<int> controls;    // items that run first; if one is dead, so is this
  std::vector<int> after;       // items that run first, dead or not
  std::vector<DType> outputs;
  int loop = kNoLoop;     // the one that repeats it
  int entered = kNoLoop;  // the loop that a kEnter leads into, or that a kLoopEnd closes
  bool may_be_dead = false;

  // Set by Place.
  std::shared_ptr<const Kernel> kernel;
  KernelInstance instance;
  Residence residence;
  std::shared_ptr<const Fusion> fusion;

  bool is_invariant = false;  // set by MarkInvariants

  bool reads_variable() const;  // it is a ReadVariableOp, and no more
  // Whether its outputs depend on the values of its inputs alone, and it does nothing else.
  bool is_pure() const;
  NodeView View() const { return NodeView(*node, &name, overridden); }

  bool outputs_may_be_dead() const {
    return may_be_dead || kind == Kind::kSwitch || kind == Kind::kChoose || kind == Kind::kEnter;
  }
  template <class Visit>
  void ForEachPredecessor(const Visit& visit) const {
    for (const Input& input : inputs) visit(input.source.item);
    for (const int control : controls) visit(control);
    for (const int earlier : after) visit(earlier);
  }
};

// A loop of Enter, Merge, Switch, NextIteration and Exit nodes.
struct Loop {
  int parent = kNoLoop;
  int depth = 0;
  int start = -1;  // items, which BracketLoops adds
  int end = -1;
};

// What a plan is to compute.
struct Request {
  std::vector<Edge> feeds;
  std::vector<Edge> fetches;
  std::vector<const Node*> targets;
  std::string prefix;  // of the nodes' names
};

// What runs a whole function.
Request RequestFor(const Body& body);

// A node that runs elsewhere than a rule or its device string asked.
struct FallbackNote {
  std::string op;
  std::string plugin;  // that runs it instead
  std::string reason;
  auto operator<=>(const FallbackNote& other) const = default;
};

struct WorkGraph {
  // The loop in which an item's outputs are read.
  int OutputLoop(int item) const;
  // The items whose handles a kernel takes in order to write.
  std::set<int> WrittenHandles() const;
  // Drops the items that no fetch or target needs, and renumbers the rest in the same order.
  void Prune();

  Request request;
  // The graph will not run. Passes fill in `placements`, and a node that cannot run is no error.
  bool explains = false;
  bool allows_claims = true;

  std::vector<Item> items;  // the feeds first; then producers first, but for back edges and claims
  std::vector<Loop> loops{1};
  int feed_count = 0;
  std::vector<Port> fetches;
  std::vector<int> targets;
  std::vector<int> order;                           // of execution, set by Order
  std::vector<std::shared_ptr<const Body>> bodies;  // own the inlined nodes
  std::vector<Placement> placements;
  std::vector<FallbackNote> fallbacks;
};

}  // namespace opdock::internal
