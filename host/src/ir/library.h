// A graph's functions, and the bodies made from them.
#pragma once

#include "ir/definition.h"
#include "ir/node_set.h"
#include "registry/registry.h"

namespace opdock::internal {

// A function with its attributes bound: checked nodes, like a graph's.
struct Body {
  Body(Library& library, std::string function) : name(std::move(function)), nodes(library) {}

  // It assumes of the value no more than small indices, so that calls can share the body.
  void AddArgument(const ValueInfo& info);
  // Throws unless the results have these dtypes.
  void RequireResults(std::span<const ValueInfo> wanted) const;

  std::string name;
  NodeSet nodes;
  std::vector<Edge> arguments;
  std::vector<Edge> results;
  std::vector<const Node*> effects;  // run whether or not a result needs them
  int64_t inlined_size = 0;          // see Node
  // In a gradient, the nodes with lower ids are the function's own, under the same names.
  int forward_size = 0;
};

// Where a loaded model lies, with all links resolved. For a lone GraphDef all of it is empty.
struct ModelFiles {
  std::filesystem::path folder;
  std::filesystem::path graph_folder;  // another one if the graph's file is a link
  // What it may read: a SavedModel's variables and assets, or the checkpoint beside a MetaGraph.
  std::vector<std::filesystem::path> own_folders;
  std::filesystem::path own_checkpoint;
};

// What a node that calls one function calls.
FunctionRef CalleeOf(const Node& node);

// What an If or a Case chooses among. For a While, its condition and then its body.
std::vector<FunctionRef> CalleesOf(const Node& node);
// The body of one of those. Shapes are left open: they may vary between calls.
std::shared_ptr<const Body> InstantiateCallee(Library& library, const Node& caller,
                                              const FunctionRef& function);

// Every method but those for the registry needs `mutex`, which also guards the graph's nodes.
class Library {
 public:
  explicit Library(std::shared_ptr<Registry> registry) : registry_(std::move(registry)) {}

  Registry& registry() const { return *registry_; }
  const std::shared_ptr<Registry>& shared_registry() const { return registry_; }
  // An op or a function. Get throws NOT_FOUND.
  const Op* FindOp(std::string_view name) const;
  const Op& GetOp(std::string_view name) const;

  // Adding what is already there changes nothing.
  void Add(const LibraryDefinition& additions, bool is_from_model = false);
  void Add(std::shared_ptr<const FunctionDefinition> function, bool is_from_model = false);
  // Adds a body as a function, under a name that starts with `stem`.
  FunctionRef AddAsFunction(const std::string& stem, const Body& body);
  void SetGradient(const std::string& function, const std::string& gradient);
  const std::string* FindGradient(std::string_view function) const;
  LibraryDefinition Definitions() const;

  // The body for arguments of these dtypes and shapes. Equal requests share one.
  std::shared_ptr<const Body> Instantiate(const FunctionRef& function,
                                          std::span<const ValueInfo> arguments);
  bool IsInstantiating(std::string_view function) const;

  // The two halves of Instantiate, for bodies that are derived from a function's own. `kind` tells
  // those apart in the cache, and completes the message of a failure: "in the gradient of".
  std::unique_ptr<Body> Build(const FunctionRef& function, std::span<const ValueInfo> arguments);
  std::shared_ptr<const Body> Cached(std::string_view kind, const FunctionRef& function,
                                     std::span<const ValueInfo> arguments,
                                     const std::function<std::unique_ptr<Body>()>& make);

  // For undoing a call that failed.
  struct Mark {
    size_t functions;
    size_t gradients;
  };
  Mark mark() const;
  void RollBack(Mark mark);

  mutable RecursiveMutex mutex;
  // Of the model that was loaded into the graph. Set before any of that model's nodes exist, and
  // constant from then on.
  ModelFiles model_files;
  bool has_model = false;

 private:
  struct Function {
    Op op;
    std::shared_ptr<const FunctionDefinition> definition;
    bool is_from_model = false;
  };

  const std::shared_ptr<Registry> registry_;
  std::deque<Function> functions_ OPDOCK_GUARDED_BY(mutex);
  std::unordered_map<std::string_view, const Function*> by_name_ OPDOCK_GUARDED_BY(mutex);
  std::vector<std::pair<std::string, std::string>> gradients_ OPDOCK_GUARDED_BY(mutex);
  std::unordered_map<std::string, std::shared_ptr<const Body>> bodies_ OPDOCK_GUARDED_BY(mutex);
  std::vector<std::string_view> instantiating_ OPDOCK_GUARDED_BY(mutex);  // outermost first
  // Those begun since `instantiating_` was last empty.
  int bodies_for_call_ OPDOCK_GUARDED_BY(mutex) = 0;
};

}  // namespace opdock::internal
