// Graphs and functions as a file holds them: nodes that name their inputs, not yet checked.
//
// A graph's definition becomes nodes at once. A function stays a definition, and becomes nodes anew
// for each set of attributes and argument shapes with which it is called.
#pragma once

#include <opdock/error.h>
#include <opdock/signature.h>

#include <variant>

namespace opdock::internal {

struct AttrDefinition;

struct FunctionTemplate {
  std::string name;
  std::vector<AttrDefinition> attrs;  // sorted by name, as everywhere here
};

struct AttrDefinition {
  // In a function's body: the value that the caller gives to this attribute of the function.
  struct Placeholder {
    std::string attr;
  };
  // One function or a list of them, whose own attributes are not all plain values.
  struct Functions {
    std::vector<FunctionTemplate> templates;
    bool is_list = false;
  };
  // Such as a tensor of a dtype that opdock lacks. It is an error only where it is needed, and an
  // export writes it back as it came.
  struct Unreadable {
    Error error;
    std::string bytes;
  };

  // `bindings` are the attributes of the call. Throws if one is missing, or the value is
  // unreadable.
  AttrValue Evaluate(const Attrs& bindings = {}) const;

  std::string name;
  std::variant<AttrValue, Placeholder, Functions, Unreadable> value;
};

struct NodeDefinition {
  std::string name;
  std::string op;
  std::string device;
  // "node", "node:index" or, for a control input, "^node". In a function's body, a tensor is
  // "argument" or "node:output", with or without ":index".
  std::vector<std::string> inputs;
  std::vector<AttrDefinition> attrs;
  std::string unread;  // the fields of the file that opdock has no use for, kept for an export
};

struct FunctionDefinition {
  Signature signature;
  bool is_stateful = false;
  std::vector<AttrDefinition> attrs;  // of the function itself, such as hints for a compiler
  std::vector<NodeDefinition> nodes;
  std::map<std::string, std::string> results;  // the tensor for each output of the signature
  std::map<std::string, std::string> effects;  // the nodes that always run, each under a label
  std::string unread;                          // see NodeDefinition
};

struct LibraryDefinition {
  std::vector<std::shared_ptr<const FunctionDefinition>> functions;
  std::vector<std::pair<std::string, std::string>> gradients;  // of a function, by their names
};

struct GraphDefinition {
  std::vector<NodeDefinition> nodes;  // in any order
  LibraryDefinition library;
  int producer = 0;  // the GraphDef version of its writer
};

// Bytes that are equal exactly if the arguments mean the same. They are for this process alone.
std::string KeyOf(const AttrValue& value);
std::string KeyOf(const FunctionDefinition& function);

}  // namespace opdock::internal
