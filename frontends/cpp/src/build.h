// What the generated builders call.
#pragma once

#include <opdock/scope.h>

namespace opdock::builders {

// One argument of an op, with what its signature says of the dtype: a fixed one, the attribute that
// holds it, or nothing for a list of mixed dtypes.
struct Argument {
  Argument(const Input& input, DType dtype, std::string_view type_attr)
      : inputs(&input, 1), dtype(dtype), type_attr(type_attr) {}
  Argument(const InputList& list, DType dtype, std::string_view type_attr)
      : inputs(list.inputs()), is_list(true), dtype(dtype), type_attr(type_attr) {}

  std::span<const Input> inputs;
  bool is_list = false;
  DType dtype;
  std::string_view type_attr;
};

struct Attribute {
  const char* name;
  AttrValue value;
};

// Adds one operation. `held_attr`, if any, names the attribute that is the dtype of the variable
// behind the first argument. An attribute whose value is DType::kNone counts as not given.
Operation Build(const Scope& scope, const char* op, std::initializer_list<Argument> arguments,
                std::initializer_list<Attribute> attributes, std::string_view held_attr);

// Hands out an operation's outputs, argument by argument.
class Results {
 public:
  explicit Results(Operation operation) : operation_(operation) {}

  Output Next() { return operation_.output(next_++); }
  // `length_attr` holds the list's length, or its dtypes.
  std::vector<Output> NextList(const char* length_attr);

 private:
  Operation operation_;
  int next_ = 0;
};

}  // namespace opdock::builders
