// Builds the steps of a check into a graph, and runs them.
#pragma once

#include "conform/terms.h"
#include "support/support.h"

namespace opdock::testing {

// What a graph is told about its inputs. Shape functions, gradients and the planner each take other
// paths for each level.
enum class Known : uint8_t {
  kEverything,     // inputs are constants, but for those marked @, which have full shapes
  kAllButBatch,    // the same, and the first size of those marked @ is unknown
  kOnlyConstants,  // the same, and their ranks are unknown
  kRanks,          // all inputs are fed, and only their ranks are known
  kNothing,
  kAsWritten,  // for static shapes: a term such as [?,3] has no value, and the graph cannot run
};

// The value of a term that needs no graph, such as int32:{1,2}. Without a dtype it holds strings,
// bools or floats, as its text suggests.
Tensor Literal(std::string_view text);

class CaseGraph {
 public:
  CaseGraph(const Runtime& runtime, const conform::Recipe& check, Known known);

  // Gives all outputs of a call, or the one that a name stands for.
  std::vector<Output> Add(const conform::Term& step);
  // Also runs the node of the last step, which may have no output.
  std::vector<Tensor> Run(const std::vector<Output>& fetches);

  // Of the terms so far that are marked @.
  size_t varied_count() const { return varied_.size(); }
  Feed& varied(size_t index) { return feeds_[varied_[index]]; }
  Graph& graph() { return graph_; }

 private:
  Operation AddCall(const conform::Term& call);
  Output AddTerm(const conform::Term& term, const ArgSpec& arg, DType dtype);
  Output AddVariable(const conform::Term& term, DType dtype, bool is_ref);
  Output AddInput(const conform::Term& term, DType dtype);
  Tensor ValueOf(const conform::Term& term, DType dtype);
  Shape WrittenShape(const conform::Term& term);

  const conform::Recipe& check_;
  Known known_;
  conform::Random random_{1, "check"};
  conform::Sizes sizes_;
  Graph graph_;
  Session session_{graph_};
  std::map<std::string, Output> names_;
  std::vector<Feed> feeds_;
  std::vector<size_t> varied_;  // positions in `feeds_`
  Operation last_step_;
};

// The ops of std-ops, by name.
const std::map<std::string, OpInfo, std::less<>>& StandardOps();

}  // namespace opdock::testing
