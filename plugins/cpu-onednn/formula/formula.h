// Element-wise nodes as a list of operations on whole tensors.
//
// All values are float32. The result of a node of half or bfloat16 is rounded to that dtype by an
// operation of its own, so a formula gives what its nodes would.
#pragma once

#include <opdock/plugin/node.hpp>

#include "simd/routines.h"

namespace tuned {

class Formula {
 public:
  enum class Kind : uint8_t {
    kInput,
    kLiteral,
    kResult,
    kVariable,  // the input is its handle
    kShape,     // it has no elements, and the input lists its sizes
  };
  // What the op demands of its operands' shapes.
  enum class Rule : uint8_t { kBroadcast, kSameShape, kOnePerChannel, kToShape };

  // An op that is one operation.
  struct Plain {
    const char* op;
    Operation operation;
    Rule rule = Rule::kBroadcast;
  };

  // One of some equal parts of an input, as Split gives them. The axis must turn out to be the
  // last.
  struct Part {
    int axis = 0;
    int count = 1;
    int index = 0;
  };

  // Operands are earlier values. An operation on one tensor has it as both.
  struct Value {
    Kind kind;
    int input = 0;
    Part part;
    float literal = 0;
    Operation operation = Operation::kAdd;
    int a = 0;
    int b = 0;
    Rule rule = Rule::kBroadcast;
  };

  // A small output that is gathered from a result while that passes, so it need not be stored.
  struct Summary {
    // Sums go over the first axes, and kAny over the last axes of a mask.
    enum Kind : uint8_t { kSum, kMean, kAny, kShape };
    Kind kind;
    int value;
    std::vector<int64_t> axes;
    bool keeps_dims = false;
  };

  // A result that overwrites a variable of its shape. It must derive from the variable's Load.
  struct Store {
    int input;  // the handle
    int value;
  };

  // An input of the formula that is no input of the kernel. It is the first value.
  static constexpr int kExtraInput = -1;
  // An evaluator has registers for this many values.
  static constexpr int kMostValues = 256;
  static constexpr int kMostValuesOfNode = 27;

  // Whether Add takes this node. Only its first output is computed.
  static bool Covers(const od::Node& node);
  // With those of its inputs.
  static int MostValuesOf(const od::Node& node) { return 2 * node.input_count() + 3; }
  // Add also takes a Select together with the comparison of floats that feeds it.
  static bool IsSelect(const od::Node& node);
  static bool IsComparison(const od::Node& node);
  // And these, whose results are masks too: other tests of floats, and logic on masks.
  static bool IsTest(const od::Node& node);
  static bool IsLogic(const od::Node& node);
  // That of one node, whose inputs are the kernel's.
  static Formula Of(const od::Node& node);

  // These return the new value.
  int AddInput(int input) { return Append({.kind = Kind::kInput, .input = input}); }
  int AddPart(int input, Part part) {
    return Append({.kind = Kind::kInput, .input = input, .part = part});
  }
  int Add(const od::Node& node, std::span<const int> operands);
  // A copy of what the variable holds at first.
  int Load(int input);
  // What depends on it is computed at its smaller size, for as long as nothing needs the larger.
  int BroadcastTo(int value, int shape_input);
  int Literal(float literal) { return Append({.kind = Kind::kLiteral, .literal = literal}); }
  int Apply(Operation operation, int a, int b, Rule rule = Rule::kBroadcast);

  // `value` itself for float32.
  int RoundTo(od_dtype dtype, int value);
  void AddOutput(int value);
  void AddSummary(Summary summary);
  // The values that go to the outputs and the variables.
  std::vector<int> Kept() const;

  // Drops the values that no output needs.
  void Prune();
  // What is left to do once this value is known. It becomes the extra input.
  Formula After(int value) const;
  // How many operations read this value.
  int CountReaders(int value) const;
  bool Reads(int input) const;

  std::vector<Value> values;
  std::vector<int> outputs;
  std::vector<Summary> summaries;  // the kernel's outputs after those
  std::vector<Store> stores;

 private:
  int AddUnrounded(const od::Node& node, std::span<const int> operands);
  int OwnResult(int value);
  int Append(const Value& value);
};

// Each family lists its plain ops in its file in ops/. Formula::Add spells out the others.
std::span<const Formula::Plain> ActivationOps();
std::span<const Formula::Plain> ArithmeticOps();

}  // namespace tuned
