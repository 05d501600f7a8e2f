// The state of Expand. expand.cc walks the nodes, and inline.cc replaces calls by their bodies.
#pragma once

#include <unordered_set>

#include "passes/passes.h"

namespace opdock::internal {

class Expander {
 public:
  // A While, and the prefix of the call that it is inlined from.
  using LoopPlace = std::pair<std::string, const Node*>;
  // The calls that record each loop, by the names of their functions.
  using Recorders = std::map<LoopPlace, std::map<std::string, const Node*>>;

  Expander(Library& library, WorkGraph& graph, Recorders& recorders)
      : library_(library),
        graph_(graph),
        recorders_(recorders),
        charge_(library.registry().budget()) {}

  void Run();
  // Whether Run added to the recorders, so that its items are of no use.
  bool found_recorder() const { return found_recorder_; }

 private:
  // A tensor as its consumers see it. A dropped node leaves its control inputs behind as the gate,
  // which each consumer takes on as a control input of its own.
  struct Source {
    Port port;
    bool is_ref = false;
    int gate = kNone;
  };

  struct Scope;

  // What became of a node.
  struct Expanded {
    std::vector<Source> outputs;
    int control = kNone;  // what a control edge from the node waits for
    // Kept for the gradient of a call, an If or a Case: the inlined function, or each branch.
    std::vector<std::shared_ptr<const Scope>> calls;
    // For a While: where it is, and the recorders that ran in its place, by their functions.
    LoopPlace place;
    std::map<std::string, std::shared_ptr<const Expanded>> recordings;
  };

  // The graph, or one inlined call.
  struct Scope {
    Source SourceOf(Edge edge) const {
      if (const auto fed = feeds.find(edge); fed != feeds.end()) return fed->second;
      return nodes.at(edge.node).outputs[edge.index];
    }

    std::string prefix;
    int depth = 0;
    int entry = kNone;  // the gate of a call: its nodes run after this, and are dead with it
    std::map<Edge, Source> feeds;
    std::unordered_map<const Node*, Expanded> nodes;

    const Body* body = nullptr;
    const Scope* forward = nullptr;  // in a gradient: the call whose values it takes
    bool is_differentiated = false;  // the run needs this call's gradient
    std::unordered_set<const Node*> differentiated;  // the same for its nodes
  };

  // One function that a node calls, and how.
  struct Callee {
    std::shared_ptr<const Body> body;
    std::string prefix;
    bool runs_all_stateful = false;
    const Scope* forward = nullptr;
  };

  // In expand.cc.
  static std::vector<const Node*> Needed(const Scope& scope, std::span<const Edge> fetches,
                                         std::span<const Node* const> targets);
  static bool IsBackEdge(const Scope& scope, const Node& consumer, Edge input);
  static void AddControl(Item& item, int control);
  void Note(const Scope& scope, const Node& node, const char* reason);
  int Add(Item item);
  // An item that is done when all of these are. It holds on to a tensor only to see if it is dead.
  int Join(std::span<const Source> sources, std::vector<int> controls);
  int JoinUpdates();
  // The same tensor with no gate, and no ref unless that is kept.
  Source Settle(Source source, Edge edge, const Scope& scope, bool keeps_ref);
  void ExpandAll(Scope& scope, std::span<const Edge> fetches, std::span<const Node* const> targets);
  void CloseLoops(const Scope& scope, const Node& node);
  Expanded ExpandNode(Scope& scope, const Node& node);
  Expanded AddItem(const Scope& scope, const Node& node, std::vector<Source> inputs,
                   std::vector<int> controls);
  int EnterLoop(const Scope& scope, const Node& enter, int parent);

  // In inline.cc.
  // The call, If or Case of which this node is the gradient, the While that it records, or null.
  static const Node* ForwardOf(const Node& gradient);
  // What became of this node of a gradient's body in the forward pass, or null.
  static const Expanded* FindInForwardPass(const Scope& scope, const Node& node);
  Expanded ExpandCall(const Scope& caller, const Node& node, std::vector<Source> inputs,
                      const std::vector<int>& controls);
  Expanded ExpandConditional(const Scope& caller, const Node& node, std::vector<Source> inputs,
                             const std::vector<int>& controls);
  // What became of `recorder` if it ran in the place of this loop. If not, it is noted to do so.
  const Expanded* FindRecording(const Expanded& loop, const Node& recorder);
  Expanded ExpandLoop(const Scope& caller, const Node& loop, std::vector<Source> inputs,
                      const std::vector<int>& controls);
  Expanded InlineBranches(const Scope& caller, const Node& node, std::vector<Source> inputs,
                          const std::vector<int>& controls, const Expanded* forward);
  Expanded Inline(const Scope& caller, const Node& node, const Callee& callee,
                  std::span<const Source> arguments, const std::vector<int>& controls);
  void ReadRefs(const Scope& caller, const Node& node, std::vector<Source>& inputs);

  Library& library_;
  WorkGraph& graph_;
  Recorders& recorders_;
  bool found_recorder_ = false;
  MemoryCharge charge_;
  bool overrides_values_ = false;                     // a feed replaces a value that is static
  int64_t inlined_ = 0;                               // nodes
  std::vector<std::string_view> open_functions_;      // those being inlined, outermost first
  std::map<std::pair<int, std::string>, int> loops_;  // by parent and frame name
};

}  // namespace opdock::internal
