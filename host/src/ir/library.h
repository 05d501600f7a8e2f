// A graph's functions, and the bodies made from them.
#pragma once

#include <mutex>

#include "ir/node_set.h"
#include "services/runtime_state.h"

namespace opdock::proto {
class Function;
class Graph;  // NOLINT(bugprone-forward-declaration-namespace)

class Library;
}  // namespace opdock::proto

namespace opdock::internal {

// A function with its attributes bound: checked nodes, like a graph's.
struct Body {
  Body(Library& library, std::string function) : name(std::move(function)), nodes(library) {}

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

// Every method needs `mutex`, which also guards the graph's nodes.
class Library {
 public:
  explicit Library(std::shared_ptr<RuntimeState> runtime);
  ~Library();

  RuntimeState& runtime() const { return *runtime_; }
  // An op or a function. Get throws NOT_FOUND.
  const Op* FindOp(std::string_view name) const;
  const Op& GetOp(std::string_view name) const;

  // Adding what is already there changes nothing.
  void Add(const proto::Library& library, bool is_from_model = false);
  void Add(const proto::Function& function, bool is_from_model = false);
  void SetGradient(const std::string& function, const std::string& gradient);
  void Export(proto::Library& library) const;
  void CountOps(std::map<std::string, int64_t>& counts) const;

  // The body for arguments of these dtypes and shapes. Equal requests share one.
  std::shared_ptr<const Body> Instantiate(const FunctionRef& function,
                                          std::span<const ValueInfo> arguments);
  // The body of g(x1..xN, dy1..dyM) -> (dx1..dxN) for a function or an op with N inputs.
  std::shared_ptr<const Body> InstantiateGradient(const FunctionRef& function,
                                                  std::span<const ValueInfo> arguments,
                                                  size_t input_count);
  bool IsInstantiating(std::string_view function) const;

  // A function that holds one SymbolicGradient node, for where only a function will do.
  FunctionRef WrapGradient(const FunctionRef& function, const std::vector<DType>& input_types,
                           const std::vector<DType>& output_types);
  // Adds a body as a function, under a name that starts with `stem`.
  FunctionRef AddAsFunction(const std::string& stem, const Body& body);

  // For undoing a call that failed.
  struct Mark {
    size_t functions;
    size_t gradients;
  };
  Mark mark() const { return {functions_.size(), gradients_.size()}; }
  void RollBack(Mark mark);

  std::recursive_mutex mutex;
  // Of the model that was loaded into the graph. Set before any of that model's nodes exist.
  ModelFiles model_files;
  bool has_model = false;

 private:
  struct Function;

  const std::string* FindGradient(std::string_view function) const;
  std::unique_ptr<Body> Build(const FunctionRef& function, std::span<const ValueInfo> arguments);
  template <class Make>
  std::shared_ptr<const Body> Cached(std::string_view kind, const FunctionRef& function,
                                     std::span<const ValueInfo> arguments, const Make& make);

  std::shared_ptr<RuntimeState> runtime_;
  std::vector<std::unique_ptr<Function>> functions_;
  std::unordered_map<std::string_view, const Function*> by_name_;
  std::vector<std::pair<std::string, std::string>> gradients_;
  std::unordered_map<std::string, std::shared_ptr<const Body>> bodies_;
  std::vector<std::string_view> instantiating_;
  int bodies_for_call_ = 0;  // begun since `instantiating_` was last empty
};

}  // namespace opdock::internal
